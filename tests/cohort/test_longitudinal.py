import re
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

from follow_up import MOVE, later
from helpers import assert_refused, rows, save
from hipposeg import Cohort
from hipposeg.cohort import change_job
from hipposeg.cohort.run import Runner
from hipposeg.cohort.sessions import people_of, warnings_of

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
    shown = re.search(r"sub-1: (-\d\.\d)", Path("out/report.html").read_text("utf-8"))[1]
    assert float(shown) == pytest.approx(float(left["percent"]), abs=0.051)  # one digit fewer
    assert cli(*COMMAND).code == 0
    assert (len(measured), rows("out/change.csv")) == (1, table)

    # An edit withdraws the numbers, and the next run starts from the edited mask.
    (path,) = Path("out").glob("sub-1/ses-b/anat/*dseg.nii.gz")
    image = nib.load(path)
    labels = np.asarray(image.dataobj).copy()
    labels[labels == 53] = 0
    labels[:, :44] = 0
    x, y, z = np.argwhere(labels == 17)[0]
    labels[x - 4, y, z] = 17  # a stray dab, which is doubted
    nib.save(nib.Nifti1Image(labels, image.affine, image.header), path)
    Cohort("out").rebuild()
    assert {(r["status"], r["percent"]) for r in rows("out/change.csv")} == {("failed", "")}
    assert cli(*COMMAND).code == 1
    edited, right = rows("out/change.csv")
    assert float(edited["first_mm3"]) == 8 * (labels == 17).sum() < float(left["first_mm3"])
    assert (right["status"], right["percent"]) == ("failed", "")

    assert "The edited left mask" in edited["message"]
    scan, corrected = (row["scan"] for row in rows("out/volumes.csv"))
    Path("out/review.csv").write_text(f"scan,decision,side\n{corrected},accept,left\n")
    (person,) = people_of(Runner(Path("out")).table().entries)
    assert warnings_of(person.courses["left"].entries[0], "left") == []

    Path("out/review.csv").write_text(
        f"scan,decision,side\n{corrected},accept,left\n{scan},reject,\n"
    )
    assert "ses-a is left out, as its scan was rejected" in cli(*COMMAND).err
    assert [row["percent"] for row in rows("out/change.csv")] == ["", ""]


def test_someone_elses_table_is_not_replaced(cli, head):
    add_scan(1, 1, head.data, head.grid)
    Path("out").mkdir()
    Path("out/change.csv").write_text("mine")
    assert_refused(cli(*COMMAND), "change.csv")
    assert Path("out/change.csv").read_text() == "mine"
