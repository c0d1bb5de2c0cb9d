"""Whose each scan is, and of which visit, outside BIDS."""

import datetime

import pytest

from hipposeg.core.acquisition import Acquisition, institution_code, pseudonym
from metadata.studies import account, column, write

VISITS = ("subject|visit|date|age", "p1|bl|2020-03-01|60", "p1|m24|2022-03-01|62", "p2|bl||70")


def header(patient, year, age=None, sex="F", hour=9):
    when = {"date": datetime.date(year, 3, 1), "time": datetime.time(hour)}
    return Acquisition(age, sex, age_basis=age and "whole", patient=pseudonym(patient), **when)


@pytest.mark.parametrize(
    "scans",
    [
        ("p1_bl.nii", "p1_m24.nii"),
        ("P1-baseline_T1.nii", "P1-M024_T1.nii"),
        ("bl_p1.nii", "m24_p1.nii"),
        ("p1_2020.nii", "p1_2022.nii"),
        ("p1_20200304.nii", "p1_2022-02-27.nii"),
        ("p1/bl/T1.nii", "p1/m24/T1.nii"),
        ("p1/baseline.nii", "p1/m24.nii"),
        ("p1/20200301/t1_mprage_0004", "p1/20220301/t1_mprage_0007"),
        ("baseline/p1.nii", "m24/p1.nii"),
        ("2020/p1.nii", "2022/p1.nii"),
        ("sub-p1_ses-bl_T1w.nii", "sub-p1_ses-m24_T1w.nii"),
    ],
)
def test_a_table_of_visits_finds_its_scans_however_they_are_named(scans):
    found = account([*scans, "p2.nii"], *VISITS)
    assert (column(found, "age_at_scan"), found.notes) == ([60, 62, 70], [])
    assert column(found, "years_from_first") == pytest.approx([0, 2, None], abs=0.02)
    (one, same, other), sessions = column(found, "person"), column(found, "session")
    assert one == same != other and "" != sessions[0] != sessions[1] != ""


@pytest.mark.parametrize(
    "names", [("x/7.nii", "y/3.nii"), ("./y/../x/7", "y\\3.nii.gz"), ("7.nii", "3")]
)
def test_a_column_of_paths_says_whose_each_scan_is(names):
    rows = f"{names[0].replace('y/../', '')}|ann|2022-03-01|", f"{names[1]}|ann|2020-03-01|60"
    found = account(["x/7.nii", "y/3.nii"], "file|id|date|age", *rows)
    assert column(found, "participant") == ["ann"] * 2
    assert (column(found, "session"), column(found, "age_at_scan")) == (
        ["visit-2", "visit-1"],
        [62, 60],
    )


def test_a_name_that_many_scans_have_needs_its_id():
    found = account(["p1/T1.nii", "p2/T1.nii"], "id|file|age", "p2|T1.nii|70")
    assert column(found, "age_at_scan") == [None, 70]


def test_a_longer_id_is_not_taken_for_a_visit():
    found = account(["p1_2.nii", "p1_b7.nii", "p10.nii"], "id|age", "p1|60")
    assert column(found, "age_at_scan") == [None] * 3


def test_scans_that_fit_several_rows_get_none():
    found = account(["p1/a_T1.nii", "p1/b_T1.nii"], *VISITS)
    assert column(found, "age_at_scan") == [None] * 2 and "several rows" in found.notes[0]


def test_adni_is_joined_by_date_and_its_baseline_age_moves_on():
    scans = [
        f"ADNI/002_S_0295/MPRAGE/{date}_08_20_30.0/S1/ADNI_002_S_0295_MR_MPRAGE_br_raw_2_S1_I{n}.nii"
        for n, date in ((7, "2007-05-25"), (8, "2010-05-13"))
    ]
    rows = ("bl|2006-05-01|CN", "m12|2007-06-01|CN", "m48|2010-05-20|MCI")
    merge = ("PTID|AGE|PTGENDER|VISCODE|EXAMDATE|DX", *(f"002_S_0295|84.8|Male|{r}" for r in rows))
    found = account(scans, *merge)
    assert column(found, "age_at_scan") == pytest.approx([85.9, 88.8], abs=0.06)
    assert [cells["DX"] for cells in found.cells.values()] == ["CN", "MCI"]
    assert (column(found, "site"), column(found, "session")) == (
        ["002"] * 2,
        ["2007-05-25", "2010-05-13"],
    )
    # The archive's own list goes by image, and serves a download that has no folders.
    rows = ("I7|002_S_0295|86|5/25/2007", "I8|002_S_0295|89|5/03/2010")
    flat = account(
        [s.rpartition("/")[2] for s in scans], "Image Data ID|Subject|Age|Acq Date", *rows
    )
    assert column(flat, "years_from_first") == [0, 2.94]


