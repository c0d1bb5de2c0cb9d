"""Whatever augmentation does to an image, its labels must still fit it."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch

from hipposeg.models.architectures import RECIPES
from hipposeg.models.torch_backend import BUILDERS
from hipposeg.training.augment import disease
from hipposeg.training.augment import draw as augment
from hipposeg.training.loss import segmentation_loss

SEEDS = range(8)
WHITE, GREY = 1.0, 0.5


@pytest.fixture
def patch():
    """A grey sausage in white matter, with its front and back halves labelled."""
    x, y, z = np.ogrid[-18:18, -25:25, -18:18]
    inside = (x / 10) ** 2 + (y / 19) ** 2 + (z / 7) ** 2 < 1
    labels = torch.tensor(np.stack([inside & (y >= 0), inside & (y < 0)])).float()
    return WHITE - (WHITE - GREY) * labels.sum(0), labels


@pytest.fixture
def always_diseased(monkeypatch):
    for share in ("SHRUNK", "WIDE_HORN", "RESECTED"):
        monkeypatch.setattr(disease, share, 1)


def changed(change, patch, seed):
    return change(*patch, torch.zeros_like(patch[0]), np.random.default_rng(seed))


@pytest.mark.parametrize("change", [disease.shrink, disease.resect])
@pytest.mark.parametrize("seed", SEEDS)
def test_what_is_lost_becomes_fluid_and_what_is_left_stays_grey(patch, change, seed):
    image, labels = changed(change, patch, seed)
    before, after = patch[1].sum(0), labels.sum(0)
    assert (labels <= patch[1] + 1e-6).all()
    assert after.sum() < 0.92 * before.sum()
    assert image[(before == 1) & (after < 0.05)].median() < 0.5 * GREY
    assert ((image[after > 0.95] - GREY).abs() < 0.2).all()


@pytest.mark.parametrize("seed", SEEDS)
def test_atrophy_leaves_no_fluid_under_what_is_left(patch, seed):
    _, labels = changed(disease.shrink, patch, seed)
    is_under_tissue = (labels.sum(0) > 0.9).flip(2).cumsum(2).flip(2) > 0
    assert (labels.sum(0)[is_under_tissue & (patch[1].sum(0) > 0)] > 0.9).all()


def test_atrophy_reaches_from_mild_to_that_of_late_dementia(patch):
    left = [changed(disease.shrink, patch, seed)[1].sum() / patch[1].sum() for seed in range(40)]
    assert 0.2 < min(left) < 0.45
    assert max(left) > 0.75


def test_a_resection_takes_the_front_first_and_sometimes_all(patch):
    left = torch.stack([changed(disease.resect, patch, s)[1].sum((1, 2, 3)) for s in range(40)])
    share = left / patch[1].sum((1, 2, 3))
    assert (share[:, 0] <= share[:, 1]).all()
    assert share[:, 1].min() < 0.01
    assert share[:, 1].max() > 0.9


def test_a_wide_horn_leaves_the_hippocampus_alone(patch):
    image, mask = changed(disease.widen_temporal_horn, patch, 0), patch[1].sum(0) > 0
    assert (image[mask] == GREY).all()
    assert image[:18, :, 18:].min() < GREY  # above it, on the lateral side


@pytest.mark.parametrize("seed", SEEDS)
def test_drawing_leaves_the_stored_patch_as_it_was(patch, always_diseased, seed):
    kept = [part.clone() for part in patch]
    crop, target = augment.draw(*patch, np.random.default_rng(seed))
    assert (crop.shape, target.shape) == ((1, 24, 56, 48), (2, 24, 56, 48))
    assert crop.isfinite().all()
    assert all(map(torch.equal, patch, kept))


@pytest.mark.parametrize("arch", RECIPES)
def test_a_training_step_stays_on_its_device(patch, always_diseased, monkeypatch, arch):
    """torch's meta device, like a GPU, refuses to be mixed with a tensor left on the CPU."""
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # meta has none
    rng = np.random.default_rng(list(RECIPES).index(arch))
    crop, target = augment.draw(*(part.to("meta") for part in patch), rng)
    network = BUILDERS[arch]().to("meta")
    has_parts = torch.tensor([True], device="meta")
    loss = segmentation_loss(network.on_crops(crop[None]), target[None], has_parts, 1)
    assert loss.device.type == "meta"
