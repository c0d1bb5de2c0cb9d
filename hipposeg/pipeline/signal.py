"""Measure a hippocampus's brightness on T2 or FLAIR: sclerosis is bright as well as small."""

import numpy as np

from hipposeg.core.geometry import Array, Volume, transform
from hipposeg.pipeline import template, tissues
from hipposeg.pipeline.checks import course
from hipposeg.pipeline.intensity import ScaledScan
from hipposeg.pipeline.registration import Registration, sample

CONTRASTS = ("t2", "flair")
RIM_MM = 1.0  # of the mask: it shares its voxels with fluid and white matter
TOLERANCE = 0.3  # a voxel this far from its tissue's level, in natural logs, is another tissue
CLEARANCE = 1.6  # in radii of the usual course: the reference lies further out
MIN_POINTS = 20
ROUNDS = 6


def measure_signal(
    scaled: ScaledScan, registration: Registration, side: str, mask_mm: Array
) -> float | None:
    """A mask's brightness, clear of fluid, over that of the grey matter round it.

    `mask_mm` has the centres (N, 3) of one side's voxels in the world, whoever drew them. The
    result is None for a T1, and where too little of the mask or of its surroundings is in view.
    """
    if registration.contrast not in CONTRASTS or len(mask_mm) < MIN_POINTS:
        return None
    to_world, points = registration.sides[side].template_to_world, tissues.around(side)
    reach = np.vstack([transform(to_world, points.places_mm), mask_mm])
    near = scaled.part(scaled.stored.box_around(reach))
    near = Volume(np.ascontiguousarray(near.data), near.voxel_to_world)
    inner_mm = _inner(mask_mm, near)
    own = _logs(near, np.eye(4), inner_mm)
    around = _logs(near, to_world, points.places_mm)
    _, grey, white, _ = points.shares
    on_left = points.places_mm * [1 if side == "left" else -1, 1, 1]
    is_tissue = np.isfinite(around) & (np.maximum(grey, white) > 0.7)
    is_tissue &= course.distance(on_left) > CLEARANCE
    if min(np.isfinite(own).sum(), (is_tissue & (grey > white)).sum()) < MIN_POINTS:
        return None
    # Grey and white matter together show the bias field, which is then read off inside the mask.
    terms = _field_terms(points.places_mm[is_tissue], side, (white > grey)[is_tissue])
    field = _robust_fit(terms, around[is_tissue])
    places = transform(np.linalg.inv(to_world), inner_mm)
    excess = (own - _field_terms(places, side, np.zeros(len(own))) @ field)[np.isfinite(own)]
    is_hippocampus = np.abs(excess - np.median(excess)) < TOLERANCE
    return float(np.exp(excess[is_hippocampus].mean()))


def _inner(mask_mm: Array, grid: Volume) -> Array:
    """The mask's voxels without its rim, or all of them if it is little else."""
    inside = np.zeros(grid.data.shape, np.float32)
    voxels = np.rint(transform(np.linalg.inv(grid.voxel_to_world), mask_mm)).astype(int)
    inside[*np.clip(voxels, 0, np.subtract(inside.shape, 1)).T] = 1
    steps = np.vstack([np.eye(3), -np.eye(3)]) * RIM_MM
    mask = Volume(inside, grid.voxel_to_world)
    is_inner = np.min([sample(mask, np.eye(4), mask_mm + step) for step in steps], axis=0) > 0.8
    return mask_mm[is_inner] if is_inner.sum() > 0.1 * len(mask_mm) else mask_mm


def _logs(image: Volume, to_world: Array, places_mm: Array) -> Array:
    """The logs of the image's values; NaN where it is blank or out of view."""
    values = sample(image, to_world, places_mm)
    return np.asarray(np.log(np.where(values > 0, values, np.nan)))


def _field_terms(places_mm: Array, side: str, is_white: Array) -> Array:
    """Columns (N, 11): a quadratic in the template's places, and white matter's own step."""
    x, y, z = ((places_mm - template.HIPPOCAMPUS_MM[side]) / template.NEIGHBOURHOOD_MM).T
    return np.column_stack([x**0, x, y, z, x * x, y * y, z * z, x * y, x * z, y * z, is_white])


def _robust_fit(terms: Array, values: Array) -> Array:
    """Least squares with Tukey's weights, so that fluid, vessels and lesions count for nothing."""
    misses, found = values - np.median(values), np.zeros(terms.shape[1])
    for widening in np.linspace(3, 1, ROUNDS):
        weights = np.maximum(1 - (misses / (widening * TOLERANCE)) ** 2, 0)
        found = np.linalg.lstsq(terms * weights[:, None], values * weights)[0]
        misses = values - terms @ found
    return np.asarray(found)
