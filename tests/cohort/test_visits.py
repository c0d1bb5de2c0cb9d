"""A cohort's change as its dates, decisions and tables change. The images' part is a stand-in."""

import json
from pathlib import Path

import pytest

from cohort.stand_ins import Drawing, left_mm3
from helpers import rows
from hipposeg import Cohort
from hipposeg.cohort.change_job import measure_person
from hipposeg.longitudinal.result import Change, SideChange
from metadata.studies import write

OUT = Cohort("out")
HEADER = "scan|participant_id|date|group|side"


@pytest.fixture
def measured(drawing, monkeypatch):
    """The jobs so far. A side changes as the volumes that its scans' numbers stand for."""
    jobs, draw = [], Drawing.share_out

    def compare(job):
        jobs.append(job)
        sizes = [left_mm3(int(session.source.path.read_text())) for session in job.sessions]
        course = tuple(100 * (size / sizes[0] - 1) for size in sizes)
        last = course[-1]
        side = SideChange(last, (last - 1, last + 1), 0, sizes[0], None, course, "images", "ok")
        left, right = (side if name in job.sides else None for name in ("left", "right"))
        labels = tuple(session.label for session in job.sessions)
        return job, Change(left, right, "ok", (), labels, None, 0.0, "skull")

    def share_out(self, work, jobs):
        return map(compare, jobs) if work is measure_person else draw(self, work, jobs)

    monkeypatch.setattr(Drawing, "share_out", share_out)
    return jobs


def scans(**numbers):
    for name, number in numbers.items():
        write(f"in/{name}.nii", str(number))


def people(*dates):
    lines = (f"{name}.nii|p1|{date}|MCI|L" for name, date in zip("abc", dates, strict=False))
    return write("people.tsv", HEADER, *lines)


def change(*columns, side="left"):
    (row,) = (row for row in rows("out/change.csv") if row["side"] == side)
    return tuple(row[column] for column in columns)


def test_a_corrected_date_reaches_the_rate_and_the_sign(measured):
    scans(a=5, b=4)
    OUT.predict("in", participants=people("2020-01-01", "2022-01-01"), longitudinal=True)
    assert change("percent", "years", "percent_per_year", "status") == (
        "-10.0",
        "2.001",
        "-4.997",
        "ok",
    )
    assert change("participant_id", "group", "participant_side") == ("p1", "MCI", "L")
    people("2020-01-01", "2024-01-01")
    OUT.rebuild()
    assert (change("years", "percent_per_year"), len(measured)) == (("4.0", "-2.5"), 1)
    assert [row["years"] for row in rows("out/change_sessions.csv")] == ["0.0", "4.0"] * 2
    people("2025-01-01", "2024-01-01")
    OUT.rebuild()  # it measures nothing, so it can only withdraw the numbers
    assert change("status", "percent", "group") == ("failed", "", "MCI")
    OUT.predict("in")
    assert change("status", "percent") == ("ok", "11.111")


def test_the_option_is_remembered_until_it_is_switched_off(measured):
    scans(a=5)
    dates = people("2020-01-01", "2021-01-01", "2022-01-01")
    assert (
        "No one has several" in OUT.predict("in", participants=dates, longitudinal=True).notes[-1]
    )
    scans(b=4)
    assert OUT.predict("in").change == {"p1": "ok"} == OUT.predict("in").change
    assert len(measured) == 1
    scans(c=3)
    assert OUT.predict("in", longitudinal=False).change is OUT.predict("in").change is None
    assert change("status", "percent") == ("failed", "")
    assert OUT.measure_change()[0]["percent"] == -20


def test_each_side_goes_on_with_the_visits_that_it_has(measured):
    scans(a=5, b=4, c=3)
    OUT.predict("in", participants=people("2020-01-01", "2021-01-01", "2022-01-01"))
    Path("out/review.csv").write_text("scan,decision,side\nin/c.nii,reject,right\n")
    OUT.measure_change()
    assert change("percent", "scans", "status") == ("-20.0", "3", "ok")
    assert change("percent", "years", "status", side="right") == ("-10.0", "1.002", "warn")
    assert (
        "visit-3 is left out, as its right side was rejected" in change("message", side="right")[0]
    )


