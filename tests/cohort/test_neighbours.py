"""The amygdala and the horn in a cohort's table and images. Blocks of known size stand for them."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import hipposeg
from cohort.folders import copies, table
from helpers import assert_refused, save
from hipposeg.core.verdict import Finding
from hipposeg.models.weights import Weights
from hipposeg.pipeline import run as pipeline
from hipposeg.pipeline.segment import Neighbour
from release.support import voxels

RUN, SCAN, IMAGE = (
    ("predict", "in", "-o", "out"),
    "in/a.nii.gz",
    "out/structures/a_structures.nii.gz",
)


@pytest.fixture
def result(cli, intact, head, inline, monkeypatch):
    """Each amygdala is 27 voxels in front of its hippocampus. The right horn is cut off."""
    sides = {}
    for side, label in (("left", 17), ("right", 53)):
        at = np.argwhere(head.mask == label)
        x, y, z = at[at[:, 1].argmax()]
        neighbours = {
            "amygdala": Neighbour(
                np.s_[x : x + 3, y + 1 : y + 4, z : z + 3], np.ones((3, 3, 3), bool), False
            ),
            "horn": Neighbour(
                np.s_[x - 2 : x, y + 1 : y + 3, z : z + 2],
                np.ones((2, 2, 2), bool),
                side == "right",
            ),
        }
        sides[side] = replace(intact.sides[side], neighbours=neighbours)
    found = replace(intact, sides=sides, findings=[])
    monkeypatch.setattr(pipeline, "run", lambda *_: found)
    monkeypatch.setattr(Weights, "gives", lambda *_: True)
    monkeypatch.setattr(inline, "outcomes", {})
    copies(head, "in", "a.nii.gz")
    return found


def counts(image):
    return dict(
        zip(*(a.tolist() for a in np.unique(voxels(image), return_counts=True)), strict=True)
    )


def test_the_table_and_the_image_have_them_and_the_mask_does_not(cli, result):
    assert cli(*RUN, "--save-structures").code == 0
    row, found = table()[SCAN], counts(IMAGE)
    assert set(counts("out/a.nii.gz")) == {0, 17, 53}
    assert [found.get(label) for label in (18, 54, 5, 44)] == [27, 27, 8, None]
    assert (row["left_amygdala_mm3"], row["left_horn_mm3"]) == ("216.0", "64.0")
    assert float(row["left_occupancy"]) == pytest.approx(found[17] / (found[17] + 8), abs=1e-4)
    assert (row["right_horn_mm3"], row["right_occupancy"], row["status"]) == ("", "", "ok")
    assert "right horn is cut off" in row["message"]
    assert "18 Left-Amygdala" in Path("out/colours/structures_slicer.ctbl").read_text()


@pytest.mark.parametrize("is_saved", [False, True])
def test_an_edited_hippocampus_takes_its_voxels_from_them(cli, head, result, is_saved):
    cli(*RUN, *["--save-structures"] * is_saved)
    drawn, mask = Path("out/a.nii.gz").read_bytes(), head.mask * (head.mask == 17)
    mask[result.sides["left"].neighbours["amygdala"].box][:, 0] = 17
    save("out/a.nii.gz", mask, head.grid)
    assert ".bak" not in cli(*RUN).err
    row = table()[SCAN]
    assert [row[f"{side}_amygdala_mm3"] for side in ("left", "right")] == ["144.0", ""]
    if is_saved:
        assert counts(IMAGE).items() >= {17: (mask == 17).sum(), 18: 18, 5: 8}.items()
        assert 54 not in counts(IMAGE)
        Path("out/a.nii.gz").write_bytes(drawn)
        cli(*RUN)
        assert (counts(IMAGE)[18], counts(IMAGE)[54]) == (27, 27)


def test_a_failed_side_has_none_even_when_forced(head, result):
    result.findings.append(Finding("failed", "It failed.", "left"))
    result.options = replace(result.options, force=True)
    found = hipposeg.predict(head.path, force=True)
    assert (found.left_amygdala_mm3, found.left_occupancy) == (None, None)
    assert (found.right_amygdala_mm3, set(counts(found.structures))) == (
        pytest.approx(216),
        {0, 17, 53, 54},
    )


def test_a_model_without_them_is_refused_before_any_work(cli, inline, head):
    model = ("--model", "decathlon")
    assert_refused(cli("predict", head.path, "-o", "out", "--save-structures", *model), "gives no")
    ran = cli("predict", head.path, "-o", "m.nii", "--structures", "s.nii", *model)
    assert_refused(ran, "Leave out --structures")
    assert list(Path().iterdir()) == []
