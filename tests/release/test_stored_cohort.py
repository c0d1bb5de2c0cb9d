"""A cohort folder and a BIDS derivative of the release resume and grow, with their own model."""

import json
import shutil
from pathlib import Path

import pytest

from helpers import rows
from release.support import (
    SCAN,
    STORED,
    WEIGHTS_DIGEST,
    agreement,
    assert_same_columns,
    contents,
)

MASK = STORED / "cohort" / "a.nii.gz"


def undo_move(study):
    """Make the records name the scans where they now are, as for a study that never moved."""
    for path in study.glob("*/.hipposeg/*.json"):
        record = json.loads(path.read_text())
        record["source"] = str(study / Path(record["source"]).relative_to("/data/study"))
        path.write_text(json.dumps(record))


def new_rows(folder):
    """Check that each released row is there once with its values, and return the other rows."""
    table, released = Path(folder, "volumes.csv"), STORED / folder / "volumes.csv"
    assert_same_columns(table, released)
    found = {row["scan"]: row for row in rows(table)}
    assert len(found) == len(rows(table))
    page = Path(folder, "report.html").read_text(encoding="utf-8")
    for old in rows(released):
        new = found.pop(old["scan"])
        assert old["scan"] in page
        assert int(new["format_version"]) >= int(old.pop("format_version"))
        if old["status"] == "failed":  # it may be tried again, and told its fault in other words
            assert new["message"]
            del old["message"]
        assert {column: new[column] for column in old} == old
    return list(found.values())


def assert_drawn_by_the_released_model(row, folder):
    """`row` is that of a copy of `SCAN`."""
    assert (row["status"] != "failed", row["model"]) == (True, WEIGHTS_DIGEST)
    assert agreement(Path(folder, row["mask"]), MASK) >= 0.997
    released = rows(STORED / "cohort" / "volumes.csv")[0]
    for column in (name for name in released if name.endswith("_mm3")):
        assert float(row[column]) == pytest.approx(float(released[column]), rel=0.01)
    assert float(row["asymmetry"]) == pytest.approx(float(released["asymmetry"]), abs=0.01)


@pytest.mark.parametrize("moved", [False, True])
def test_repeating_the_command_changes_no_mask_and_no_row(cli, study, moved):
    if not moved:
        undo_move(study)
    before = contents("cohort", "*.nii.gz")
    ran = cli("predict", "scans", "-o", "cohort", "--jobs", 1)
    assert (ran.code, "2 ok, 0 warn, 2 failed" in ran.out) == (1, True)
    assert contents("cohort", "*.nii.gz") == before
    assert new_rows("cohort") == []


def test_a_cohort_grows_with_the_model_that_it_began_with(cli, study):
    undo_move(study)
    before = contents("cohort", "*.nii.gz")
    Path("later").mkdir()
    shutil.copy(SCAN, "later/a.nii.gz")  # the name of a mask that is taken
    assert cli("predict", "later", "-o", "cohort").code == 0
    assert before.items() < contents("cohort", "*.nii.gz").items()
    (row,) = new_rows("cohort")
    assert row["scan"] == "later/a.nii.gz"
    assert_drawn_by_the_released_model(row, "cohort")


def test_a_derivative_grows_with_the_model_that_it_began_with(cli, study):
    undo_move(study)
    before = contents("derivative", "*.nii.gz")
    for label in ("02", "03"):
        Path(f"raw/sub-{label}/anat").mkdir(parents=True)
        shutil.copy(SCAN, f"raw/sub-{label}/anat/sub-{label}_T1w.nii.gz")
    command = ["bids", "raw", "derivative", "participant"]
    assert cli(*command, "--participant-label", "01", "sub-02").code == 0
    assert cli(*command, "--participant_label", "01").code == 0
    assert before.items() < contents("derivative", "*.nii.gz").items()
    (row,) = new_rows("derivative")
    assert row["mask"] == "sub-02/anat/sub-02_seg-hipposeg_dseg.nii.gz"
    assert_drawn_by_the_released_model(row, "derivative")

    labels = [line.split("\t")[:2] for line in Path("derivative/dseg.tsv").read_text().splitlines()]
    assert labels[:3] == [
        ["index", "name"],
        ["17", "Left-Hippocampus"],
        ["53", "Right-Hippocampus"],
    ]
    description = json.loads(Path("derivative/dataset_description.json").read_text())
    assert description["DatasetType"] == "derivative"
    assert description["GeneratedBy"][0]["Name"] == "hipposeg"
