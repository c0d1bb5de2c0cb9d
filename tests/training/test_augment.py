"""Whatever augmentation does to an image, its labels must still fit it."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from hipposeg.models.torch_backend import BUILDERS
from hipposeg.training.augment import disease, lesions, tissues
from hipposeg.training.augment import draw as augment
from hipposeg.training.augment.recipe import AUGMENTATIONS, LOOKS
from hipposeg.training.loss import segmentation_loss

SEEDS = range(8)
WHITE, GREY = 1.0, 0.5
RECIPE = AUGMENTATIONS["any"]
LEVELS = tissues.Levels(0.1, GREY, WHITE)
EVERYTHING = replace(RECIPE, **{name: 1 for name in vars(RECIPE) if name.endswith("_share")})


@pytest.fixture
def patch():
    """A grey sausage in white matter, with its front and back halves labelled."""
    x, y, z = np.ogrid[-18:18, -25:25, -18:18]
    inside = (x / 10) ** 2 + (y / 19) ** 2 + (z / 7) ** 2 < 1
    labels = torch.tensor(np.stack([inside & (y >= 0), inside & (y < 0)])).float()
    return WHITE - (WHITE - GREY) * labels.sum(0), labels


def changed(change, patch, seed):
    return change(*patch, torch.zeros_like(patch[0]), RECIPE, np.random.default_rng(seed))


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


@pytest.fixture
def with_fluid(patch):
    """The patch with a sheet of fluid above the hippocampus."""
    patch[0][8:28, 10:40, 25:28] = LEVELS.fluid
    return patch


def test_a_patchs_tissue_levels_are_measured(with_fluid):
    assert tissues.measure_levels(*with_fluid) == pytest.approx(LEVELS)


@pytest.mark.parametrize(
    ("look", "darkest_first"), [("t1", [0, 1, 2]), ("t2", [2, 1, 0]), ("flair", [0, 2, 1])]
)
def test_each_look_orders_the_tissues_as_its_contrast_does(with_fluid, look, darkest_first):
    recipe = replace(RECIPE, looks=(replace(LOOKS[look], share=1, vessels_share=0),))
    image, levels = tissues.restyle(*with_fluid, LEVELS, recipe, np.random.default_rng(0))
    fluid_grey_white = image[18, 25, [26, 18, 3]]
    assert fluid_grey_white.tolist() == pytest.approx(levels)
    assert fluid_grey_white.argsort().tolist() == darkest_first


def test_wider_ventricles_move_the_label_with_its_tissue(with_fluid):
    fluid, rng = tissues.fluid_share(with_fluid[0], LEVELS), np.random.default_rng(0)
    image, labels = disease.widen_ventricles(*with_fluid, fluid, RECIPE, rng)
    assert (image < 0.3).sum() > 1.5 * (with_fluid[0] < 0.3).sum()
    assert (image[labels.sum(0) > 0.99] - GREY).abs().max() < 0.02


@pytest.mark.parametrize("seed", SEEDS)
def test_a_lesion_leaves_the_label_and_sclerosis_keeps_it(patch, seed):
    rng, only = np.random.default_rng(seed), AUGMENTATIONS["t1"]
    image, labels = lesions.simulate(*patch, LEVELS, replace(only, lesion_share=1), rng)
    lost = (patch[1].sum(0) == 1) & (labels.sum(0) == 0)
    assert abs(image[lost].mean() / GREY - 1) > 0.18
    assert (image[labels.sum(0) == 1] == GREY).all()
    flair = tissues.Levels(0.1, GREY, 0.4)
    image, labels = lesions.simulate(*patch, flair, replace(only, sclerosis_share=1), rng)
    assert torch.equal(labels, patch[1])
    assert image[18, 25, 18] > GREY


@pytest.mark.parametrize("seed", SEEDS)
def test_drawing_leaves_the_stored_patch_as_it_was(with_fluid, seed):
    kept = [part.clone() for part in with_fluid]
    crop, target = augment.draw(*with_fluid, EVERYTHING, np.random.default_rng(seed))
    assert (crop.shape, target.shape) == ((1, 24, 56, 48), (2, 24, 56, 48))
    assert crop.isfinite().all()
    assert all(map(torch.equal, with_fluid, kept))


@pytest.mark.parametrize("arch", ["compact", "unet-3d", "trcaps-4x12-d2", "unet-3x7"])
@pytest.mark.parametrize("recipe", [EVERYTHING, AUGMENTATIONS["t1"]], ids=["any", "t1"])
def test_a_training_step_makes_every_tensor_on_its_datas_device(with_fluid, arch, recipe):
    """On a GPU, the data's device is not torch's default one. Here the data are on the CPU and the
    default is `meta`, which holds no values: a stray tensor raises, or spoils the loss."""
    network, has_parts = BUILDERS[arch]().eval(), torch.tensor([True])

    def loss():
        torch.manual_seed(0)
        crop, target = augment.draw(*with_fluid, recipe, np.random.default_rng(len(arch)))
        output = network.on_crops(crop[None, ..., 20:24])
        return segmentation_loss(output, target[None, ..., 20:24], has_parts, 1).item()

    usual = loss()
    with torch.device("meta"):
        assert loss() == usual