SITES = ["in/siteA/sub-001_T1w.nii", "in/siteB/sub-001_T1w.nii"]


@pytest.mark.parametrize(
    ("rows", "ages"),
    [
        (["id|site|age", "001|siteA|34"], [34, None]),
        (["id|site|age", "1|B|71", "1|A|34"], [34, 71]),
        (["id|scan|age", "1|siteB/sub-001_T1w.nii|71", "1|siteA/sub-001_T1w.nii|34"], [34, 71]),
        (["id|age", "001|34"], [None, None]),
    ],
)
def test_one_id_at_two_sites_is_two_people(rows, ages):
    found = account(SITES, *rows)
    assert (column(found, "age_at_scan"), len({*column(found, "person")})) == (ages, 2)
    assert all(column(found, "site")) and "sub-001" in " ".join(found.notes)


def test_a_scan_gets_no_row_of_another_site_even_without_a_namesake():
    assert column(
        account(["leeds/1.nii"], "id|site|age", "1|York|30", "1|Leeds|60"), "age_at_scan"
    ) == [60]
    for scans, rows in (
        (["siteB/1.nii"], ["1|siteA|60"]),
        (["york/1.nii", "leeds/2.nii"], ["1|Leeds|60", "2|Leeds|30", "3|York|40"]),
    ):
        found = account(scans, "id|site|age", *rows)
        assert column(found, "age_at_scan")[0] is None and "another folder" in found.notes[-1]
    # These folders name no other site, and one person may move.
    assert column(account(["site1/1.nii"], "id|site|age", "1|Leeds|60"), "age_at_scan") == [60]
    found = account(
        ["siteA/p1_v1.nii", "siteB/p1_v2.nii"], "id|visit|site|age", "p1|1|A|60", "p1|2|B|62"
    )
    assert (column(found, "age_at_scan"), column(found, "person")) == ([60, 62], ["p1"] * 2)


def test_a_numbered_visit_is_not_taken_for_the_person_of_that_number():
    rows = ("1|1|60", "1|2|62", "2|1|70", "2|2|72")
    found = account([f"{who}/{n}/T1.nii" for who in "12" for n in "12"], "id|visit|age", *rows)
    assert (column(found, "age_at_scan"), found.notes) == ([60, 62, 70, 72], [])


def test_oasis_gives_the_days_in_its_sessions_and_in_its_table():
    found = account([f"sub-OAS30001_ses-d{days}_T1w.nii" for days in ("0129", "2430")])
    assert column(found, "years_from_first") == [0, 6.3]
    rows = "OAS2_0001|OAS2_0001_MR1|0", "OAS2_0001|OAS2_0001_MR2|457"
    found = account(
        [f"OAS2_0001_MR{n}/RAW/mpr-1.hdr" for n in "12"], "Subject ID|MRI ID|MR Delay", *rows
    )
    assert column(found, "years_from_first") == [0, 1.251]


def test_one_id_in_two_folders_is_named_unless_they_are_visits_or_contrasts():
    table = ("id|age", "p1|60")
    found = account(["leeds/p1.nii", "york/p1.nii"], *table)
    assert column(found, "age_at_scan") == [None] * 2 and "column `site`" in found.notes[-1]
    for scans in (["t1/p1.nii", "flair/p1.nii"], ["a/sub-p1_ses-1.nii", "b/sub-p1_ses-2.nii"]):
        found = account(scans, *table)
        assert (column(found, "age_at_scan"), len({*column(found, "person")})) == ([60] * 2, 1)


@pytest.mark.parametrize(
    ("scans", "rows", "people"),
    [
        (["in/M01.nii", "in/M02.nii"], ["id", "M01", "M02"], ["M01", "M02"]),
        (["in/M01/T1.nii", "in/M02/T1.nii", "in/F01/T1.nii"], [], ["M01", "M02", "F01"]),
        (["in/PD_T1.nii", "in/FS_T1.nii", "in/AB_T1.nii"], [], ["PD", "FS", "AB"]),
        ([f"in/V{n}.nii" for n in range(20, 40)], [], [f"V{n}" for n in range(20, 40)]),
        (["in/ann/v1.nii", "in/ann/v2.nii", "in/bob/v1.nii"], [], ["ann", "ann", "bob"]),
        (["in/p7/v1.nii", "in/p7/PD.nii", "in/p7/T1+C.nii"], [], ["p7"] * 3),
    ],
)
def test_an_id_that_looks_like_a_visit_is_not_given_to_its_folder(scans, rows, people):
    found = account(scans, *rows, seeks_visits=True)
    assert column(found, "person") == people
    assert len({*people}) < len(people) or not any(column(found, "session"))


