"""Resample volumes that are 0 nearly everywhere, such as a structure's probabilities."""

from collections.abc import Sequence

import numpy as np

from hipposeg.core.filters import dilated_by_cube
from hipposeg.core.geometry import Array
from hipposeg.core.interpolation import grid_voxels, trilinear


def sparse_on_grid(layers: Array, grid_to_voxel: Array, shape: Sequence[int]) -> Array:
    """As `Volume.on_grid`, for each of `layers` (K, X, Y, Z). Only what may not be 0 is sampled."""
    is_near = dilated_by_cube(np.asarray(layers.any(axis=0)))
    _, rows, columns = is_near.shape
    last, steps = np.array(is_near.shape, np.float32)[:, None] - 1, [rows * columns, columns, 1.0]
    values = np.zeros((len(layers), *shape), np.float32)
    for some, voxels in grid_voxels(grid_to_voxel, shape):
        nearest = np.rint(voxels).clip(0, last)
        is_chosen = is_near.take((steps @ nearest).astype(np.intp))
        is_chosen &= (np.abs(nearest - voxels) <= 0.5).all(axis=0)  # not beyond the edge
        chosen = np.flatnonzero(is_chosen)
        voxels = voxels.take(chosen, axis=1)
        for layer, found in zip(layers, values, strict=True):
            found.reshape(-1)[some][chosen] = trilinear(layer, voxels)
    return values
