"""What the position of labelled voxels says about left and right."""

import numpy as np
from scipy import ndimage

from hipposeg.core.geometry import Array, Volume, bounding_box, transform
from hipposeg.core.structures import HIPPOCAMPUS_MM3

LONGEST_MM = 70  # from one end of a hippocampus to the other
MOST_PIECES = 30
NEAREST_MM = 15  # between the centres of the two hippocampi, across the head


def points_of(mask: Volume) -> Array:
    """The centres (N, 3) of a mask's voxels, in world millimetres."""
    part = mask.part(bounding_box(mask.data))
    return transform(part.voxel_to_world, np.argwhere(part.data))


def split_by_position(mask: Volume, left_mm: Array, right_mm: Array) -> dict[str, Array]:
    """Give each voxel to the side whose world point is nearer. Both masks are on `mask`'s grid."""
    voxels = np.argwhere(mask.data)
    points = transform(mask.voxel_to_world, voxels)
    is_left = np.linalg.norm(points - left_mm, axis=1) <= np.linalg.norm(points - right_mm, axis=1)
    left, right = np.zeros((2, *mask.data.shape), bool)
    left[tuple(voxels[is_left].T)] = right[tuple(voxels[~is_left].T)] = True
    return {"left": left, "right": right}


def is_one_piece(mask: Array) -> bool:
    """Whether one connected piece holds most of a boolean mask."""
    pieces, _ = ndimage.label(mask, np.ones((3, 3, 3)))
    sizes = np.bincount(pieces.ravel())[1:]
    return bool(sizes.max(initial=0) > 0.8 * sizes.sum())


def is_scattered(mask: Array) -> bool:
    """Whether a boolean mask is in more pieces than a stray voxel here and there explains."""
    part = mask[bounding_box(mask)]
    return bool(part.size and ndimage.label(part, np.ones((3, 3, 3)))[1] > MOST_PIECES)


def could_be_hippocampi(one: Volume, other: Volume) -> bool:
    """Whether two masks are each small and compact, and lie side by side across the head."""
    clouds = [points_of(mask) for mask in (one, other)]
    for points in clouds:
        low, high = np.percentile(points, [2, 98], axis=0)
        if len(points) * one.voxel_mm3 > HIPPOCAMPUS_MM3[1] or (high - low).max() > LONGEST_MM:
            return False
    across, *other_ways = np.abs(clouds[0].mean(axis=0) - clouds[1].mean(axis=0))
    return bool(across > max(NEAREST_MM, *other_ways))


def wraps(shell: Array, core: Array) -> bool:
    """Whether much of one boolean mask lies as a skin on another."""
    box = bounding_box(core, margin=1)
    touching = shell[box] & ndimage.binary_dilation(core[box])
    return bool(np.count_nonzero(touching) > 0.15 * np.count_nonzero(shell))
