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
# Four places spread through a voxel, whose mean stands for the eight 2 mm voxels within it.
SAMPLES_MM = ((1, 1, 1), (1, -1, -1), (-1, 1, -1), (-1, -1, 1))


def frame(registration: Registration) -> Array:
    """The head's frame (4 × 4): from millimetres about the cavity's centre to the world."""
    to_world = registration.whole.template_to_world
    return affine(turn_of(to_world), transform(to_world, CENTRE_MM))


def cut(registration: Registration) -> Volume:
    """The flattened scan on the head's grid. What is out of view is 0, as what was erased is."""
    to_world = frame(registration)
    grids = [to_world @ translation(offset) @ GRID_TO_FRAME for offset in SAMPLES_MM]
    samples = [registration.image.on_grid(grid, HEAD_SHAPE, reach=0) for grid in grids]
    return Volume(np.mean(samples, axis=0), to_world @ GRID_TO_FRAME)


def halves(head: Array) -> list[Array]:
    """The left and the mirrored right half of an array whose first axis runs left to right."""
    middle = len(head) // 2
    return [np.ascontiguousarray(half) for half in (head[:middle], head[: middle - 1 : -1])]


def joined(left: Array, right: Array) -> Array:
    """The inverse of `halves`."""
    return np.concatenate([left, right[::-1]])
