"""Dice against manual labels of people that none of the named models was trained on."""

import nibabel as nib
import numpy as np
import pytest

import hipposeg
from helpers import REAL, needs_real_scans

# Each side's label in our masks, and in Neuromorphometrics' (the MICCAI 2012 set).
LABELS = {"left": (17, 48), "right": (53, 47)}
SCANS = [("miccai2012", "1000"), ("miccai2012", "1006"), ("miccai2012", "1036"), ("older", "age83")]


@needs_real_scans
@pytest.mark.parametrize(
    ("model", "mean_floor", "side_floor"),
    [
        ("decathlon", 0.825, 0.81),  # frozen weights: they give 0.831, and 0.817 at worst
        (None, 0.83, 0.80),  # the default model
    ],
)
def test_dice_against_manual_labels(model, mean_floor, side_floor):
    scores = {}
    for folder, name in SCANS:
        found = hipposeg.predict(REAL / folder / "images" / f"{name}.nii.gz", model=model).mask
        truth = nib.load(REAL / folder / "labels" / f"{name}.nii.gz")
        np.testing.assert_allclose(found.affine, truth.affine, atol=1e-3)
        drawn, manual = np.asarray(found.dataobj), np.asarray(truth.dataobj)
        for side, (ours, theirs) in LABELS.items():
            one, other = drawn == ours, manual == theirs
            scores[name, side] = 2 * (one & other).sum() / (one.sum() + other.sum())
    assert min(scores.values()) >= side_floor, scores
    assert np.mean(list(scores.values())) >= mean_floor, scores
