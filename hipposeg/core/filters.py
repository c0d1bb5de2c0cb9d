"""Blurs and morphology for 3D arrays, each several times as fast as SciPy's general filter.

A scan is segmented without importing SciPy, which would take a sixth of its time.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from hipposeg.core.geometry import Array


def along_axes(data: Array, matrices: Sequence[Array]) -> Array:
    """`data` with each axis multiplied by its own matrix (new size, old size), as float32."""
    x, y, z = (matrix.astype(np.float32, copy=False) for matrix in matrices)
    data = x @ np.ascontiguousarray(data, np.float32).reshape(len(data), -1)
    data = y @ data.reshape(len(x), y.shape[1], z.shape[1])
    return np.asarray(data.reshape(-1, z.shape[1]) @ z.T).reshape(len(x), len(y), len(z))


def blurred(data: Array, sigma: ArrayLike, steps: ArrayLike = 1, truncate: float = 4.0) -> Array:
    """As `ndimage.gaussian_filter`, for finite values, with one voxel in `steps` kept."""
    axes = zip(data.shape, np.broadcast_to(sigma, 3), np.broadcast_to(steps, 3), strict=True)
    return along_axes(data, [_gaussian(*axis, truncate) for axis in axes])


def dilated(mask: Array, times: int = 1) -> Array:
    """The mask with the voxels that share a face with it, so many times over."""
    for _ in range(times):
        mask = _grown(mask, range(mask.ndim))
    return mask


def dilated_by_cube(mask: Array, radius: int = 1) -> Array:
    """The mask with every voxel that is within `radius` of it along each axis."""
    for axis in [*range(mask.ndim)] * radius:
        mask = _grown(mask, [axis])
    return mask


def eroded(mask: Array, times: int = 1) -> Array:
    """The opposite of `dilated`. What lies beyond the array is not in the mask."""
    return ~dilated(np.pad(~mask, 1, constant_values=True), times)[(slice(1, -1),) * mask.ndim]


def _grown(mask: Array, axes: Sequence[int]) -> Array:
    grown = mask.copy()
    for axis in axes:
        old, new = mask.swapaxes(0, axis), grown.swapaxes(0, axis)
        new[1:] |= old[:-1]
        new[:-1] |= old[1:]
    return grown


def _gaussian(size: int, sigma: float, step: int, truncate: float) -> Array:
    """The matrix that blurs a line, mirrored at its ends, and thins it out."""
    radius = int(truncate * sigma + 0.5)
    offsets = np.arange(-radius, radius + 1)
    weights = np.exp(-0.5 * (offsets / sigma) ** 2) if radius else np.ones(1)
    sources = (np.arange(0, size, step)[:, None] + offsets) % (2 * size)
    sources = np.minimum(sources, 2 * size - 1 - sources)
    matrix = np.zeros((len(sources), size))
    np.add.at(matrix, (np.arange(len(sources))[:, None], sources), weights / weights.sum())
    return matrix
