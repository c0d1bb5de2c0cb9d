"""Ages, dates and scanners, in the forms that people and programs write."""

import datetime

import pytest

from hipposeg.core.acquisition import pseudonym, scanner_name
from metadata.studies import account, column, write


@pytest.mark.parametrize(
    ("heading", "cell", "years"),
    [
        ("age", "67,5", 67.5),
        ("Age (years)", "67", 67),
        ("AGE", "067Y", 67),
        ("age", "67 years old", 67),
        ("age", "810 months", 67.5),
        ("age_months", "810", 67.5),
        ("Age in days", "24654", 67.5),
        ("age_at_scan", "67.5", 67.5),
        ("age_bl", "67.5", 67.5),
    ],
)
def test_an_age_is_given_in_years(heading, cell, years):
    found = account(["a.nii"], f"id|{heading}", f"a|{cell}")
    assert (column(found, "age_at_scan"), found.notes) == ([years], [])


@pytest.mark.parametrize(
    ("cell", "cause"),
    [("89+", "capped"), (">90", "capped"), ("20-25", "not a number")]
    + [(cell, "Nobody has") for cell in ("804", "0", "-1", "999")],
)
def test_what_is_no_age_is_named(cell, cause):
    found = account(["a.nii"], "id|age", f"a|{cell}")
    assert column(found, "age_at_scan") == [None]
    assert cause in column(found, "metadata_message")[0] and cause in found.notes[0]


def test_a_column_that_cannot_be_years_gives_no_age_even_where_it_could():
    scans = ["a.nii", "b.nii", "c.nii"]
    found = account(scans, "id|age", "a|72", "b|130", "c|155")
    assert column(found, "age_at_scan") == [None] * 3
    found = account(scans, "id|age", "a|72", "b|999", "c|999")
    assert column(found, "age_at_scan") == [72, None, None]


def test_a_dictionary_beside_the_table_gives_units_and_codes():
    write("people.json", age={"Units": "month"}, sex={"Levels": {"1": "male", "2": "Female"}})
    found = account(["a.nii"], "id|age|sex", "a|72|2")
    assert (column(found, "age_at_scan"), column(found, "sex")) == ([6], ["F"])
    assert "child" in found.notes[0]
    write("people.json", age={"Units": "gestational weeks"})
    assert "gestational" in account(["a.nii"], "id|age", "a|40").notes[0]


@pytest.mark.parametrize(
    "cells",
    [
        ("2020-03-01", "2021-02-25"),
        ("2020-03-01 09:30:00", "2021-02-25T23:00:00.5+01:00"),
        ("20200301", "2021/2/25"),
        ("01.03.2020", "25.02.21"),
        ("01/03/2020", "25/02/2021"),
        ("3/1/2020 9:30 AM", "2/25/2021 1:05 PM"),
        ("1 Mar 2020", "February 25, 2021"),
        ("01-Mar-20", "25FEB2021"),
    ],
)
def test_a_date_is_read_in_any_clear_spelling(cells):
    found = account(["a.nii", "b.nii"], "id|scan date", f"a|{cells[0]}", f"b|{cells[1]}")
    assert column(found, "date") == [datetime.date(2020, 3, 1), datetime.date(2021, 2, 25)]


@pytest.mark.parametrize(
    ("cell", "cause"), [("01/03/2020", "two readings"), ("43891", "not a date")]
)
def test_an_unclear_date_is_named(cell, cause):
    found = account(["a.nii"], "id|date", f"a|{cell}")
    assert column(found, "date") == [None] and cause in found.notes[0]


@pytest.mark.parametrize("private", ["Surname|DOB", "Forenames|PTDOB", "participant_name|birth_dt"])
def test_a_birth_date_gives_the_age_and_is_not_kept(private):
    found = account(["a.nii"], f"id|{private}|date|group", "a|Doe|1950-09-01|2020-03-01|CN")
    assert (column(found, "age_at_scan"), found.columns) == ([69.5], ["date", "group"])
    assert "1950" not in repr(found) and "Doe" not in repr(found)
    assert "without the scan's date" in account(["a.nii"], "id|DOB", "a|1950-09-01").notes[0]


def test_a_scanner_has_one_spelling():
    assert scanner_name("SIEMENS", "Prisma fit") == scanner_name("Siemens", "Prisma_fit")
    assert scanner_name("GE MEDICAL SYSTEMS", "SIGNA HDx") == "GE SIGNA HDx"
    found = account(["a.nii", "b.nii"], "id|FLDSTRENG", "a|1.5 Tesla MRI", "b|2,89")
    assert column(found, "field_strength") == [1.5, 3]


def test_an_anonymisers_stand_in_is_nobodys_id():
    assert {pseudonym(text) for text in ("", "Anonymous", "ANON_000", "xxxx", "0")} == {None}
    assert None is not pseudonym("ANON_001") != pseudonym("ANON_002")
