"""Volumes and 4 × 4 transforms. The world is RAS+ in millimetres, and arrays run x, y, z."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from nibabel import affines, eulerangles, orientations
from numpy.typing import ArrayLike, NDArray

from hipposeg.core.interpolation import nearest_grid, trilinear_grid

Array = NDArray[Any]
Box = tuple[slice, ...]
UNTURNED = np.eye(3)
UNIT_CORNERS = np.array([*itertools.product((0, 1), repeat=3)])


@dataclass(frozen=True)
class Volume:
    """A 3D array and its place in the world."""

    data: Array
    voxel_to_world: Array

    @property
    def spacing_mm(self) -> Array:
        return np.asarray(affines.voxel_sizes(self.voxel_to_world))

    @property
    def voxel_mm3(self) -> float:
        return float(abs(np.linalg.det(self.voxel_to_world[:3, :3])))

    def upright(self) -> "Volume":
        """A view whose axes run as near to right, front and up as flips and swaps allow."""
        order = orientations.io_orientation(self.voxel_to_world)
        back = orientations.inv_ornt_aff(order, self.data.shape)
        return Volume(orientations.apply_orientation(self.data, order), self.voxel_to_world @ back)

    def part(self, box: Box) -> "Volume":
        """A view of a box of voxels."""
        corner = translation([edge.start for edge in box])
        return Volume(self.data[box], self.voxel_to_world @ corner)

    def middle(self, share: float) -> "Volume":
        """A view of the central `share` of each axis."""
        ends = [int(n * (1 - share) / 2) for n in self.data.shape]
        return self.part(tuple(map(slice, ends, np.subtract(self.data.shape, ends).tolist())))

    def box_around(self, points_mm: Array, margin: int = 1) -> Box:
        """The voxels that enclose the points (N, 3). It is empty if they lie outside."""
        voxels = transform(np.linalg.inv(self.voxel_to_world), points_mm)
        low = np.clip(np.floor(voxels.min(0)) - margin, 0, self.data.shape).astype(int)
        high = np.clip(np.ceil(voxels.max(0)) + margin + 1, 0, self.data.shape).astype(int)
        return tuple(map(slice, low.tolist(), high.tolist()))

    def on_grid(
        self,
        grid_to_world: Array,
        shape: Sequence[int],
        order: int = 1,
        outside: float = 0.0,
        reach: float = 0.5,
    ) -> Array:
        """The values on another grid, as float32, by a spline of this `order` (1 is linear).

        `grid_to_world` takes the new grid's voxels to millimetres. `outside` lies more than
        `reach` voxels past the outermost centres: by default, beyond the image's edge.
        """
        if not self.data.size:
            return np.full(shape, outside, np.float32)
        grid_to_voxel = np.linalg.inv(self.voxel_to_world) @ grid_to_world
        ends, last = corners(grid_to_voxel, shape), np.subtract(self.data.shape, 1)
        low, high = ends.min(axis=0), ends.max(axis=0)
        values: Array
        if order == 1:
            start, end = np.clip([np.floor(low), np.ceil(high)], 0, last).astype(int)
            if self.data.dtype == np.float32 and self.data.flags.forc:  # it needs no copy
                start, end = 0 * last, last
            near = self.data[tuple(map(slice, start, end + 1))]
            values = trilinear_grid(near, translation(-start) @ grid_to_voxel, shape)
        elif order == 0:
            values = nearest_grid(self.data, grid_to_voxel, shape)
        else:
            from scipy import ndimage  # slow to import, and not needed to segment a scan

            values = ndimage.affine_transform(
                self.data, grid_to_voxel, 0, tuple(shape), np.float32, order, mode="nearest"
            )
        steps = np.ix_(*(np.arange(n, dtype=np.float32) for n in shape))
        for axis in np.flatnonzero((low < 0) | (high > last)).tolist():
            row, size = grid_to_voxel[axis].astype(np.float32), self.data.shape[axis]
            at = (row[0] * steps[0] + row[1] * steps[1]) + (row[2] * steps[2] + row[3])
            values[(at < -reach) | (at > size - 1 + reach)] = outside
        return values


def transform(matrix: Array, points: ArrayLike) -> Array:
    """Apply a 4 × 4 transform to points (..., 3)."""
    points = np.asarray(points)
    moved = matrix[:3, :3] @ points.reshape(-1, 3).T  # each axis lies together, which is quicker
    return np.asarray((moved + matrix[:3, 3:]).T.reshape(points.shape))


def affine(linear: ArrayLike, offset: ArrayLike = (0, 0, 0)) -> Array:
    """The 4 × 4 transform with this 3 × 3 linear part and this offset."""
    matrix = np.zeros((4, 4))
    matrix[:3, :3], matrix[:3, 3], matrix[3, 3] = linear, offset, 1
    return matrix


def translation(offset: ArrayLike) -> Array:
    return affine(UNTURNED, offset)


def rotation(pitch: float = 0, roll: float = 0, yaw: float = 0) -> Array:
    """Turns in degrees about x, then y, then z. A positive pitch lifts the nose."""
    # SciPy's Rotation would add a tenth of a second of imports. nibabel turns about z first, so
    # this is the inverse of its opposite turns.
    return affine(eulerangles.euler2mat(*-np.radians([yaw, roll, pitch])).T)


def turn_of(matrix: Array) -> Array:
    """The 3 × 3 rotation nearest to a transform's linear part."""
    u, _, vt = np.linalg.svd(matrix[:3, :3])
    return np.asarray(u @ vt)


