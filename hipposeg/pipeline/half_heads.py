"""The two crops that hold a whole head at 4 mm. Training paints its own on the same grid.

As round the hippocampus, the frame only turns and shifts, so that sizes stay true, and the right
half is mirrored: x runs from the ear to the midline, y back to front, and z upwards.
"""

import numpy as np

from hipposeg.core.crop_grid import SHAPE
from hipposeg.core.geometry import (
    Array,
    Volume,
    affine,
    centred_grid,
    transform,
    translation,
    turn_of,
)
from hipposeg.pipeline.registration import Registration

SPACING_MM = 4.0
HEAD_SHAPE = (2 * SHAPE[0], *SHAPE[1:])
CENTRE_MM = (0.0, -18.0, 5.0)  # of the cranial cavity, in the template
CAVITY, SCALP = 1, 2  # the network's classes; the scalp is all soft tissue outside the cavity
GRID_TO_FRAME = centred_grid(HEAD_SHAPE, SPACING_MM)
FINE_MM = 3.0  # along an axis with smaller voxels than this, two of them make one of the head's


def frame(registration: Registration) -> Array:
    """The head's frame (4 × 4): from millimetres about the cavity's centre to the world."""
    to_world = registration.whole.template_to_world
    return affine(turn_of(to_world), transform(to_world, CENTRE_MM))


def cut(registration: Registration) -> Volume:
    """The flattened scan on the head's grid. What is out of view is 0, as what was erased is."""
    to_world = frame(registration) @ GRID_TO_FRAME
    return Volume(_paired(registration.image).on_grid(to_world, HEAD_SHAPE, reach=0), to_world)


def _paired(image: Volume) -> Volume:
    """The mean of each block of 2 × 2 × 2 voxels, wherever it starts."""
    is_fine = (image.spacing_mm < FINE_MM) & np.greater(image.data.shape, 1)
    total = image.data
    for axis in np.flatnonzero(is_fine):
        lines = total.swapaxes(0, axis)
        total = (lines[:-1] + lines[1:]).swapaxes(0, axis)
    mean = total / np.float32(2 ** is_fine.sum())
    return Volume(mean, image.voxel_to_world @ translation(is_fine / 2))


def halves(head: Array) -> list[Array]:
    """The left and the mirrored right half of an array whose first axis runs left to right."""
    middle = len(head) // 2
    return [np.ascontiguousarray(half) for half in (head[:middle], head[: middle - 1 : -1])]


def joined(left: Array, right: Array) -> Array:
    """The inverse of `halves`."""
    return np.concatenate([left, right[::-1]])
