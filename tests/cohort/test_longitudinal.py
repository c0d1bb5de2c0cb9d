from pathlib import Path
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest

from follow_up import MOVE, later
from helpers import assert_refused, rows, save
from hipposeg.cohort import change_job
from hipposeg.cohort.sessions import in_order, visits_of
from hipposeg.io.source import Source

COMMAND = ("bids", "raw", "out", "participant", "--longitudinal")


def add_scan(person, session, data, grid):
    return save(
        f"raw/sub-{person}/ses-{session}/anat/sub-{person}_ses-{session}_T1w.nii", data, grid
    )


def test_change_is_measured_once_and_follows_review(cli, head, inline, monkeypatch):
    measured, measure = [], change_job.measure_person
    monkeypatch.setattr(change_job, "measure_person", lambda j: measured.append(j) or measure(j))
    add_scan(1, "b", head.data, head.grid)  # the dates, and not the labels, give the order
    add_scan(1, "a", later(head, 6), MOVE @ head.grid)
    dates = "session_id\tacq_time\nses-a\t2022-01-01\nses-b\t2020-01-01\n"
    Path("raw/sub-1/sub-1_sessions.tsv").write_text(dates)
    assert cli(*COMMAND).code == 0
    left, right = table = rows("out/change.csv")
    assert (left["participant_id"], left["first"], left["last"]) == ("sub-1", "ses-b", "ses-a")
    assert float(left["percent_per_year"]) == pytest.approx(-3, rel=0.15)
    assert abs(float(right["percent"])) < 0.5
    line = [(r["session"], r["percent"]) for r in rows("out/change_sessions.csv")][:2]
    assert line == [("ses-b", "0.0"), ("ses-a", left["percent"])]
    assert f"sub-1: {float(left['percent']):+.1f}" in Path("out/report.html").read_text("utf-8")
    assert cli(*COMMAND).code == 0
    assert (len(measured), rows("out/change.csv")) == (1, table)

    # An edit withdraws the numbers, and the next run starts from the edited mask.
    (path,) = Path("out").glob("sub-1/ses-b/anat/*dseg.nii.gz")
    image = nib.load(path)
    labels = np.asarray(image.dataobj).copy()
    labels[labels == 53] = 0
    labels[:, :45] = 0
    nib.save(nib.Nifti1Image(labels, image.affine, image.header), path)
    cli("bids", "raw", "out", "group")
    assert {(r["status"], r["percent"]) for r in rows("out/change.csv")} == {("failed", "")}
    assert cli(*COMMAND).code == 1
    edited, right = rows("out/change.csv")
    assert float(edited["first_mm3"]) == 8 * (labels == 17).sum() < float(left["first_mm3"])
    assert (right["status"], right["percent"]) == ("failed", "")

    scan = rows("out/volumes.csv")[0]["scan"]
    Path("out/review.csv").write_text(f"scan,decision\n{scan},reject\n")
    assert "ses-a is left out, as its scan was rejected" in cli(*COMMAND).err
    assert [row["percent"] for row in rows("out/change.csv")] == ["", ""]


def test_someone_elses_table_is_not_replaced(cli, head):
    add_scan(1, 1, head.data, head.grid)
    Path("out").mkdir()
    Path("out/change.csv").write_text("mine")
    assert_refused(cli(*COMMAND), "change.csv")
    assert Path("out/change.csv").read_text() == "mine"


def entry(session, rest="T1w", status="ok", decision=None):
    name = f"sub-1_ses-{session}_{rest}.nii"
    row = {"participant_id": "sub-1", "session": f"ses-{session}"}
    row |= dict.fromkeys(["left_decision", "right_decision"], decision)
    row |= dict.fromkeys(["status", "left_status", "right_status"], status)
    row |= {"left_mm3": 3000, "right_mm3": 3000}
    record = SimpleNamespace(edit=None)
    return SimpleNamespace(
        name=name, source=Source(Path(name)), mask=name, problem=None, row=row, record=record
    )


@pytest.mark.parametrize(
    ("labels", "is_guess"), [(["2", "10"], False), (["pre", "post"], True), (["bl", "6m"], True)]
)
def test_undated_sessions_are_ordered_by_their_labels(labels, is_guess):
    (visits,) = map(in_order, visits_of(map(entry, reversed(labels))))
    assert visits.sessions == [f"ses-{label}" for label in labels]
    assert bool(visits.warnings) == is_guess


def test_each_session_gives_its_soundest_scan_of_the_common_protocol():
    wanted = [entry(1, "run-2_T1w"), entry(2), entry(3, status="failed", decision="accept")]
    others = [entry(1, "run-1_T1w", decision="reject"), entry(2, "acq-fast_T1w")]
    (visits,) = visits_of([*others, *wanted, entry(4, status="failed")])
    assert visits.entries == wanted
    assert visits.warnings == ["ses-4 is left out, as its scan failed."]
    assert visits_of([entry(1, "run-1_T1w"), entry(1, "run-2_T1w")]) == []
