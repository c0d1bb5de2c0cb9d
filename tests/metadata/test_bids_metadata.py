from pathlib import Path

import pytest

from hipposeg.core.acquisition import Acquisition
from hipposeg.metadata.account import acquisition_of
from hipposeg.metadata.timeline import times_of, years_between
from metadata.studies import account, column, write

SCANS = [f"raw/sub-1/ses-{n}/anat/sub-1_ses-{n}_T1w.nii" for n in (1, 2)]
SESSIONS = "raw/sub-1/sub-1_sessions.tsv"


@pytest.fixture(autouse=True)
def _participant(_in_empty_folder):
    write("raw/participants.tsv", "participant_id|age|sex", "sub-1|62|F")
    for scan in SCANS:
        write(scan, "")


def one_by_one():
    return [acquisition_of(Path(scan), Acquisition()) for scan in SCANS]


@pytest.mark.parametrize(
    ("heading", "cells", "years", "is_reversed"),
    [
        ("acq_time", ("2020-01-01T09:30:00", "2022-01-01T10:00:00.5Z"), 2, False),
        ("acq_time", ("1877-06-15T13:45:30", "1875-06-15T13:45:30"), -2, True),
        ("acq_time", ("2020-01-01T20:00:00", "2020-01-01T08:00:00"), 0, True),
        ("acq_time", ("2020-01-01T09:00:00+01:00", "2020-01-01T10:00:00+05:00"), 0, True),
        ("acq_time", ("2020-01-01", "n/a"), None, None),
        ("acq_time", ("1920-01-01", "2020-01-01"), None, False),  # one was shifted
        ("days_from_baseline", ("0", "730"), 2, False),
        ("age", ("63,5", "62"), -1.5, True),
        ("age", ("63", "62"), None, True),  # that could be anything from a day to two years
        ("age", ("88.5", "89+"), None, None),
        ("age", ("804.5", "828.5"), None, None),
    ],
)
def test_a_sessions_file_gives_the_order_and_the_years(heading, cells, years, is_reversed):
    write(SESSIONS, f"session_id|{heading}", f"02|{cells[1]}", f"ses-1|{cells[0]}")
    for visits in (one_by_one(), [*account(SCANS).acquisitions.values()]):
        times = times_of(visits)
        assert (times and times[1] < times[0]) == is_reversed
        assert years_between(visits) == (
            None if years is None else pytest.approx([0, years], abs=0.01)
        )


@pytest.mark.parametrize("dictionary", ["raw/sessions.json", "raw/sub-1/sub-1_sessions.json"])
def test_units_are_inherited(dictionary):
    write(SESSIONS, "session_id|age", "ses-1|744", "ses-2|768")
    write(dictionary, age={"Units": "month"})
    found = account(SCANS)
    assert (column(found, "age_at_scan"), column(found, "years_from_first")) == ([62, 64], [0, 2])


def test_ages_whose_unit_is_in_doubt_are_not_taken_for_years():
    write(SESSIONS, "session_id|age", "ses-1|62", "ses-2|74")
    write("raw/participants.json", age={"Units": "month"})
    found = account(SCANS)
    assert column(found, "age_at_scan") == [5.17] * 2 and "no unit" in " ".join(found.notes)
    write("raw/participants.json", "{")
    Path(SESSIONS).unlink()
    assert column(account(SCANS), "age_at_scan") == [None] * 2


@pytest.mark.parametrize("source", ["sessions", "root", "scans", "sidecars"])
def test_the_participants_age_is_that_of_the_first_visit(source):
    dates = {1: "2010-03-01T09:00:00", 2: "2022-03-01T09:00:00"}
    if source == "sessions":
        write(SESSIONS, "session_id|acq_time", *(f"ses-{n}|{d}" for n, d in dates.items()))
    elif source == "root":
        rows = (f"sub-1|ses-{n}|{date}" for n, date in dates.items())
        write("raw/sessions.tsv", "participant_id|session_id|acq_time", *rows)
    for scan, (n, date) in zip(map(Path, SCANS), dates.items(), strict=True):
        if source == "scans":
            rows = f"anat/{scan.name}.gz|{date}", f"func/x_bold.nii|{date[:4]}-03-09"
            write(f"raw/sub-1/ses-{n}/sub-1_ses-{n}_scans.tsv", "filename|acq_time", *rows)
        elif source == "sidecars":
            write(scan.with_suffix(".json"), AcquisitionDateTime=date)
    found = account(SCANS)
    assert (column(found, "age_at_scan"), found.notes) == ([62, 74], [])
    later = account(SCANS[1:])  # the first visit need not be in the cohort
    assert column(later, "age_at_scan") == [74] or (source == "sidecars" and later.notes)


