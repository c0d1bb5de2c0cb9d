"""Damage is warned of on its own side, whatever the network makes of it."""

from dataclasses import replace

import numpy as np
import pytest

from hipposeg.core.geometry import Volume, transform
from hipposeg.pipeline import quality
from hipposeg.pipeline.checks import damage
from hipposeg.pipeline.intensity import prepare
from hipposeg.pipeline.registration.flatten import flattened
from hipposeg.pipeline.template import SIDES

GREY = 85
HEAD_MM, BODY_MM = (-25, -13, -20), (-29, -27, -10)  # of the left hippocampus


@pytest.fixture(scope="module")
def distance(head):
    places = transform(head.grid, np.moveaxis(np.indices(head.data.shape), 0, 3))
    return lambda centre: np.linalg.norm(places - centre, axis=3)


def reasons(data, head, intact):
    """Each side's findings, had the network drawn the masks of the sound scan."""
    scan = Volume(data.astype(np.float32), head.grid)
    fit = replace(intact.registration, image=flattened(prepare(scan, None).reduced(2)))
    return [
        " ".join(f.reason for f in quality.of_hippocampus(side, intact.sides[side], scan, fit))
        for side in SIDES
    ]


@pytest.mark.parametrize("brightness", [0.3, 0.75, 1, 1.3, 2])
@pytest.mark.parametrize(("centre", "radius"), [(HEAD_MM, 9), (BODY_MM, 8.5)])
def test_a_ball_of_any_brightness_is_found(head, intact, distance, brightness, centre, radius):
    ball = GREY * np.random.default_rng(0).normal(brightness, 0.02, head.data.shape)
    left, right = reasons(np.where(distance(centre) < radius, ball, head.data), head, intact)
    assert "A uniform region lies where the left hippocampus should be" in left
    assert right == ""


@pytest.mark.parametrize(
    ("value", "cause"), [(np.nan, "missing"), (0, "missing"), (GREY, "has one value")]
)
def test_a_small_hole_in_the_data_is_named(head, intact, distance, value, cause):
    left, right = reasons(np.where(distance(BODY_MM) < 5, value, head.data), head, intact)
    assert cause in left
    assert right == ""


@pytest.mark.parametrize(("axis", "sides"), [(0, 1), (1, 2), (2, 2)])
def test_one_blank_slice_is_missing_data(head, intact, axis, sides):
    data = head.data.copy()
    np.moveaxis(data, axis, 0)[int(np.median(np.nonzero(head.mask == 17)[axis]))] = 0
    assert sum("Data are missing" in found for found in reasons(data, head, intact)) == sides


@pytest.mark.parametrize("value", [0.3 * GREY, 2 * GREY, np.nan])
@pytest.mark.parametrize("centre", [HEAD_MM, (29, -27, -10)])
def test_each_finding_of_damage_points_at_it(head, intact, distance, value, centre):
    ball = value * np.random.default_rng(0).normal(1, 0.02, head.data.shape)
    scan = Volume(np.where(distance(centre) < 8, ball, head.data).astype(np.float32), head.grid)
    fit = replace(intact.registration, image=flattened(prepare(scan, None).reduced(2)))
    side = SIDES[centre[0] > 0]
    found = list(quality.of_hippocampus(side, intact.sides[side], scan, fit))
    assert len(found) >= 2
    for finding in found:
        assert np.linalg.norm(np.subtract(finding.place_mm, centre)) < 8, finding.reason


def test_a_stray_nan_is_not(head, intact, distance):
    data = head.data.copy()
    data.flat[distance(BODY_MM).argmin()] = np.nan
    assert reasons(data, head, intact) == ["", ""]


def test_a_bite_counts_and_even_thinning_does_not(head, intact):
    places = transform(head.grid, np.argwhere(head.mask == 17))
    bitten = places[np.linalg.norm(places - BODY_MM, axis=1) > 6]
    assert len(bitten) > 0.75 * len(places)
    (finding,) = damage.of_shape("left", bitten, intact.registration)
    assert (finding.status, finding.side) == ("warn", "left")
    thinned = (head.mask == 17) & np.roll(head.mask == 17, 2, axis=0)
    assert thinned.sum() < 0.75 * len(places)
    places = transform(head.grid, np.argwhere(thinned))
    assert list(damage.of_shape("left", places, intact.registration)) == []


@pytest.mark.parametrize("contrast", ["t2", "flair"])
@pytest.mark.parametrize(("brightness", "statuses"), [(1.25, []), (1.7, ["warn"])])
def test_a_bright_hippocampus_keeps_its_mask(head, intact, contrast, brightness, statuses):
    image = intact.registration.image
    data = np.where(head.mask == 17, brightness * image.data, image.data)
    fit = replace(intact.registration, image=replace(image, data=data), contrast=contrast)
    places = transform(head.grid, np.argwhere(head.mask == 17))
    assert [finding.status for finding in damage.of_brightness("left", places, fit)] == statuses
