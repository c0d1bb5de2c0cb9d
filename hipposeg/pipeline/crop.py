"""The crop round one hippocampus. Prediction and training both cut theirs here.

A *frame* maps a crop's own millimetres, counted from its centre, to the world. It only turns,
shifts and (for the right side) mirrors, so sizes stay true and every hippocampus looks like a left
one: x runs lateral to medial, y back to front, and z upwards through the axial slices.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from hipposeg.core.crop_grid import SHAPE, SPACING_MM
from hipposeg.core.filters import blurred
from hipposeg.core.geometry import (
    Array,
    Volume,
    affine,
    centred_grid,
    corners,
    rotation,
    transform,
    turn_of,
)
from hipposeg.pipeline.intensity import ScaledScan
from hipposeg.pipeline.registration import Registration
from hipposeg.pipeline.template import HIPPOCAMPUS_MM

CROP_TO_FRAME = centred_grid(SHAPE, SPACING_MM)
# The hippocampus slopes 37° in the template and 23° in the Decathlon's crops.
PITCH_DEGREES = -12.0


def frames(registration: Registration) -> dict[str, Array]:
    """Each side's frame (4 × 4, crop mm to world mm), from its local fit."""
    found = {}
    for side, fit in registration.sides.items():
        mirror = np.diag([1 if side == "left" else -1, 1, 1])
        centre = transform(fit.template_to_world, HIPPOCAMPUS_MM[side])
        found[side] = affine(turn_of(fit.template_to_world) @ mirror, centre) @ rotation(
            PITCH_DEGREES
        )
    return found


def own_frame(image: Volume) -> Array:
    """The frame of an image that is a crop already, such as the Decathlon's."""
    upright = image.upright()
    # Between voxels, as the centre of a patch is, so that a 1 mm image is copied and not blurred.
    centre = np.array(upright.data.shape) // 2 - 0.5
    return affine(turn_of(upright.voxel_to_world), transform(upright.voxel_to_world, centre))


def cut(
    scaled: ScaledScan,
    frame: Array,
    shape: Sequence[int] = SHAPE,
    spacing_mm: ArrayLike = SPACING_MM,
) -> Array:
    """The scaled scan as float32 of `shape`, centred in `frame`; NaN outside the field of view."""
    grid = frame @ centred_grid(shape, spacing_mm)
    part = scaled.part(scaled.stored.box_around(corners(grid, shape), margin=2))
    # Voxels finer than 1 mm are blurred to it, or sampling would keep their extra noise.
    sigma = np.sqrt(np.maximum(part.spacing_mm**-2 - 1, 0)) / 2.355
    data = blurred(part.data, sigma) if part.data.size and sigma.max() > 0.1 else part.data
    return Volume(data, part.voxel_to_world).on_grid(grid, shape, outside=np.nan)
