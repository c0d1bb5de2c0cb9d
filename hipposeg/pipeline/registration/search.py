"""Find a first guess at the brain's place, by correlating the template with every position.

The search is exhaustive (by FFT), so a long neck, padding or a noisy background cannot mislead it.
"""

import itertools
from collections.abc import Iterable
from functools import cache, lru_cache

import numpy as np

from hipposeg.core.fourier import fast_size, image_of, spectrum_of
from hipposeg.core.geometry import (
    Array,
    Volume,
    affine,
    centred_grid,
    corners,
    rotation,
    transform,
    translation,
)
from hipposeg.pipeline import template
from hipposeg.pipeline.template import RoughModel

SEARCH_MM = 8
Pose = tuple[float, float, float, float]  # pitch, roll, yaw in degrees, and scale
USUAL_POSES: list[Pose] = [(pitch, 0, 0, 0.91) for pitch in (-32, -16, 0, 16, 32)]
UNUSUAL_POSES: list[Pose] = [
    *itertools.product((-50, -25, 0, 25, 50), (-28, 0, 28), (-28, 0, 28), (0.9,)),
    *itertools.product((-20, 0, 20), (0,), (0,), (0.7, 0.8, 1.02)),
]


def search(image: Volume, model: RoughModel, poses: Iterable[Pose]) -> list[Array]:
    """One template-to-world transform for each pose, at its best shift; the best match first."""
    edge = corners(image.voxel_to_world, image.data.shape)
    inner = np.ceil(np.ptp(edge, axis=0) / SEARCH_MM).astype(int)
    # The brain may hang out of the field of view, but must not wrap round to the far side.
    shape = tuple(fast_size(max(int(n) + 8, 26, *model.box)) for n in inner)
    grid = translation(edge.mean(axis=0)) @ centred_grid(shape, SEARCH_MM)
    values = image.on_grid(grid, shape, outside=np.nan)
    in_view = np.isfinite(values).astype(np.float32)
    values = np.nan_to_num(values)
    view, scan, scan_squared = (spectrum_of(part) for part in (in_view, values, values**2))
    found = []
    for pose in poses:
        template_to_posed, _, _ = posed(model, pose)
        window, brain, brain_squared = _spectra(model, pose, shape)
        # Each sum runs over the part of the brain that is in view at that shift (Padfield 2012).
        n, sx, sxx, sy, syy, sxy = (
            image_of(one * other, shape)
            for one, other in (
                *((view, window), (scan, window), (scan_squared, window)),
                *((view, brain), (view, brain_squared), (scan, brain)),
            )
        )
        n = np.maximum(n, 1)
        spread = (sxx - sx**2 / n) * (syy - sy**2 / n)
        match = (sxy - sx * sy / n) / np.sqrt(np.maximum(spread, 0.02 * spread.max() + 1e-6))
        match *= np.sqrt(n)  # a small overlap correlates well by chance
        centre = (np.add(np.unravel_index(match.argmax(), shape), np.array(model.box) // 2)) % shape
        found.append((match.max(), translation(transform(grid, centre)) @ template_to_posed))
    return [guess for _, guess in sorted(found, key=lambda pair: -pair[0])]


@lru_cache(maxsize=2 * len(USUAL_POSES))  # a cohort's scans have few shapes
def _spectra(model: RoughModel, pose: Pose, shape: tuple[int, ...]) -> list[Array]:
    """The conjugate spectra of a posed model's mask, its intensities, and their squares."""
    _, mask, pattern = posed(model, pose)
    return [spectrum_of(part, shape).conj() for part in (mask, pattern, pattern**2)]


@cache
def posed(model: RoughModel, pose: Pose) -> tuple[Array, Array, Array]:
    """A model in a pose: its transform, its mask, and its centred, unit-length intensities."""
    template_to_posed = rotation(*pose[:3]) @ affine(np.eye(3) * pose[3])
    template_to_posed = template_to_posed @ translation(-template.CENTRE_MM)
    grid = np.linalg.inv(template_to_posed) @ centred_grid(model.box, SEARCH_MM)
    values, inside = (
        Volume(data, template.brain().voxel_to_world).on_grid(grid, model.box)
        for data in (model.image, model.mask.astype(np.float32))
    )
    mask = inside > 0.5
    pattern = (values - values[mask].mean()) * mask
    return template_to_posed, mask.astype(np.float32), pattern / np.linalg.norm(pattern)
