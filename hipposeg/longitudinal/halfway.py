"""Bring two scans of one head into their half-way space.

The half-way space is in millimetres, with the template's origin and axes and the mean of the two
scans' sizes. Each step moves both scans by half, in opposite directions, so neither is favoured.
The fit is affine, so it also takes out the scanner's drift in scale. It compares the scans in small
blocks by their squared correlation, which ignores shading and works across contrasts.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import linalg, ndimage

from hipposeg.core.geometry import Array, Volume, affine, corners, transform, turn_of
from hipposeg.pipeline import template
from hipposeg.pipeline.intensity import ScaledScan
from hipposeg.pipeline.registration import sample

BLUR_MM = 1.5
BLOCK_POINTS, POINT_MM = 7, 2.0  # a block is 7 × 7 × 7 points, 2 mm apart
BRAIN_MM = (-np.inf, -4.0)  # distances from the template brain's surface, negative inside
SKULL_MM = (4.0, 13.0)  # both tables of the bone, and as little skin as may be
SCALP_MM = (8.0, 18.0)
HEAD_MARGIN_MM = 24
TEMPORAL_MM = 28.0  # blocks this near a hippocampus have no say in the scale
BLANK = 0.02  # on the scaled scan, whose brightest tissue is about 1
BLOCK_PRECISION_MM = 0.1  # no block is trusted more than this, however sharp it is
MIN_BLOCKS = 30
MIN_SCALP_CONTRAST = 0.12  # on the scaled scan; a head has about 0.3, and ghosts under 0.1


@dataclass(frozen=True)
class Halfway:
    """The fit of a pair.

    `to_world` holds two 4 × 4 transforms, from the half-way space to each scan's world.
    `template_fits` holds two more, from the template to each world, which align the brains.
    `scale_from` is "skull", or "brain" if a scan shows no skull.
    """

    to_world: tuple[Array, Array]
    template_fits: tuple[Array, Array]
    scale_from: str

    @property
    def drift_percent(self) -> float:
        """How much larger, in volume, the second scan shows the same head."""
        first, second = (np.linalg.det(matrix) for matrix in self.to_world)
        return float(100 * (second / first - 1))


@dataclass(frozen=True)
class _Blocks:
    """N cubes of points (N, 7, 7, 7, 3) in the template, and which points count (N, 7, 7, 7)."""

    places_mm: Array
    wanted: Array


def blurred_head(scaled: ScaledScan, template_to_world: Array) -> Volume:
    """The part of a scan that `find_halfway` needs, blurred so that it can be sampled sparsely."""
    brain = template.brain()
    edge = corners(template_to_world @ brain.voxel_to_world, brain.data.shape)
    margin = int(HEAD_MARGIN_MM / scaled.stored.spacing_mm.min())
    head = scaled.part(scaled.stored.box_around(edge, margin))
    data, steps = head.data, np.maximum(BLUR_MM // head.spacing_mm, 1).astype(int)
    for axis, (mm, step) in enumerate(zip(head.spacing_mm, steps, strict=True)):
        data = ndimage.gaussian_filter1d(data, BLUR_MM / mm, axis, truncate=3)
        data = data[(slice(None),) * axis + (slice(None, None, step),)]
    return Volume(np.ascontiguousarray(data), head.voxel_to_world @ affine(np.diag(steps)))


def find_halfway(heads: tuple[Volume, Volume], template_fits: tuple[Array, Array]) -> Halfway:
    """Fit two `blurred_head`s, starting from each one's transform from the template to its world.

    Atrophy shrinks the brain and leaves the skull, so the skull gives the scale if both show it.
    """
    brain = _blocks(BRAIN_MM)
    far = np.all(
        [
            np.linalg.norm(brain.places_mm.mean(axis=(1, 2, 3)) - centre, axis=1) > TEMPORAL_MM
            for centre in template.HIPPOCAMPUS_MM.values()
        ],
        axis=0,
    )
    blocks = _Blocks(brain.places_mm[far], brain.wanted[far])
    fits = _refine(heads, template_fits, blocks, avoid_blank=True) or template_fits
    on_skull = None
    if all(_shows_skull(head, fit) for head, fit in zip(heads, fits, strict=True)):
        on_skull = _refine(heads, fits, _blocks(SKULL_MM), avoid_blank=False)
    first, second = on_skull or fits
    stretch = sum(turn_of(fit).T @ fit[:3, :3] for fit in (first, second)) / 2
    to_template = np.linalg.inv(affine(stretch))
    scale_from = "skull" if on_skull else "brain"
    return Halfway((first @ to_template, second @ to_template), fits, scale_from)


@cache
def _distance() -> Volume:
    """Millimetres outside the template brain's surface. Inside, it is negative and stops at -4."""
    pad = HEAD_MARGIN_MM // template.SPACING_MM
    inside = np.pad(template.brain_mask(), pad)
    voxels = ndimage.distance_transform_edt(~inside) - inside - ndimage.minimum_filter(inside, 3)
    grid = template.brain().voxel_to_world @ affine(np.eye(3), [-pad] * 3)
    return Volume(voxels * template.SPACING_MM, grid)