def test_one_id_at_two_sites_is_two_people_whatever_their_sessions():
    scans = ["siteA/sub-1_ses-20200101_T1w.nii", "siteB/sub-1_ses-20210101_T1w.nii"]
    found = account(scans, "id|age", "1|60")
    assert (column(found, "age_at_scan"), len({*column(found, "person")})) == ([None] * 2, 2)
    scans = [f"{root}/sub-1/ses-{root}/anat/sub-1_ses-{root}_T1w.nii" for root in ("leeds", "york")]
    write("leeds/participants.tsv", "participant_id|age", "sub-1|30")
    for age, people in ((30, 1), (70, 2)):
        write("york/participants.tsv", "participant_id|age", f"sub-1|{age}")
        assert len({*column(account(scans), "person")}) == people


@pytest.mark.parametrize(("names", "age"), [(("siteA/x", "siteB/y"), 61), (("a/01", "b/01"), 30)])
def test_two_sites_may_give_one_dicom_patient_id(names, age):
    headers = header("01", 2010, 60), header("01", 2011, age)
    found = account(dict(zip(names, headers, strict=True)), seeks_visits=True)
    assert len({*column(found, "person")}) == 2


@pytest.mark.parametrize(
    ("scans", "sessions", "age"),
    [
        (["p1/2010/T1.nii", "p1/2022/T1.nii"], ["2010", "2022"], 72),
        (["p1/pre/T1.nii", "p1/post/T1.nii"], ["pre", "post"], None),
        (["p1/1/T1.nii", "p1/2/T1.nii"], ["1", "2"], 60),
        (["p1/2/T1.nii", "p1/5/FLAIR.nii"], ["", ""], 60),
    ],
)
def test_folders_within_a_persons_own_may_be_visits(scans, sessions, age):
    found = account([*scans, *(s.replace("p1", "p2") for s in scans)], "id|age", "p1|60", "p2|60")
    assert (column(found, "session"), column(found, "age_at_scan")) == (sessions * 2, [60, age] * 2)


def test_names_show_visits_only_when_change_is_asked_for():
    scans = ["p1_visit1.nii", "p1_visit2.nii", "ctrl_m01.nii", "ctrl_m02.nii"]
    assert len({*column(account(scans), "person")}) == 4
    found = account(scans, "id|age", "p1_visit1|60.5", "p1_visit2|62", seeks_visits=True)
    assert column(found, "participant") == ["p1", "p1", "ctrl_m01", "ctrl_m02"]
    assert column(found, "years_from_first") == [0, 1.5, None, None]


@pytest.mark.parametrize(
    ("scans", "people"),
    [
        (["in/p1/a/se4", "in/p1/b/se5", "in/p2/a/se4"], ["p1", "p1", "se4"]),
        (["in/p1/v1/T1", "in/p1/v2/T1", "in/p2/v1/T1"], ["p1", "p1", "p2"]),
        (["in/p1_b.zip", "in/p1_a.zip", "in/p2_a.zip"], ["p1", "p1", "p2_a"]),
        (["in/p1/b/T1_MPRAGE_5", "in/p1/a/T1_MPRAGE_5", "in/p2/T1_MPRAGE_5"], ["p1", "p1", "p2"]),
        (["in/0001.zip", "in/0002.zip", "in/0003.zip"], ["0001", "0001", "0003"]),
    ],
)
def test_dicom_gives_the_people_and_their_visits(scans, people):
    headers = [header("77", 2022, 62), header("77", 2020, 60), header("78", 2020, 70)]
    found = account(dict(zip(scans, headers, strict=True)), seeks_visits=True)
    assert column(found, "participant")[:2] == people[:2] and len({*column(found, "person")}) == 2
    assert (column(found, "age_at_scan"), column(found, "years_from_first")) == (
        [62, 60, 70],
        [1.999, 0, 0],
    )
    assert found.notes == []


@pytest.mark.parametrize("other", [header("77", 2022, 40), header("77", 2022, sex="M")])
def test_an_id_that_unlike_people_share_joins_nobody(other):
    found = account({"a": header("77", 2020, 60), "b": other}, seeks_visits=True)
    assert column(found, "person") == ["a", "b"]


def test_scans_of_one_day_are_one_visit_unless_hours_apart():
    scans = {
        f"p1/{name}": header("7", 2020, hour=hour)
        for name, hour in (("t1", 20), ("mprage", 8), ("flair", 9))
    }
    assert column(account(scans), "session") == ["visit-2", "visit-1", "visit-1"]