@pytest.mark.parametrize(
    ("labels", "age", "doubt"),
    [
        (("bl", "m12"), 63, ""),
        (("M000", "M144"), 74, ""),
        (("6m", "2y"), 63.5, ""),
        (("year1", "year3"), 64, ""),
        (("baseline", "fu18mo"), 63.5, ""),
        (("day1", "day2"), 62, ""),
        (("2010", "2022"), 74, ""),
        (("1", "2"), 62, "right only if"),
        (("test", "retest"), 62, "right only if"),
        (("baseline", "followup"), None, "another visit"),
        (("pre", "post"), None, "another visit"),
        (("v1", "v2"), None, "another visit"),
        (("w1", "w2"), None, "another visit"),
        (("m1", "m2"), None, "another visit"),
    ],
)
def test_an_undated_visit_has_the_age_that_its_label_allows(labels, age, doubt):
    found = account([f"raw/sub-1_ses-{label}_T1w.nii" for label in labels], "id|age", "1|62")
    first, later = column(found, "metadata_message")
    assert column(found, "age_at_scan") == [62, age]
    assert not first and doubt in later and bool(doubt) == bool(later)
    assert column(found, "years_from_first") == [None] * 2  # a plan is too rough for a rate


def test_an_undated_session_has_no_age_where_other_peoples_came_years_later():
    others = [scan.replace("sub-1", "sub-2") for scan in SCANS]
    for year, age in ((2010, 62), (2022, None)):
        rows = "ses-1|2010-03-01", f"ses-2|{year}-03-02"
        write(SESSIONS.replace("sub-1", "sub-2"), "session_id|acq_time", *rows)
        assert column(account([*SCANS, *others]), "age_at_scan")[:2] == [62, age]


def test_the_users_table_corrects_the_data_sets():
    write(SESSIONS, "session_id|acq_time|age", "ses-1|2010-03-01|89+", "ses-2|2012-03-01|89+")
    write("raw/participants.tsv", "participant_id|age", "sub-1|89+")
    assert column(account(SCANS), "age_at_scan") == [None] * 2
    found = account(SCANS, "id|age", "1|91")
    assert (column(found, "age_at_scan"), found.notes) == ([91, 93], [])


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (("ses-1|2010-03-01|62", "ses-2|2020-03-01|64"), "ages and the dates disagree"),
        (("ses-1|2010-03-01|72", "ses-2|2012-03-01|74"), "another source has 64"),
        (("ses-1|2010-03-01|62", "ses-2|2012-13-01|64"), "is not a date"),
        (("ses-1|2010-03-01|62", "ses-2|2037-03-01|89"), "caps ages at 89"),
    ],
)
def test_contradictions_are_named(rows, cause):
    write(SESSIONS, "session_id|acq_time|age", *rows)
    assert cause in column(account(SCANS), "metadata_message")[1]


def test_sidecars_are_inherited_key_by_key():
    write("raw/T1w.json", Manufacturer="GE", MagneticFieldStrength=1.5, InstitutionName="St_Anne")
    write("raw/acq-other_T1w.json", Manufacturer="Philips")
    write("raw/sub-1/sub-1_bold.json", Manufacturer="Philips")
    write("raw/sub-1/ses-2/sub-1_ses-2_T1w.json", MagneticFieldStrength=3)
    write(SCANS[1].replace(".nii", ".json"), ManufacturersModelName="MR750")
    assert [(v.equipment, v.site) for v in one_by_one()] == [
        ("GE 1.5 T", "St Anne"),
        ("GE MR750 3 T", "St Anne"),
    ]
    write("loose/T1w.json", Manufacturer="GE")  # outside BIDS, only a scan's own file counts
    write("loose/b_T1w.json", Manufacturer="SIEMENS")
    assert column(account(["loose/a_T1w.nii", "loose/b_T1w.nii"]), "scanner") == [None, "Siemens"]


@pytest.mark.parametrize(
    ("entity", "fields", "given"),
    [
        ("", {"ContrastBolusIngredient": "GADOLINIUM"}, True),
        ("", {"ContrastBolusIngredient": "NONE"}, False),
        ("", {"ContrastBolusIngredient": "UNKNOWN"}, None),
        ("_ce-gad", {}, True),
        ("_ce-pre", {}, False),
    ],
)
def test_a_contrast_agent_is_known(entity, fields, given):
    write(f"raw/sub-2/anat/sub-2{entity}_T1w.json", **fields)
    found = account([f"raw/sub-2/anat/sub-2{entity}_T1w.nii"])
    assert column(found, "contrast_agent") == [given]
    assert ("contrast agent" in column(found, "metadata_message")[0]) == bool(given)


def test_each_data_set_describes_its_own_subjects():
    write("other/participants.tsv", "participant_id|age|sex", "sub-1|30|M")
    found = account([SCANS[0], SCANS[0].replace("raw", "other")])
    assert (column(found, "age_at_scan"), len({*column(found, "person")})) == ([62, 30], 2)
