"""Labels that do not lie on the hippocampus as they are stored."""

import numpy as np
import pytest
from scipy import ndimage

from helpers import save
from hipposeg.models.backends import shared_model
from hipposeg.training.dataset import gather
from hipposeg.training.scoring import score_cases

ADNI = "ADNI_002_S_0001_MR_{}_S1_I{}.nii"


def test_an_adni_mask_in_another_axis_order_is_turned_to_fit(head, tmp_path):
    # Off centre in its grid, as real heads are, so that its mirror image fits worse.
    data, mask = head.data[2:], (head.mask[2:] > 0).astype(np.uint8)
    save(tmp_path / ADNI.format("MPR", 1), data, head.grid)
    save(
        tmp_path / ADNI.format("Hippocampal_Mask", 2),
        mask.transpose(2, 0, 1)[::-1],
        np.diag([2, 2, 2, 1]),
    )
    (case,) = gather([tmp_path], None, tmp_path, keep=False).cases
    assert case.reorientation.description.endswith("the scan's -k, i, j")
    left, _ = score_cases(shared_model("decathlon"), [case], None)
    assert left["gt_mm3"] == pytest.approx(8 * (head.mask == 17).sum())
    assert left["dice"] > 0.75


def test_swapped_side_files_and_a_merged_amygdala_are_named(head, tmp_path):
    for name in ("swapped", "amygdala"):
        save(tmp_path / f"images/{name}.nii", head.data, head.grid)
    for side, mask in (("L", head.mask == 53), ("R", head.mask == 17)):
        marks = mask.astype(np.uint8) + ndimage.binary_erosion(mask)
        save(tmp_path / f"labels/swapped_{side}.nii", marks, head.grid)
    both = head.mask > 0
    beside = np.roll(both, 3, axis=2) & ~both & (np.arange(108) > 55)[:, None]
    save(tmp_path / "labels/amygdala.nii", (both + 2 * beside).astype(np.uint8), head.grid)
    dataset = gather([tmp_path], None, tmp_path, keep=False)
    amygdala, swapped = (skipped.reason for skipped in dataset.skipped)
    assert "its value 2 lies outside the hippocampus" in amygdala
    assert "its left label lies on the other side" in swapped
