"""Trilinear interpolation, in a quarter of the time that SciPy takes, and nearest neighbour.

Registration, cutting and restoring spend most of their time here.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

POINTS_AT_ONCE = 16_384  # so that the work stays in the processor's cache


def trilinear(
    data: NDArray[Any], voxels: NDArray[Any], outside: float | None = None
) -> NDArray[np.float32]:
    """The values of `data` (X, Y, Z) at the finite voxel coordinates `voxels` (3, ...).

    Beyond the outermost voxel centres, `outside` is given, or else the nearest edge's value. `data`
    is copied unless it is contiguous float32.
    """
    lattice, points = _Lattice(data), voxels.reshape(3, -1)
    values = np.empty(points.shape[1], np.float32)
    for start in range(0, len(values), POINTS_AT_ONCE):
        some = slice(start, start + POINTS_AT_ONCE)
        at, found = points[:, some], values[some]
        is_within = lattice.fill(found, at.astype(np.float32, order="C"))
        if not is_within and outside is not None:
            found[((at < 0) | (at > lattice.last.astype(float))).any(axis=0)] = outside
    return values.reshape(voxels.shape[1:])


def trilinear_grid(
    data: NDArray[Any], grid_to_voxel: NDArray[Any], shape: Sequence[int]
) -> NDArray[np.float32]:
    """As `trilinear`, at every voxel of a grid that this 4 × 4 transform lays over `data`."""
    lattice, values = _Lattice(data), np.empty(shape, np.float32)
    for some, voxels in grid_voxels(grid_to_voxel, shape):
        lattice.fill(values.reshape(-1)[some], voxels)
    return values


def grid_voxels(
    grid_to_voxel: NDArray[Any], shape: Sequence[int]
) -> Iterator[tuple[slice, NDArray[np.float32]]]:
    """A few planes of a grid at a time: their part of the flat grid, and their places (3, N)."""
    area = math.prod(shape[1:])
    # Each plane's origin is added to it in a product, which is twice as fast as broadcasting.
    origins, plane = np.ones((3, shape[0], 2)), np.ones((3, 2, area))
    origins[..., 0] = grid_to_voxel[:3, :1] * np.arange(shape[0]) + grid_to_voxel[:3, 3:]
    plane[:, 1] = grid_to_voxel[:3, 1:3] @ np.indices(shape[1:], float).reshape(2, area)
    planes = max(POINTS_AT_ONCE // max(area, 1), 1)
    for start in range(0, shape[0] if area else 0, planes):
        voxels = (origins[:, start : start + planes] @ plane).astype(np.float32)
        yield slice(start * area, (start + planes) * area), voxels.reshape(3, -1)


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
        x, y, z = steps = [
            stride // data.itemsize * (size > 1)
            for stride, size in zip(data.strides, data.shape, strict=True)
        ]
        self._edges = [(flat[at:], flat[at + z :]) for at in (0, y, x, x + y)]  # of a cell, along z
        self._steps = np.array(steps, np.float32 if flat.size < 2**24 else float)  # exact sums
        self.last = np.array(data.shape, np.float32)[:, None] - 1

    def fill(self, out: NDArray[np.float32], voxels: NDArray[np.float32]) -> bool:
        """Give `out` (N,) the values at `voxels` (3, N), which are overwritten.

        Returns whether they all lie well within the volume.
        """
        is_within = bool(voxels.min() >= 0 and (voxels.max(1, keepdims=True) < self.last).all())
        if is_within:
            below = np.floor(voxels)
        else:
            voxels.clip(0, self.last, out=voxels)
            below = np.floor(voxels.clip(0, np.maximum(self.last - 1, 0)))
        lowest = (self._steps @ below).astype(np.intp)
        if not is_within:
            np.maximum(lowest, 0, out=lowest)  # from a NaN, "wrap" would count upwards for ever
        x, y, z = np.subtract(voxels, below, out=voxels)
        spare, *on_edges = *below, np.empty_like(out), out  # reused, to stay in the cache
        for (under, over), on_edge in zip(self._edges, on_edges, strict=True):
            under.take(lowest, out=spare, mode="wrap")  # the quickest, and nothing wraps
            _blend(spare, over.take(lowest, out=on_edge, mode="wrap"), z)
        a, b, c, d = on_edges
        _blend(_blend(a, b, y), _blend(c, d, y), x)
        return is_within


def _blend(low: NDArray[Any], high: NDArray[Any], share: NDArray[Any]) -> NDArray[Any]:
    """What lies this share of the way from `low` to `high`. It takes the place of `high`."""
    high -= low
    high *= share
    high += low
    return high
