"""`eval` gives the release's scores again, in the same table and JSON, and takes more cases."""

import json
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

from helpers import rows, save
from release.support import STORED, assert_same_columns, voxels

SCORES = STORED / "evaluation" / "scores.csv"
COMMAND = ["eval", "evaluation/pred", "evaluation/gt", "--csv", "evaluation/scores.csv"]


def assert_holds(new, old):
    """Every key of `old` is in `new` with the same value, at any depth."""
    if isinstance(old, dict):
        for key in old:
            assert_holds(new[key], old[key])
    elif isinstance(old, list):
        for pair in zip(new, old, strict=True):
            assert_holds(*pair)
    else:
        assert new == pytest.approx(old, abs=1e-6)


def test_the_scores_are_the_same(cli, study):
    for output in ("scores.csv", "scores.json"):
        Path("evaluation", output).unlink()
    extras = ["--json", "evaluation/scores.json", "--plot", "p.png", "--threads", 1]
    assert cli(*COMMAND, "--versus", "evaluation/other", *extras).code == 0
    assert_same_columns("evaluation/scores.csv", SCORES)
    assert_holds(rows("evaluation/scores.csv"), rows(SCORES))
    new, old = (
        json.loads((root / "evaluation/scores.json").read_text()) for root in (study, STORED)
    )
    assert new["format_version"] >= old.pop("format_version")
    assert len(new["notes"]) >= len(old.pop("notes"))
    assert_holds(new, old)
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")


def test_an_evaluation_takes_another_case(cli, study):
    shutil.copy("evaluation/pred/extra.nii.gz", "evaluation/gt/extra_seg.nii.gz")
    assert cli(*COMMAND).code == 0
    table = rows("evaluation/scores.csv")
    assert_holds(table[:-2], rows(SCORES))
    assert [(row["case"], float(row["dice"])) for row in table[-2:]] == [("extra", 1)] * 2


def test_the_flags_for_labels_and_grids(cli):
    image = nib.load(STORED / "cohort" / "a.nii.gz")

    def numbered(left, right):
        return np.select([voxels(image) == 17, voxels(image) == 53], [left, right]).astype(np.uint8)

    save("gt.nii", numbered(5, 6), image.affine)
    save("other.nii", numbered(9, 3), image.affine)
    pred = nib.Nifti1Image(numbered(8, 7)[:-2], image.affine)  # on a smaller grid
    pred.set_qform(image.affine, "scanner")
    pred.set_sform(nib.affines.from_matvec(np.eye(3), [0, 6, 0]) @ image.affine, "scanner")
    nib.save(pred, "pred.nii")
    command = ["eval", "pred.nii", "gt.nii", "--gt-labels", "5,6", "--pred-labels", "8,7"]
    command += ["--versus", "other.nii", "--versus-labels", "9,3", "--xform", "qform"]
    assert cli(*command).code == 1
    assert cli(*command, "--resample", "--json", "s.json").code == 0
    scores = json.loads(Path("s.json").read_text())
    assert [row["dice"] for row in scores["cases"] + scores["versus"]["cases"]] == [1] * 4
