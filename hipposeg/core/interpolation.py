"""Trilinear interpolation, in a quarter of the time that SciPy takes, and nearest neighbour.

Registration, cutting and restoring spend most of their time here.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

POINTS_AT_ONCE = 16_384  # so that the work stays in the processor's cache
CORNERS = np.array([*itertools.product((0, 1), repeat=3)])[:, ::-1]  # x changes fastest


def trilinear(data: NDArray[Any], voxels: NDArray[Any]) -> NDArray[np.float32]:
    """The values of `data` (X, Y, Z) at the finite voxel coordinates `voxels` (3, ...).

    Beyond the outermost voxel centres, the nearest edge's value is given. `data` is copied unless
    it is contiguous float32.
    """
    lattice, points = _Lattice(data), voxels.reshape(3, -1)
    values = np.empty(points.shape[1], np.float32)
    for start in range(0, len(values), POINTS_AT_ONCE):
        some = slice(start, start + POINTS_AT_ONCE)
        values[some] = lattice.at(points[:, some].astype(np.float32, order="C"))
    return values.reshape(voxels.shape[1:])


def trilinear_grid(
    data: NDArray[Any], grid_to_voxel: NDArray[Any], shape: Sequence[int]
) -> NDArray[np.float32]:
    """As `trilinear`, at every voxel of a grid that this 4 × 4 transform lays over `data`."""
    lattice, values = _Lattice(data), np.empty(shape, np.float32)
    plane = grid_to_voxel[:3, 1:3] @ np.indices(shape[1:], float).reshape(2, -1)
    origins = grid_to_voxel[:3, :1] * np.arange(shape[0]) + grid_to_voxel[:3, 3:]
    planes = max(POINTS_AT_ONCE // max(math.prod(shape[1:]), 1), 1)
    for start in range(0, shape[0], planes):
        some = slice(start, start + planes)
        voxels = (origins[:, some, None] + plane[:, None]).astype(np.float32)
        values[some].reshape(-1)[:] = lattice.at(voxels.reshape(3, -1))
    return values


def nearest_grid(
    data: NDArray[Any], grid_to_voxel: NDArray[Any], shape: Sequence[int]
) -> NDArray[np.float32]:
    """As `trilinear_grid`, with the nearest voxel's value. A tie goes to the higher index."""
    values, last = np.empty(shape, np.float32), np.array(data.shape)[:, None, None] - 1
    plane = np.tensordot(grid_to_voxel[:3, 1:3], np.indices(shape[1:], float), 1)
    for x in range(shape[0]):
        origin = grid_to_voxel[:3, 0] * x + grid_to_voxel[:3, 3] + 0.5
        values[x] = data[*(plane + origin[:, None, None]).clip(0, last).astype(np.intp)]
    return values


class _Lattice:
    """A volume as one row of values, with the steps along it from a voxel to its neighbours."""

    def __init__(self, data: NDArray[Any]) -> None:
        # Its axes keep their order in memory, since a copy that transposes them is slow.
        data = data.astype(np.float32, "K", copy=not data.flags.forc)
        flat = data.ravel("K")
        strides = np.array(data.strides) // data.itemsize * np.greater(data.shape, 1)
        self._shifted = [flat[step:] for step in (CORNERS @ strides).tolist()]
        self._strides = strides.astype(np.float32 if flat.size < 2**24 else float)  # exact sums
        self._last = np.array(data.shape, np.float32)[:, None] - 1
        self._last_corner = np.maximum(self._last - 1, 0)

    def at(self, voxels: NDArray[np.float32]) -> NDArray[np.float32]:
        """The values (N,) at `voxels` (3, N), which are overwritten."""
        voxels.clip(0, self._last, out=voxels)
        below = np.floor(voxels.clip(0, self._last_corner))
        voxels -= below
        lowest = (self._strides @ below).astype(np.intp)
        np.maximum(lowest, 0, out=lowest)  # from a NaN, "wrap" would count upwards for ever
        values = np.empty((len(CORNERS), len(lowest)), np.float32)
        for shifted, corner in zip(self._shifted, values, strict=True):
            shifted.take(lowest, out=corner, mode="wrap")  # the quickest, and nothing wraps
        for fraction in voxels[::-1]:  # each axis halves the corners
            low, values = values[: len(values) // 2], values[len(values) // 2 :]
            values -= low
            values *= fraction
            values += low
        return np.asarray(values[0])
