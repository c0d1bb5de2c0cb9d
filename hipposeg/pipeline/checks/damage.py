"""Checks for damage in one hippocampus, whether the network drew it into the mask or left it out.

A lesion changes the volume either way, so they look along the usual course as well as in the mask.
"""

from collections.abc import Iterator

import numpy as np

from hipposeg.core.geometry import Array, Volume, transform, voxels_of
from hipposeg.core.verdict import Cause, Finding, place_of
from hipposeg.pipeline import template
from hipposeg.pipeline.checks import atrophy, course
from hipposeg.pipeline.checks.place import thick_of
from hipposeg.pipeline.registration import Registration, sample

# Shares of the mask. Partial volume alone darkens a tenth of it, and more of a thin one.
MOST_DARK, UNUSABLY_DARK, MOST_BRIGHT = 0.15, 0.6, 0.15
# A voxel is dark or bright past these multiples of the grey matter nearby.
DARK = 0.7
BRIGHT = {"t1": 1.3, "t2": 1.4, "flair": 1.4}  # sclerosis is less bright than this
# Each cross-section must reach MIN_WIDTH of the usual one there, allowing for the mask's own size,
# and MIN_OF_TREND of a straight line through them all, which is fitted so that a bite has no pull.
MIN_WIDTH, MIN_OF_TREND = 0.42, 0.63
BLANK_MM2, FILLED_MM3 = 15.0, 40.0  # this much missing data, or of one value, is let pass


def of_missing_data(
    side: str, mask_mm: Array, scan: Volume, registration: Registration
) -> Iterator[Finding]:
    """Find NaN, zeros, a blank slice or a filled-in block. `mask_mm` is the mask's voxels."""
    to_world = course.left_to_world(side, registration.sides[side].template_to_world)
    along = transform(to_world, course.CENTRES_MM)
    near = scan.part(scan.box_around(np.concatenate([mask_mm, along - 8, along + 8])))
    in_mask = np.zeros(near.data.shape, bool)
    in_mask[*np.rint(transform(np.linalg.inv(near.voxel_to_world), mask_mm)).astype(int).T] = True

    def within(chosen: Array, radii: float) -> Array:
        """The chosen voxels (N, 3) that are in the mask, or within so many radii of the course."""
        places = transform(near.voxel_to_world, voxels_of(chosen))
        is_on_course = course.distance(transform(np.linalg.inv(to_world), places)) < radii
        return np.asarray(places[in_mask[chosen] | is_on_course])

    x, y, z = (
        (near.data == np.roll(near.data, 1, axis)) & (near.data == np.roll(near.data, -1, axis))
        for axis in range(3)
    )
    is_empty = near.data <= 0
    # Skull stripping leaves zeros or NaN close by, so those count only in the core of the course.
    blank = ~np.isfinite(near.data) | (is_empty & (x & y | y & z | x & z))
    if len(found := within(blank, course.CORE)) * scan.voxel_mm3 ** (2 / 3) > BLANK_MM2:
        fault = f"Data are missing inside the {side} hippocampus (NaN, zeros or a blank slice)"
    elif len(found := within(x & y & z & ~is_empty, 0.9)) * scan.voxel_mm3 > FILLED_MM3:
        fault = f"A block in the {side} hippocampus has one value (filled in or saturated)"
    else:
        return
    reason = f"{fault}, so its volume is unreliable. Look at the overlay."
    yield Finding("warn", reason, side, Cause.CUT_OFF, place_mm=thick_of(found))


def of_brightness(
    side: str, mask_mm: Array, registration: Registration, volume_mm3: float = atrophy.USUAL_MM3
) -> Iterator[Finding]:
    """Compare the mask with the person's grey matter, since a network can fill a cavity.

    `mask_mm` is the mask's voxels (N, 3), and `volume_mm3` their volume.
    """
    contrast = registration.contrast or "t1"
    values = sample(registration.image, np.eye(4), mask_mm)
    values /= registration.level(side, template.GREY_MATTER)
    dark, bright = float((values < DARK).mean()), float((values > BRIGHT[contrast]).mean())
    allowance = atrophy.thinness(volume_mm3)
    if dark > MOST_DARK * allowance:
        like = "much darker than grey matter" if contrast == "t2" else "as dark as fluid"
        yield Finding(
            "failed" if dark > UNUSABLY_DARK else "warn",
            f"{dark:.0%} of the {side} mask is {like}, so its volume is too high. "
            "Look for a resection, a lesion or extreme atrophy.",
            side,
            Cause.LESION,
            place_mm=thick_of(mask_mm[values < DARK]),
        )
    if bright > MOST_BRIGHT * allowance:
        yield Finding(
            "warn",
            f"{bright:.0%} of the {side} mask is much brighter than grey matter. Look at the "
            "overlay for a lesion, a cavity or sclerosis.",
            side,
            Cause.LESION,
            place_mm=thick_of(mask_mm[values > BRIGHT[contrast]]),
        )


def of_shape(side: str, mask_mm: Array, registration: Registration) -> Iterator[Finding]:
    """Find a bite or a gap. Atrophy thins the whole length, or one end more, and is allowed."""
    found = widths(side, mask_mm, registration)
    first, second = np.triu_indices(len(found), 1)
    trend = np.arange(len(found)) * np.median((found[second] - found[first]) / (second - first))
    trend += np.median(found - trend)
    shares = found / np.maximum(MIN_WIDTH, MIN_OF_TREND * trend)
    if shares.min() < 1:
        to_world = course.left_to_world(side, registration.sides[side].template_to_world)
        yield Finding(
            "warn",
            f"Part of the {side} hippocampus is missing from its mask, or is far thinner than the "
            "rest. Look at the overlay for a lesion or a resection.",
            side,
            Cause.LESION,
            place_mm=place_of(transform(to_world, course.CENTRES_MM[shares.argmin()])),
        )


def widths(side: str, mask_mm: Array, registration: Registration) -> Array:
    """The mask's cross-sections along the course, over the usual ones; their median is 1."""
    to_world = course.left_to_world(side, registration.sides[side].template_to_world)
    along = transform(np.linalg.inv(to_world), mask_mm) @ course.DIRECTIONS.T
    along -= (course.CENTRES_MM * course.DIRECTIONS).sum(axis=1)
    found = np.clip(1.5 - np.abs(along) / 2.5, 0, 1).sum(axis=0) / course.AREAS_MM2
    return np.asarray(found[:-2] / max(np.median(found), 1e-6))  # the tip varies too much