@cache
def _blocks(between_mm: tuple[float, float]) -> _Blocks:
    """The blocks that lie in good part between two distances from the brain's surface."""
    distance, n = _distance(), BLOCK_POINTS
    x, y, z = np.array(distance.data.shape) // n
    voxels = np.indices((x * n, y * n, z * n)).reshape(3, x, n, y, n, z, n)
    voxels = voxels.transpose(0, 1, 3, 5, 2, 4, 6).reshape(3, -1, n, n, n)
    depth = distance.data[tuple(voxels)]
    wanted = (between_mm[0] <= depth) & (depth <= between_mm[1])
    kept = wanted.mean(axis=(1, 2, 3)) > 0.3
    places = transform(distance.voxel_to_world, np.moveaxis(voxels[:, kept], 0, -1))
    return _Blocks(places, wanted[kept])


def _shows_skull(head: Volume, fit: Array) -> bool:
    """Whether bone and scalp lie round the brain, and not nothing, noise or faint ghosts."""
    scalp = _blocks(SCALP_MM)
    places = scalp.places_mm[scalp.wanted][::7]
    values = sample(head, fit, places[places[:, 2] > 0])
    dark, median, bright = np.percentile(np.nan_to_num(values), [10, 50, 90])
    return bool(median > 2 * BLANK and bright - dark > MIN_SCALP_CONTRAST)


def _usable(pair: list[Array], blocks: _Blocks, avoid_blank: bool) -> Array:
    """The wanted points that both scans show, away from the cut edge of a stripped brain."""
    lacking = ~np.all([values > (BLANK if avoid_blank else -1) for values in pair], axis=0)
    return np.asarray(blocks.wanted & ~ndimage.maximum_filter(lacking, (1, 3, 3, 3)))


def _standardised(values: Array, usable: Array) -> tuple[Array, Array]:
    """Each block's usable points as a centred unit vector (N, 343), and its length before."""
    used = usable.reshape(len(usable), -1)
    flat = np.where(used, values.reshape(used.shape), 0)
    flat = used * (flat - flat.sum(1, keepdims=True) / np.maximum(used.sum(1, keepdims=True), 1))
    length = np.linalg.norm(flat, axis=1, keepdims=True) + 1e-4
    return flat / length, length


def _refine(
    heads: tuple[Volume, Volume], fits: tuple[Array, Array], blocks: _Blocks, avoid_blank: bool
) -> tuple[Array, Array] | None:
    """Find the shift that each block asks for, and fit an affine to them; None if too few show.

    A block that the affine cannot satisfy loses its weight: ventricles grow, and jaws move.
    """
    centres = blocks.places_mm.mean(axis=(1, 2, 3))
    homogeneous = np.c_[centres, np.ones(len(centres))]
    for _ in range(25):
        pair = [
            sample(head, fit, blocks.places_mm.reshape(-1, 3)).reshape(blocks.wanted.shape)
            for head, fit in zip(heads, fits, strict=True)
        ]
        usable = _usable(pair, blocks, avoid_blank)
        shown = usable.mean(axis=(1, 2, 3)) > 0.2
        if shown.sum() < MIN_BLOCKS:
            return None
        shifts, weights = _block_shifts([values[shown] for values in pair], usable[shown])
        step = np.zeros((4, 4))
        step[:3] = _robust_affine(homogeneous[shown], shifts, weights)
        fits = (fits[0] @ linalg.expm(-step / 2), fits[1] @ linalg.expm(step / 2))
        if np.abs(homogeneous @ step.T).max() < 0.01:
            break
    return fits


def _block_shifts(pair: list[Array], usable: Array) -> tuple[Array, Array]:
    """How far the second scan lies from the first in each block (N, 3), with weights (N, 3, 3)."""
    (first, first_length), (second, second_length) = (_standardised(v, usable) for v in pair)
    correlation = (first * second).sum(axis=1, keepdims=True)
    sign = np.sign(correlation)
    mean = (
        pair[0] / first_length[..., None, None] + pair[1] * (sign / second_length)[..., None, None]
    ) / 2
    slopes = np.stack(
        [
            np.multiply(*_standardised(s, usable))
            for s in np.gradient(mean, POINT_MM, axis=(1, 2, 3))
        ],
        axis=1,
    )
    sharpness = slopes @ slopes.transpose(0, 2, 1) + 1e-4 * np.eye(3)
    shifts = np.linalg.solve(sharpness, slopes @ (first - sign * second)[..., None])[..., 0]
    squared = correlation[..., None] ** 2
    independent_points = 20
    noise = np.linalg.inv(sharpness) * (1 - squared) / (independent_points * squared + 1e-6)
    # Differences over 2 mm understate a slope, so the full shift would overshoot.
    return 0.8 * shifts, np.linalg.inv(noise + BLOCK_PRECISION_MM**2 * np.eye(3))


def _robust_affine(places: Array, shifts: Array, weights: Array) -> Array:
    """The 3 × 4 matrix that best turns homogeneous `places` (N, 4) into `shifts`, robustly."""
    cauchy = np.ones(len(places))
    for _ in range(6):
        combined = weights * cauchy[:, None, None]
        normal = np.einsum("nij,na,nb->iajb", combined, places, places).reshape(12, 12)
        target = np.einsum("nij,nj,na->ia", combined, shifts, places).ravel()
        matrix = np.linalg.lstsq(normal, target)[0].reshape(3, 4)
        residual = shifts - places @ matrix.T
        misfit = np.einsum("ni,nij,nj->n", residual, weights, residual)
        cauchy = 1 / (1 + misfit / (2 * np.median(misfit) + 1e-9))
    return np.asarray(matrix)
