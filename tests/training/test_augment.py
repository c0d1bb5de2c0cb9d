"""Whatever augmentation does to a batch of images, their labels must still fit them."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from hipposeg.models.torch_backend import build
from hipposeg.models.weights import Description
from hipposeg.training import loop
from hipposeg.training.augment import disease, lesions, motion, pose, scanner, tissues
from hipposeg.training.augment.channels import AMYGDALA, HORN, PARTS, hippocampus
from hipposeg.training.augment.draw import centred, draw
from hipposeg.training.augment.filters import places_mm
from hipposeg.training.augment.recipe import AUGMENTATIONS, LOOKS
from hipposeg.training.augment.stock import Stock
from hipposeg.training.optimise import Optimiser
from hipposeg.training.patches import Patch, Voxels
from hipposeg.training.settings import Settings
from hipposeg.training.task import Segmentation

FLUID, GREY, WHITE = 0.1, 0.5, 1.0
LEVELS = torch.tensor([FLUID, GREY, WHITE]).view(1, 3, 1, 1, 1)
RECIPE = AUGMENTATIONS["any"]
EVERYTHING = replace(RECIPE, **{name: 1 for name in vars(RECIPE) if name.endswith("_share")})
SPACE = (1, 2, 3, 4)


@pytest.fixture(scope="module")
def stock():
    """A grey sausage in white matter, with a sheet of fluid above it and a grey ball in front."""
    x, y, z = np.ogrid[-18:18, -28:28, -18:18]
    inside = (x / 10) ** 2 + (y / 17) ** 2 + (z / 7) ** 2 < 1
    horn = (abs(x) < 10) & (abs(y) < 15) & (z >= 8) & (z < 11)
    amygdala = (x**2 + (y - 21) ** 2 + z**2 < 25) & ~inside
    image = np.select([inside | amygdala, horn], [GREY, FLUID], WHITE).astype(np.float16)
    front, back, *others = 255 * np.uint8([inside & (y >= 0), inside & (y < 0), amygdala, horn])
    neighbours = dict(zip(("amygdala", "horn"), others, strict=True))
    return Stock.of(Voxels(image, np.stack([front, back]), True, neighbours))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def copies(stock, count):
    return stock.chosen(torch.zeros(count, dtype=int))


def crops(stock, count=8):
    """Images and labels, as they are cut with nothing varied."""
    one = pose.sample(stock, pose.still_points(stock))
    return [part.repeat(count, 1, 1, 1, 1) for part in one]


def changed(change, stock, count=8):
    images, labels = crops(stock, count)
    return labels, *change(images, labels, torch.zeros_like(images), RECIPE)


@pytest.mark.parametrize("change", [disease.shrink, disease.resect])
def test_what_is_lost_becomes_fluid_and_what_is_left_stays_grey(stock, change):
    old, images, labels = changed(change, stock)
    before, after = hippocampus(old), hippocampus(labels)
    assert (labels[:, PARTS] <= old[:, PARTS] + 1e-6).all()
    assert (after.sum(SPACE) < 0.95 * before.sum(SPACE)).all()
    assert images[(before > 0.99) & (after < 0.05)].median() < 0.5 * GREY
    assert ((images[after > 0.95] - GREY).abs() < 0.2).all()


def test_atrophy_leaves_no_fluid_under_what_is_left(stock):
    old, _, labels = changed(disease.shrink, stock)
    is_under_tissue = (hippocampus(labels) > 0.9).flip(4).cumsum(4).flip(4) > 0
    assert (hippocampus(labels)[is_under_tissue & (hippocampus(old) > 0.99)] > 0.9).all()


def test_atrophy_reaches_from_mild_to_beyond_that_of_late_dementia(stock):
    old, _, labels = changed(disease.shrink, stock, 24)
    left = hippocampus(labels).sum(SPACE) / hippocampus(old).sum(SPACE)
    assert 0.1 < left.min() < 0.25
    assert left.max() > 0.75


def test_a_resection_takes_the_front_first_and_sometimes_all(stock):
    old, _, labels = changed(disease.resect, stock, 24)
    amygdala, front, back = (labels.sum((2, 3, 4)) / old.sum((2, 3, 4)))[:, [2, 0, 1]].T
    assert (amygdala < 0.1).all()
    assert (front <= back + 1e-3).all()
    assert (back.min() < 0.01, back.max() > 0.9) == (True, True)


@pytest.mark.parametrize("change", [disease.widen_temporal_horn, disease.shrink])
def test_painted_fluid_is_labelled_as_horn(stock, change):
    old, images, labels = changed(change, stock)
    assert (labels[:, HORN].sum(SPACE) > old[:, HORN].sum(SPACE) + 100).all()
    assert labels[:, HORN][images < 0.5 * FLUID].min() > 0.8
    assert labels.sum(1).max() < 1.01


def test_a_wide_horn_leaves_the_hippocampus_alone(stock):
    old, images, labels = changed(disease.widen_temporal_horn, stock)
    assert torch.equal(labels[:, PARTS], old[:, PARTS])
    assert (images[hippocampus(old) > 0.999] - GREY).abs().max() < 0.01


def test_a_half_drawn_label_gets_no_painted_disease(stock):
    images, labels = crops(stock, 2)
    before, is_whole = images.clone(), torch.tensor([False, True])
    fluid = LEVELS[[0, 0], :1]
    disease.simulate(images, labels, fluid, is_whole, EVERYTHING, np.random.default_rng(0))
    assert list(map(torch.equal, images, before)) == [True, False]


def test_a_patchs_tissue_levels_are_measured(stock):
    torch.testing.assert_close(stock.levels, LEVELS, atol=0.01, rtol=0)


@pytest.mark.parametrize(
    ("look", "darkest_first"), [("t1", [0, 1, 2]), ("t2", [2, 1, 0]), ("flair", [0, 2, 1])]
)
def test_each_look_orders_the_tissues_as_its_contrast_does(stock, look, darkest_first):
    plain, rng = (
        replace(LOOKS[look], vessels_share=0, lining=(0, 0), limbic=(0, 0)),
        np.random.default_rng(0),
    )
    images, levels = tissues.in_look(*crops(stock, 1), LEVELS, plain, rng)
    fluid_grey_white = images[0, 0, 12, 28, [33, 24, 10]]
    torch.testing.assert_close(fluid_grey_white, levels.flatten(), atol=0.01, rtol=0)
    assert fluid_grey_white.argsort().tolist() == darkest_first


def test_every_warp_carries_every_label(stock):
    many = copies(stock, 6)
    images, labels = pose.sample(many, pose.random_points(many, EVERYTHING))
    for mask, level in (
        (hippocampus(labels), GREY),
        (labels[:, AMYGDALA], GREY),
        (labels[:, HORN], FLUID),
    ):
        assert (mask.sum(SPACE) > 50).all()
        assert (images[mask > 0.99] - level).abs().max() < 0.02


@pytest.mark.parametrize(
    ("share", "channel", "low", "high"),
    [("wide_ventricles_share", 3, 1.3, 4), ("resized_share", 0, 0.4, 0.8)],
)
def test_a_pull_swells_the_fluid_or_thins_the_hippocampus(stock, share, channel, low, high):
    def volume(chance):
        torch.manual_seed(0)
        pulled = {share: chance, "ventricle_push_mm": (2, 2), "thinner_by_mm": (1.5, 1.5)}
        points = pose.random_points(stock, replace(AUGMENTATIONS["t1"], **pulled))
        return pose.sample(stock, points)[1][0, channel].sum()

    assert low < volume(1) / volume(0) < high


def test_a_lesion_leaves_the_label_and_sclerosis_keeps_it(stock):
    before, old = crops(stock)
    images, labels = lesions.lesion(before, old, LEVELS, RECIPE)
    lost = (hippocampus(old) > 0.99) & (hippocampus(labels) == 0)
    assert (((images * lost).sum(SPACE) / lost.sum(SPACE) / GREY - 1).abs() > 0.18).all()
    assert (images[hippocampus(labels) > 0.999] - GREY).abs().max() < 0.01
    flair = torch.tensor([FLUID, GREY, 0.4]).view_as(LEVELS)
    images, labels = lesions.sclerosis(before, old, flair, RECIPE)
    assert torch.equal(labels, old)
    assert (images[:, 0, 12, 28, 24] > GREY).all()


def test_motion_spoils_the_picture_and_leaves_the_anatomy_in_place(stock):
    _, labels = crops(stock, 12)
    images = hippocampus(labels)
    moved = motion.moved(images, replace(RECIPE, motion_mm=(1, 1))).abs()
    assert (moved - images).abs().amax(SPACE).median() > 0.3
    for place in places_mm(images):
        old, new = (
            ((one > 0.5) * place).sum(SPACE) / (one > 0.5).sum(SPACE) for one in (images, moved)
        )
        assert (new - old).abs().mean() < 0.2
    still = motion.moved(images, replace(RECIPE, motion_mm=(0, 0))).abs()
    torch.testing.assert_close(still, images, atol=1e-4, rtol=0)


def test_thick_slices_blur_one_axis_and_noise_is_rician(stock):
    images, sharp = crops(stock, 1)[0], replace(RECIPE, blurred_share=0)
    own, thick = (torch.tensor([1.0, 1, mm]).view_as(LEVELS) for mm in (1, 5))
    torch.testing.assert_close(scanner.acquired(images, own, torch.zeros(1), sharp), images)
    blurred = scanner.acquired(images, thick, torch.zeros(1), sharp)
    assert blurred.diff(dim=4).abs().max() < 0.3 * images.diff(dim=4).abs().max()
    assert blurred.mean().item() == pytest.approx(images.mean().item(), rel=0.01)
    air = scanner.acquired(0 * images, own, torch.tensor(0.1), sharp)
    assert air.mean().item() == pytest.approx(0.1 * np.sqrt(np.pi / 2), rel=0.02)


def test_only_thick_slices_are_tilted(stock):
    images, _ = crops(stock, 2)
    voxels = torch.tensor([[1.0, 1, 5], [1.3, 2, 2]]).view(2, 3, 1, 1, 1)
    tilted, left = scanner.with_oblique_slices(images, voxels, RECIPE)
    assert tilted[0].diff(dim=3).abs().max() < 0.4 * images[0].diff(dim=3).abs().max()
    torch.testing.assert_close(tilted[1], images[1], atol=1e-4, rtol=0)
    assert left.flatten(1).amax(1).tolist() == [1, 2]


def test_a_pair_is_one_anatomy_and_drawing_leaves_the_stock_as_it_was(stock):
    kept = [part.clone() for part in stock]
    batch = draw(stock, torch.ones(1), 5, EVERYTHING, np.random.default_rng(0))
    assert (batch.crops.shape, batch.pairs) == ((5, 1, 24, 56, 48), 2)
    assert torch.equal(batch.labels[:2], batch.labels[3:])
    assert not torch.equal(batch.crops[:2], batch.crops[3:])
    assert batch.crops.isfinite().all()
    assert all(map(torch.equal, stock, kept))


def test_a_small_patch_has_nothing_beyond_its_edges(stock):
    (crop,) = centred(stock).crops[0]
    assert (crop != 0).any(dim=1).any(dim=0).tolist() == [False] * 6 + [True] * 36 + [False] * 6


@pytest.mark.parametrize(
    ("arch", "contrast"), [("compact", "any"), ("unet-3d", "t1"), ("trcaps-2x6", "t1")]
)
def test_a_whole_step_never_waits_for_its_device(stock, arch, contrast, monkeypatch):
    """`meta` tensors hold no values. Reading one raises, and so does a stray one on the CPU."""
    monkeypatch.setitem(AUGMENTATIONS, "any", EVERYTHING)
    network = build(Description(arch, structures=("hippocampus", "horn"))).to("meta")
    settings = Settings(arch, 10, 0, 1, 0.01, batch_size=4, contrast=contrast)
    task = Segmentation(network, [Patch(None, "left", True, 0)], [], settings, lambda _: stock)
    loss = loop.take_step(task, Optimiser(network, 0.01, 10), 0, 0)
    assert loss.is_meta
    assert all(parameter.grad.is_meta for parameter in network.parameters())
