"""The reviewed, edited and normed cohorts of 0.2.0 open and grow, and nothing in them is lost."""

import json
from pathlib import Path

import nibabel as nib
import pytest

from helpers import rows, save
from release.support import (
    FIRST,
    FREESURFER_0_2,
    HARVARD_0_2,
    LATER,
    STORED_0_2,
    agreement,
    contents,
    voxels,
)

PREDICT = ["predict", "raw", "-o", "cohort", "--partial", "--save-parts", "--jobs", 1]
CHANGE_TABLES = ("derivative/change.csv", "derivative/change_sessions.csv")
SCORES = ("left_z", "right_z", "asymmetry_z")


def undo_move(study):
    """Make the records name the files where they now are, as for a study that never moved."""
    for path in study.glob("*/.hipposeg/**/*.json"):
        path.write_text(path.read_text().replace("/data/project", json.dumps(str(study))[1:-1]))


def copy_scan(scan, path):
    """The same head in a file of its own: one voxel of the background differs."""
    data = voxels(scan).copy()
    data[0, 0, 0] += 1
    return save(path, data, nib.load(scan).affine)


def assert_row_kept(new, old):
    """The message may gain sentences, and an edited mask may gain a warning."""
    assert int(new["format_version"]) >= int(old.pop("format_version"))
    assert old.pop("message", "") in new.get("message", "")
    if old.get("edited") == "true":
        for column in ("status", "left_status", "right_status"):
            assert new[column] in (old.pop(column), "warn")
    assert {column: new[column] for column in old} == old


def new_rows(table, key=("scan",)):
    """Check that each released row is there once with its cells, and return the other rows."""
    now, released = rows(table), rows(STORED_0_2 / table)
    columns, old_columns = list(now[0]), list(released[0])
    if old_columns[-1] == "message":
        assert columns[-1] == old_columns.pop()
    if "hipposeg_version" in old_columns:  # the scores and the participants' columns follow it
        del old_columns[old_columns.index("hipposeg_version") + 1 :]
    assert columns[: len(old_columns)] == old_columns
    found = {tuple(row[column] for column in key): row for row in now}
    assert len(found) == len(now)
    for old in released:
        assert_row_kept(found.pop(tuple(old[column] for column in key)), old)
    return list(found.values())


def assert_decisions_kept(folder):
    table = f"{folder}/review.csv"
    for new, old in zip(rows(table), rows(STORED_0_2 / table), strict=True):
        assert old.items() <= new.items()


def new_change_rows():
    new_rows(CHANGE_TABLES[1], ("participant_id", "side", "session"))
    return new_rows(CHANGE_TABLES[0], ("participant_id", "side"))


def included(folder):
    table = rows(f"{folder}/volumes.csv")
    return {row["participant_id"] + row["session"] for row in table if row["include"] == "true"}


@pytest.mark.parametrize("moved", [False, True])
def test_repeating_the_command_changes_no_image_no_cell_and_no_decision(cli, study_0_2, moved):
    if not moved:
        undo_move(study_0_2)
    before = contents("cohort", "*.nii.gz")
    assert cli(*PREDICT, "--participants", "people.csv", "--norms", "norms.json").code == 1
    assert contents("cohort", "*.nii.gz") == before
    assert new_rows("cohort/volumes.csv") == []
    assert_decisions_kept("cohort")
    # sub-03's acceptance is stale and has lapsed; sub-02's rejection is stale and stands.
    assert included("cohort") == {"sub-01ses-1", "sub-04", "sub-05"}


def test_a_released_decision_is_still_tied_to_its_mask(cli, study_0_2):
    mask = "cohort/sub-05/anat/sub-05_T1w.nii.gz"
    labels = voxels(mask).copy()
    labels[*(axis[0] for axis in (labels == 53).nonzero())] = 0
    save(mask, labels, nib.load(mask).affine)
    assert cli(*PREDICT).code == 1
    assert included("cohort") == {"sub-01ses-1", "sub-04"}
    assert float(rows("cohort/volumes.csv")[-1]["right_mm3"]) == 16 * (labels == 53).sum()
    assert_decisions_kept("cohort")


def test_another_option_replaces_no_released_edit(cli, study_0_2):
    before = contents("cohort/sub-02", "*.nii.gz")
    assert cli("predict", "raw/sub-02", "-o", "cohort", "--tta", "--jobs", 1).code == 0
    assert contents("cohort/sub-02", "*.nii.gz") == before
    assert new_rows("cohort/volumes.csv") == []


def test_a_cohort_grows_with_its_own_weights_participants_and_norms(cli, study_0_2):
    before = contents("cohort", "*.nii.gz")
    with Path("people.csv").open("a") as people:
        people.write("06,,60,M,CN\n")
    scan = copy_scan(FIRST, "later/sub-06_T1w.nii.gz")
    assert cli("predict", scan, "-o", "cohort", "--jobs", 1).code == 0
    assert before.items() < contents("cohort", "*.nii.gz").items()
    assert_decisions_kept("cohort")

    (row,), twin = new_rows("cohort/volumes.csv"), rows(STORED_0_2 / "cohort/volumes.csv")[0]
    assert (row["model"], row["group"]) == (HARVARD_0_2, "CN")
    assert agreement(Path("cohort", row["mask"]), Path("cohort", twin["mask"])) >= 0.997
    for column in SCORES:
        assert float(row[column]) == pytest.approx(float(twin[column]), abs=0.1)


@pytest.mark.parametrize("moved", [False, True])
def test_rebuilding_a_derivatives_tables_keeps_its_change(cli, study_0_2, moved):
    if not moved:
        undo_move(study_0_2)
    before = contents("derivative", "*.nii.gz")
    for table in ("derivative/volumes.csv", *CHANGE_TABLES):
        Path(table).unlink()
    assert cli("bids", "raw", "derivative", "group").code == 0
    assert contents("derivative", "*.nii.gz") == before
    assert new_rows("derivative/volumes.csv") == new_change_rows() == []
    assert_decisions_kept("derivative")


def test_a_derivative_measures_another_persons_change_with_its_own_weights(cli, study_0_2):
    before = contents("derivative", "*.nii.gz")
    for scan in (FIRST, LATER):
        copy_scan(scan, scan.replace("sub-01", "sub-06"))
    command = ["bids", "raw", "derivative", "participant", "--participant-label", "06"]
    assert cli(*command, "--longitudinal", "--jobs", 1).code == 0
    assert before.items() < contents("derivative", "*.nii.gz").items()
    assert [row["model"] for row in new_rows("derivative/volumes.csv")] == [FREESURFER_0_2] * 2
    for new, twin in zip(new_change_rows(), rows(STORED_0_2 / CHANGE_TABLES[0]), strict=True):
        assert (new["participant_id"], new["side"]) == ("sub-06", twin["side"])
        assert float(new["percent"]) == pytest.approx(float(twin["percent"]), abs=0.5)
