"""Fit the template to a head: search every position, refine the whole brain, then each side.

The search is exhaustive, so a long neck, padding or a noisy background cannot mislead a first
guess. Every step after it is a damped least-squares fit of the intensities.
"""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import fft, ndimage

from hipposeg.core.geometry import (
    Array,
    Volume,
    affine,
    centred_grid,
    corners,
    rotation,
    transform,
    translation,
    turn_of,
)
from hipposeg.pipeline import template
from hipposeg.pipeline.intensity import ScaledScan
from hipposeg.pipeline.template import SIDES, Points

BRIGHTEST = 1.5  # times the tissue nearby: above white matter, below fat
FIELD_MM = 12
SEARCH_MM = 8
SEARCH_SHAPE = (23, 25, 23)
SCALE_LIMITS = (0.62, 1.3)  # of the template, which is larger than most heads
SURE_FIT = 0.45  # a first search whose worse side fits this well needs no wider one
SURE_WHOLE_FIT = 0.25  # lower, as an affine cannot follow the cortex's folds
Pose = tuple[float, float, float, float]  # pitch, roll, yaw in degrees, and scale
USUAL_POSES: list[Pose] = [(pitch, 0, 0, 0.91) for pitch in (-32, -16, 0, 16, 32)]
UNUSUAL_POSES: list[Pose] = [
    *itertools.product((-50, -25, 0, 25, 50), (-28, 0, 28), (-28, 0, 28), (0.9,)),
    *itertools.product((-20, 0, 20), (0,), (0,), (0.7, 0.8, 1.02)),
]


@dataclass(frozen=True)
class Fit:
    """One affine fit. `r2` is the share of variance explained, and `seen` the share in view."""

    template_to_world: Array
    r2: float
    seen: float

    @property
    def scales(self) -> Array:
        return np.linalg.svd(self.template_to_world[:3, :3], compute_uv=False)


@dataclass(frozen=True)
class Registration:
    """The fits of the whole brain and of each side, and the flattened 2 mm image that they used."""

    whole: Fit
    sides: dict[str, Fit]
    image: Volume

    @property
    def worst_r2(self) -> float:
        return min(fit.r2 for fit in self.sides.values())

    def level(self, side: str, tissue: tuple[float, float]) -> float:
        """The image's median where the template has this tissue round one side."""
        points = template.around(side)
        places = points.places_mm[(tissue[0] < points.values) & (points.values < tissue[1])]
        values = sample(self.image, self.sides[side].template_to_world, places)
        return max(float(np.nanmedian(values)), 1e-6) if np.isfinite(values).any() else 1e-6

    @property
    def tissue_contrast(self) -> float:
        """White matter over grey, less 1, round the worse side."""
        white, grey = template.WHITE_MATTER, template.GREY_MATTER
        return min(self.level(side, white) / self.level(side, grey) for side in self.sides) - 1

    @property
    def is_at_scale_limit(self) -> bool:
        """Whether the whole fit wanted a size that no head has."""
        low, high = SCALE_LIMITS
        return not low + 0.005 < self.whole.scales.min() <= self.whole.scales.max() < high - 0.005

    @property
    def tilt_degrees(self) -> float:
        """How far the head is turned from upright."""
        cosine = (np.trace(turn_of(self.whole.template_to_world)) - 1) / 2
        return float(np.degrees(np.arccos(np.clip(cosine, -1, 1))))

    @property
    def drift_mm(self) -> float:
        """How far a local fit moved its hippocampus from where the whole fit put it, at most."""
        moves = (
            transform(
                fit.template_to_world - self.whole.template_to_world, template.HIPPOCAMPUS_MM[side]
            )
            for side, fit in self.sides.items()
        )
        return max(float(np.linalg.norm(move)) for move in moves)

    @property
    def head_size_mm3(self) -> float:
        """The template's brain volume, scaled as the fit scales it."""
        return float(
            template.brain_mask().sum() * template.SPACING_MM**3 * self.whole.scales.prod()
        )