def test_a_corrected_sidecar_reaches_the_verdict_and_outlasts_its_file(measured):
    scans(p1_visit1=5, p1_visit2=4)
    write("in/p1_visit1.json", Manufacturer="GE", MagneticFieldStrength=3)
    write("in/p1_visit2.json", Manufacturer="GE", ManufacturersModelName="MR750")
    OUT.predict("in", longitudinal=True)
    assert change("status", "first", "scanner") == ("ok", "visit1", "GE")
    write("in/p1_visit2.json", MagneticFieldStrength=1.5)
    OUT.rebuild()
    Path("in").rename("away")
    assert [row["field_strength"] for row in OUT.rebuild()] == [3, 1.5]
    assert (change("status"), len(measured)) == (("warn",), 1)
    assert "scanner differs: GE 3 T in visit1, 1.5 T in visit2" in change("message")[0]


def bids(*names):
    for number, name in enumerate(names):
        session = name.partition("_")[0]
        write(f"raw/sub-1/ses-{session}/anat/sub-1_ses-{name}_T1w.nii", str(number % 6))
    return OUT.predict_bids("raw", longitudinal=True)


@pytest.mark.parametrize(
    ("labels", "status"), [(["2", "10"], "ok"), (["pre", "post"], "warn"), (["bl", "6m"], "warn")]
)
def test_undated_sessions_are_ordered_by_their_labels(measured, labels, status):
    bids(*reversed(labels))
    assert change("first", "last", "status") == (*(f"ses-{label}" for label in labels), status)


def test_dates_that_contradict_the_labels_are_not_passed_over(measured):
    write("raw/sub-1/sub-1_sessions.tsv", "session_id|acq_time", "1|2022-01-01", "3|2020-01-01")
    bids("1", "2", "3")
    assert "is a guess" in change("message")[0]


def test_each_session_gives_a_usable_scan_of_the_common_protocol(measured):
    bids("1_run-1", "1_run-2", "2", "2_acq-fast", "3_ce-gad", "3_run-1")
    Path("out/review.csv").write_text("scan,decision\nsub-1_ses-1_run-1_T1w.nii,reject\n")
    OUT.measure_change()
    chosen = [session.source.path.name[10:-8] for session in measured[-1].sessions]
    assert chosen == ["1_run-2", "2", "3_run-1"]


def test_a_data_sets_tables_outlast_it(measured):
    write("raw/participants.tsv", "participant_id|age|sex", "sub-1|744|1")
    write("raw/participants.json", age={"Units": "month"}, sex={"Levels": {"1": "male"}})
    write("raw/sub-1/sub-1_sessions.tsv", "session_id|acq_time", "1|2010-01-01", "2|2022-01-01")
    before = list(bids("1", "2"))
    assert [(row["age_at_scan"], row["sex"], row["age"]) for row in before] == [
        (62, "M", 744),
        (74, "M", 744),
    ]
    Path("raw").rename("away")
    assert [row | {"message": ""} for row in OUT.rebuild()] == [r | {"message": ""} for r in before]
    assert change("years", "age_at_scan") == ("12.0", "62.0")


def test_a_studys_own_years_are_not_written_over(measured):
    scans(a=5)
    table = write("people.tsv", "id|years_from_first|date", "a|2,5|2020-03-01")
    assert OUT.predict("in", participants=table)[0]["years_from_first"] == 2.5


def test_names_and_birth_dates_are_stored_nowhere(measured):
    scans(a=5)
    table = write("people.tsv", "id|Last name|Date of birth|date", "a|Doe|1950-09-01|2020-03-01")
    assert OUT.predict("in", participants=table)[0]["age_at_scan"] == 69.5
    stored = b"".join(path.read_bytes() for path in Path("out").rglob("*.[cj]s*"))
    assert b"2020-03-01" in stored and b"Doe" not in stored and b"1950-" not in stored


def test_two_sites_people_with_one_id_are_followed_apart(measured):
    for site, numbers in (("siteA", (5, 4)), ("siteB", (3, 3))):
        for visit, number in enumerate(numbers, 1):
            write(f"in/{site}/sub-001_ses-{visit}_T1w.nii", f"{number}{' ' * visit}")
    found = OUT.predict("in", longitudinal=True) and OUT.measure_change()
    assert [(row["site"], row["percent"]) for row in found[::2]] == [("siteA", -10), ("siteB", 0)]


def test_a_record_from_before_headers_were_kept_gains_its_own(measured):
    scans(a=5)
    OUT.predict("in")
    (path,) = Path("out/.hipposeg").glob("*.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"header": None}))
    assert OUT.predict("in").skipped == 1 and json.loads(path.read_text())["header"] == {}