@pytest.mark.parametrize("scan", ["T1.nii", "T1_MPRAGE_0005"])
def test_dated_folders_are_visits_of_the_folder_above(scan):
    scans = [f"in/{who}/{date}/{scan}" for who in ("p1", "p2") for date in (20200301, 20220301)]
    found = account(scans, seeks_visits=True)
    assert column(found, "person") == ["p1", "p1", "p2", "p2"]
    assert column(found, "years_from_first") == [0, 1.999] * 2


def test_a_patient_id_that_everyone_has_joins_nobody():
    years = {f"{who}/v{n}/T1": year for who in ("p1", "p2") for n, year in enumerate((2020, 2022))}
    found = account({name: header("1", year) for name, year in years.items()}, seeks_visits=True)
    assert column(found, "person") == ["p1", "p1", "p2", "p2"]


def test_one_folder_of_several_patients_is_several_people():
    scans = {f"export (series {n})": header(f"id{1 + n // 2}", 2020 + n) for n in range(4)}
    found = account(scans, seeks_visits=True, path="export")
    one, same, other, _ = column(found, "participant")
    assert one == same != other and column(found, "session") == ["visit-1", "visit-2"] * 2


def test_scans_that_nothing_dates_are_named_when_change_is_asked_for():
    scans = ["p1/scan1.nii", "p1/scan2.nii", "p2/scan1.nii", "p2/scan2.nii"]
    found = account(scans, "id|age", "p1|60", "p2|70", seeks_visits=True)
    assert column(found, "age_at_scan") == [60, 60, 70, 70]
    assert "Nothing says which visit" in found.notes[0]


def test_a_row_for_the_person_hides_no_change_of_scanner():
    scans = {f"p1/v{n}/T1": Acquisition(scanner=name) for n, name in enumerate(("GE", "Philips"))}
    assert column(account(scans, "id|scanner", "p1|GE"), "scanner") == ["GE", "Philips"]


def test_time_since_baseline_moves_its_age_on():
    found = account(["p1_m24.nii"], "id|visit|age_bl|years_bl", "p1|m24|60|2,1")
    assert column(found, "age_at_scan") == [62.1]


@pytest.mark.parametrize(
    ("scans", "rows", "ages"),
    [
        (["p1_m120.nii"], ["id|visit|age_bl", "p1|m120|60"], [70]),
        (["p1_followup.nii"], ["id|age_bl", "p1|60"], [None]),
        (["p1/m24/T1.nii"], ["id|visit|age", "p1|bl|60"], [62]),
        (["p1/v3/T1.nii"], ["id|visit|age", "p1|1|60"], [None]),
        (["p1/v3/T1.nii"], ["id|visit|age", "p1|m24|60"], [60]),  # those may be one visit
        (["p1_bl.nii", "p1_m24.nii"], ["id|visit|age", "p1|m24|62"], [60, 62]),
        (["p1_bl.nii", "p1_m24.nii"], ["id|visit|age", "p1|bl|60", "p1|m24|"], [60, 62]),
        (["p1_bl.nii", "p1_m24.nii"], ["id|visit|age", "p1|bl|60", "p1|m24|60"], [60, 62]),
        (["p1.nii", "p1_m24.nii"], ["id|age", "p1|60"], [60, 62]),
        (["p1.nii", "p1_followup.nii"], ["id|age", "p1|60"], [60, None]),
        (["p1_20100301.nii", "p1_20220301.nii"], ["id|age|date", "p1|74|2022-03-09"], [62, 74]),
    ],
)
def test_an_age_holds_only_at_the_visit_that_it_was_given_for(scans, rows, ages):
    found = account(scans, *rows)
    assert column(found, "age_at_scan") == ages
    assert all(ages) or "another visit" in found.notes[0]


def test_one_hospital_is_one_site_as_dicom_and_converted():
    write("b.json", InstitutionName="St_Anne")
    dicom = Acquisition(site=institution_code("ST ANNE"))
    assert "anne" not in column(account({"a": dicom}), "site")[0].casefold()
    assert column(account({"a": dicom, "b.nii": Acquisition()}), "site") == ["St Anne"] * 2


def test_a_table_finds_dicom_by_its_patient_id_and_wins_over_it():
    scans = {"a.zip": header("MRN7", 2020, 60), "b.zip": header("MRN7", 2022, 62)}
    found = account(scans, "id|age|sex", "mrn7|70|M")
    assert (column(found, "age_at_scan"), column(found, "sex")) == ([70, 72], ["M"] * 2)
    assert ["has 60" in found.notes[0], "The sex" in found.notes[1]] == [True, True]