def register(scaled: ScaledScan, thorough: bool = True) -> Registration:
    """The best fit found; `quality` judges it. If `thorough`, a poor one widens the search."""
    image = scaled.reduced(template.SPACING_MM)
    image = Volume(np.minimum(image.data / _bias_field(image), BRIGHTEST), image.voxel_to_world)
    medium = _smoothed(image, template.BLUR_MM)

    def attempt(poses: list[Pose], starts: int) -> Registration:
        guesses = _search(medium, poses)[:starts]
        rough = [_refine(medium, template.interior(), guess, 15, 0.05) for guess in guesses]
        best = max(rough, key=lambda fit: fit.r2 * min(1, 2 * fit.seen))
        whole = _refine(image, template.whole(), best.template_to_world, 15)
        sides = {
            side: _refine(image, template.around(side), whole.template_to_world, 15, stiffness=0.3)
            for side in SIDES
        }
        return Registration(whole, sides, image)

    first = attempt(USUAL_POSES, 3)
    if (first.worst_r2 >= SURE_FIT and first.whole.r2 >= SURE_WHOLE_FIT) or not thorough:
        return first
    return max(first, attempt(UNUSUAL_POSES, 10), key=lambda r: r.worst_r2 + r.whole.r2)


def sample(image: Volume, template_to_world: Array, places_mm: Array) -> Array:
    """The image at template places (N, 3); NaN outside its field of view."""
    voxels = transform(np.linalg.inv(image.voxel_to_world) @ template_to_world, places_mm)
    return np.asarray(ndimage.map_coordinates(image.data, voxels.T, order=1, cval=np.nan))


def _smoothed(image: Volume, sigma_mm: float) -> Volume:
    """Blurred, and thinned out as far as the blur allows."""
    data, steps = image.data, np.maximum(np.rint(1.3 * sigma_mm / image.spacing_mm), 1).astype(int)
    for axis, (mm, step) in enumerate(zip(image.spacing_mm, steps, strict=True)):
        data = ndimage.gaussian_filter1d(data, sigma_mm / mm, axis, truncate=2.5)
        data = data[(slice(None),) * axis + (slice(None, None, step),)]
    return Volume(np.ascontiguousarray(data), image.voxel_to_world @ affine(np.diag(steps)))


def _bias_field(image: Volume) -> Array:
    """The mean of the tissue nearby, weighting bright voxels so that air counts little."""
    steps = np.maximum(np.rint(6 / image.spacing_mm), 1).astype(int)
    small = image.data[:: steps[0], :: steps[1], :: steps[2]]
    sigma = FIELD_MM / (image.spacing_mm * steps)
    weight = np.sqrt(small)
    field = ndimage.gaussian_filter(small * weight, sigma)
    field = np.maximum(
        field / (ndimage.gaussian_filter(weight, sigma) + 1e-6), 0.1 * field.max() + 1e-6
    )
    for size, step in zip(image.data.shape, steps, strict=True):
        knots = np.arange(len(field))
        spread = np.maximum(
            1 - abs(np.minimum(np.arange(size) / step, knots[-1])[:, None] - knots), 0
        )
        field = np.tensordot(field, spread.astype(np.float32), (0, 1))  # moves that axis last
    return np.asarray(field)


@cache
def _posed(pose: Pose) -> tuple[Array, Array, Array]:
    """The template in a pose: its transform, its mask, and its centred, unit-length intensities."""
    template_to_posed = rotation(*pose[:3]) @ affine(np.eye(3) * pose[3])
    template_to_posed = template_to_posed @ translation(-template.CENTRE_MM)
    grid = np.linalg.inv(template_to_posed) @ centred_grid(SEARCH_SHAPE, SEARCH_MM)
    values, inside = (
        Volume(data, template.brain().voxel_to_world).on_grid(grid, SEARCH_SHAPE)
        for data in (template.blurred(), template.brain_mask().astype(np.float32))
    )
    mask = inside > 0.5
    pattern = (values - values[mask].mean()) * mask
    return template_to_posed, mask.astype(np.float32), pattern / np.linalg.norm(pattern)


