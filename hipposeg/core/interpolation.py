"""Trilinear interpolation at scattered points, in under half the time of `map_coordinates`.

Registration spends much of its time here.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def trilinear(data: NDArray[Any], voxels: NDArray[Any]) -> NDArray[np.float32]:
    """The values of `data` (X, Y, Z) at the finite voxel coordinates `voxels` (3, ...).

    Beyond the outermost voxel centres, the nearest edge's value is given. `data` is copied unless
    it is C-contiguous float32.
    """
    flat = np.ascontiguousarray(data, np.float32).ravel()
    corner: Any = np.intp(0)  # for each point, the flat index of the lowest of its eight voxels
    fractions, steps, stride = [], [], flat.size
    for at, size in zip(voxels.astype(np.float32, copy=False), data.shape, strict=True):
        stride //= size
        at = np.clip(at, 0, size - 1)
        below = np.minimum(np.floor(at), max(size - 2, 0))
        corner = corner + below.astype(np.intp) * stride
        fractions.append(at - below)
        steps.append(stride if size > 1 else 0)

    def along(axis: int, offset: int) -> NDArray[np.float32]:
        if axis == 3:
            return np.asarray(flat[offset:].take(corner))
        low, high = along(axis + 1, offset), along(axis + 1, offset + steps[axis])
        high -= low
        high *= fractions[axis]
        high += low
        return high

    return along(0, 0)
