"""The named models' accuracy, in people that none of them was trained on."""

import atrophy
import nibabel as nib
import numpy as np
import pytest

import hipposeg
from helpers import REAL, ROOT, needs_real_scans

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


@pytest.mark.parametrize("model", ["harvard", "freesurfer"])
def test_the_mask_follows_a_hippocampus_that_is_thinned_to_a_sheet(model, monkeypatch, tmp_path):
    """A hard case. Weights that learnt from mild shrinking alone draw it 50 to 75% too large."""
    every, thinnest = atrophy.lesions, "4 mm off the top"
    monkeypatch.setattr(atrophy, "lesions", lambda mask: [(thinnest, dict(every(mask))[thinnest])])
    scan = ROOT / "examples" / "ds011_sub01.nii.gz"
    ((_, (true_mm3, found_mm3, dice, _)),) = atrophy.study(scan, model, tmp_path / "s.nii")
    assert found_mm3 == pytest.approx(true_mm3, rel=0.3)
    assert dice > 0.8