def _search(image: Volume, poses: Iterable[Pose]) -> list[Array]:
    """For each pose, the shift of best correlation (by FFT, over all shifts); best pose first."""
    edge = corners(image.voxel_to_world, image.data.shape)
    inner = np.ceil(np.ptp(edge, axis=0) / SEARCH_MM).astype(int)
    # The brain may hang out of the field of view, but must not wrap round to the far side.
    shape = tuple(fft.next_fast_len(max(int(n) + 8, 26), real=True) for n in inner)
    grid = translation(edge.mean(axis=0)) @ centred_grid(shape, SEARCH_MM)
    values = image.on_grid(grid, shape, outside=np.nan)
    in_view = np.isfinite(values).astype(np.float32)
    values = np.nan_to_num(values)
    view, scan, scan_squared = (fft.rfftn(part) for part in (in_view, values, values**2))
    found = []
    for pose in poses:
        template_to_posed, mask, pattern = _posed(pose)
        window, model, model_squared = (
            fft.rfftn(p, shape).conj() for p in (mask, pattern, pattern**2)
        )
        # Each sum runs over the part of the brain that is in view at that shift (Padfield 2012).
        n, sx, sxx, sy, syy, sxy = (
            fft.irfftn(one * other, shape)
            for one, other in (
                *((view, window), (scan, window), (scan_squared, window)),
                *((view, model), (view, model_squared), (scan, model)),
            )
        )
        n = np.maximum(n, 1)
        spread = (sxx - sx**2 / n) * (syy - sy**2 / n)
        match = (sxy - sx * sy / n) / np.sqrt(np.maximum(spread, 0.02 * spread.max() + 1e-6))
        match *= np.sqrt(n)  # a small overlap correlates well by chance
        centre = (
            np.add(np.unravel_index(match.argmax(), shape), np.array(SEARCH_SHAPE) // 2)
        ) % shape
        found.append((match.max(), translation(transform(grid, centre)) @ template_to_posed))
    return [guess for _, guess in sorted(found, key=lambda pair: -pair[0])]


def _refine(
    image: Volume, points: Points, start: Array, rounds: int, stiffness: float = 0.0
) -> Fit:
    """Inverse-compositional Gauss-Newton. `stiffness` pulls the linear part back to `start`'s."""
    columns = np.concatenate([points.appearance, points.motion])
    gram = columns @ columns.T
    to_centre = translation(points.centre_mm)
    n = len(points.appearance)
    pull = stiffness * np.diag(gram)[n:] * np.tile([1, 1, 1, 0], 3)
    current, moved_mm = start, np.inf
    for remaining in range(rounds, -1, -1):
        values = sample(image, current, points.places_mm).astype(float)
        unseen = np.isnan(values)
        if unseen.mean() > 0.8 or np.ptp(values[~unseen]) < 1e-3:
            return Fit(current, 0.0, 1 - unseen.mean())
        values[unseen] = 0
        normal = gram - columns[:, unseen] @ columns[:, unseen].T
        target = columns @ values
        look = np.linalg.lstsq(normal[:n, :n], target[:n])[0]
        if not remaining or moved_mm < 0.03 or look[0] <= 0:
            break
        drift = (np.linalg.inv(start @ to_centre) @ current @ to_centre - np.eye(4))[:3].ravel()
        normal[n:, n:] += np.diag(pull + 1e-3 * np.diag(gram)[n:])
        target[n:] += pull * drift * look[0]
        change = np.linalg.lstsq(normal, target)[0][n:].reshape(3, 4) / look[0]
        moved_mm = float(np.linalg.norm(change * [40, 40, 40, 1]))
        step = np.eye(4)
        step[:3] += change * min(1.0, 6 / max(moved_mm, 1e-9))
        current = _within_limits(current @ to_centre @ np.linalg.inv(step)) @ np.linalg.inv(
            to_centre
        )
    # r² is that of the template once the gain is allowed for: a slope alone explains nothing.
    seen = ~unseen
    slope = look[1:4] @ points.appearance[1:4, seen]
    r = np.corrcoef(values[seen] - slope, points.values[seen])[0, 1]
    return Fit(current, float(max(r, 0) ** 2), float(seen.mean()))


def _within_limits(matrix: Array) -> Array:
    u, scales, vt = np.linalg.svd(matrix[:3, :3])
    return affine(u * np.clip(scales, *SCALE_LIMITS) @ vt, matrix[:3, 3])
