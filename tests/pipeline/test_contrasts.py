"""Every contrast is placed and named, and a tumour costs only its own side."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from helpers import REAL, needs_real_scans, save
from hipposeg import HipposegError
from hipposeg.core.geometry import Volume, rotation, transform
from hipposeg.models.backends import shared_model
from hipposeg.pipeline import quality, template
from hipposeg.pipeline import run as pipeline
from hipposeg.pipeline.intensity import prepare
from hipposeg.pipeline.options import Options
from hipposeg.pipeline.registration import register
from hipposeg.pipeline.template import HIPPOCAMPUS_MM, SIDES

T1_LEVELS = [30, 85, 112]  # fluid, grey and white in `head`
LEVELS = {"t1": T1_LEVELS, "t2": [220, 100, 70], "flair": [20, 110, 85]}


@pytest.fixture(scope="module")
def weighted(head, intact):
    """Makes the head with new levels in its brain, and with its own skull and scalp or none."""
    grid = intact.registration.whole.template_to_world @ template.brain().voxel_to_world
    brain = Volume(ndimage.binary_dilation(template.brain_mask()).astype(np.float32), grid)
    inside = brain.on_grid(head.grid, head.data.shape)

    def make(contrast, stripped=False):
        data = inside * np.interp(head.data, T1_LEVELS, LEVELS[contrast])
        data += inside * np.random.default_rng(0).normal(0, 3, data.shape)
        return (data if stripped else data + (1 - inside) * head.data).astype(np.float32)

    return make


def registered(data, grid, expected):
    scaled = prepare(Volume(data, grid), None)
    return scaled, register(scaled, expected)


def error_mm(found, intact, side, moved=None):
    usual = transform(intact.registration.sides[side].template_to_world, HIPPOCAMPUS_MM[side])
    place = transform(found.sides[side].template_to_world, HIPPOCAMPUS_MM[side])
    return np.linalg.norm(place - (usual if moved is None else transform(moved, usual)))


@pytest.mark.parametrize("contrast", ["t2", "flair"])
@pytest.mark.parametrize("kind", ["head", "stripped", "thick slices"])
def test_auto_places_and_names_a_contrast(head, intact, weighted, contrast, kind):
    data, grid, moved = weighted(contrast, kind == "stripped"), head.grid, rotation(18, -8, 12)
    if kind == "thick slices":
        data = data.reshape(90, 108, 30, 3).mean(axis=3)
        grid = grid @ [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 3, 1], [0, 0, 0, 1]]
    scaled, found = registered(data, moved @ grid, "auto")
    assert found.contrast == contrast
    assert max(error_mm(found, intact, side, moved) for side in SIDES) < 2
    assert found.size == pytest.approx(intact.registration.size, rel=0.05)
    assert list(quality.of_registration(scaled, found, "auto")) == []


@pytest.mark.parametrize(
    ("contrast", "asked"), [("t2", "t1"), ("flair", "t1"), ("t1", "flair"), ("flair", "t2")]
)
def test_another_contrast_is_refused_with_the_flag_that_takes_it(head, weighted, contrast, asked):
    scaled, found = registered(weighted(contrast), head.grid, asked)
    (finding,) = quality.of_registration(scaled, found, asked)
    assert (finding.status, finding.side) == ("failed", None)
    assert f"--contrast {contrast}," in finding.reason


def test_a_back_to_front_flair_is_no_brain(head, weighted):
    scaled = prepare(Volume(weighted("flair", stripped=True), rotation(yaw=180) @ head.grid), None)
    assert register(scaled, "flair", thorough=False).contrast is None


def test_a_model_for_t1_alone_refuses_t2(head, weighted, tmp_path):
    path = save(tmp_path / "t2.nii", weighted("t2", stripped=True), head.grid)
    with pytest.raises(HipposegError, match="decathlon was not trained for T2"):
        pipeline.read(path, Options("decathlon", contrast="t2"))
    options = Options("decathlon", contrast="auto")
    result = pipeline.run(pipeline.read(path, options), pytest.fail)
    assert (result.status, result.contrast, result.kept_sides) == ("failed", "t2", ())
    assert "decathlon was not trained for T2" in result.reasons[0]


def test_an_mp2rage_background_changes_nothing(head, tmp_path):
    """A UNI image runs from -0.5 to 0.5, and noise fills that range where there is no signal."""
    signal = np.clip(head.data / 25 - 0.3, 0, 1)
    noise = np.random.default_rng(0).uniform(0, 140, head.data.shape)
    uni = np.minimum(signal * head.data + (1 - signal) * noise, 140) / 140 - 0.5
    path, options = save(tmp_path / "uni.nii", uni.astype(np.float32), head.grid), Options()
    result = pipeline.run(pipeline.read(path, options), shared_model)
    assert (result.status, result.contrast) == ("ok", "t1")
    assert head.agreement(result.mask()) > 0.93


@pytest.mark.parametrize("level", [45, 200])
def test_a_large_tumour_costs_only_its_own_side(head, intact, tmp_path, level):
    places = transform(head.grid, np.moveaxis(np.indices(head.data.shape), 0, 3))
    tumour = np.linalg.norm(places - (36, -20, -10), axis=3) < 31
    texture = ndimage.gaussian_filter(np.random.default_rng(0).normal(0, 3, tumour.shape), 2)
    path = save(tmp_path / "s.nii", np.where(tumour, level * (1 + texture), head.data), head.grid)
    options = Options(partial=True)
    result = pipeline.run(pipeline.read(path, options), shared_model)
    assert (result.status, result.contrast) == ("failed", "t1")
    assert [result.side_status(side) for side in SIDES] == ["ok", "failed"]
    assert error_mm(result.registration, intact, "left") < 1.5
    assert result.volume_mm3("left") == pytest.approx(intact.volume_mm3("left"), rel=0.05)
    assert set(np.unique(result.mask().dataobj)) == {0, 17}
    assert not np.asarray(result.probabilities().dataobj)[45:].any()
    assert replace(result, options=Options(force=True)).kept_sides == SIDES
    with pytest.raises(HipposegError, match="--partial keeps the left side"):
        pipeline.require_mask(replace(result, options=Options()), path)


@needs_real_scans
@pytest.mark.parametrize(
    ("name", "contrast"),
    [
        ("not_t1/t2_ds011_sub01", "t2"),
        ("not_t1/flair_stripped", "flair"),
        ("contrasts/aligned_ms19/flair", "flair"),
        ("contrasts/aligned_ms07/t1ce", "t1"),
    ],
)
def test_real_contrasts_are_named(name, contrast):
    scaled = pipeline.read(REAL / f"{name}.nii.gz", Options()).scaled
    found = register(scaled, "auto")
    assert (found.contrast, found.worst_r2 > 0.4) == (contrast, True)