def centred_grid(shape: Sequence[int], spacing_mm: ArrayLike) -> Array:
    """Voxels to millimetres, for a grid whose centre is the origin."""
    spacing = np.broadcast_to(spacing_mm, 3)
    return affine(np.diag(spacing), -spacing * (np.array(shape) - 1) / 2)


def corners(grid_to_world: Array, shape: Sequence[int]) -> Array:
    """The centres of a grid's eight corner voxels, in the world."""
    return transform(grid_to_world, UNIT_CORNERS * np.subtract(shape, 1))


def largest_gap_mm(one: Array, other: Array, shape: Sequence[int]) -> float:
    """How far apart two transforms put the same voxel, at worst."""
    return float(np.linalg.norm(corners(one, shape) - corners(other, shape), axis=1).max())


def bounding_box(mask: Array, margin: int = 0) -> Box:
    """The smallest box round a mask's voxels, plus a margin. It is empty for an empty mask."""
    box, is_unsigned = [slice(None)] * mask.ndim, mask.dtype.kind == "u"
    for axis in np.argsort(np.abs(mask.strides))[::-1]:  # each axis narrows the search for the next
        part, others = mask[*box], tuple(a for a in range(mask.ndim) if a != axis)
        # `any` would first turn labels into booleans, which takes three times as long.
        (hit,) = np.nonzero(part.max(others, initial=0) if is_unsigned else part.any(others))
        if not hit.size:
            return (slice(0, 0),) * mask.ndim
        box[axis] = slice(max(hit[0] - margin, 0), hit[-1] + margin + 1)
    return tuple(box)


def voxels_of(mask: Array) -> Array:
    """As `np.argwhere`, and several times as fast where few voxels are in the mask."""
    rest, indices = np.flatnonzero(mask), []
    for size in mask.shape[:0:-1]:  # NumPy divides by one number far faster than it unravels
        rows = rest // max(size, 1)
        indices.append(rest - rows * size)
        rest = rows
    return np.transpose([rest, *indices[::-1]])


def dice(one: Array, other: Array) -> float:
    """The overlap of two boolean masks; 1 when both are empty."""
    total = np.count_nonzero(one) + np.count_nonzero(other)
    return float(2 * np.count_nonzero(one & other) / total) if total else 1.0
