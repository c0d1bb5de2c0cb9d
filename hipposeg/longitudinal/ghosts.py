"""Predict the ghosts and ringing that head motion left in one scan from the other scan.

A 3D scan fills k-space one plane at a time along its phase-encoding axis, so a moving head gives
each plane a shift of its own. In the image that is a filter: short across that axis, but reaching
any distance along it. The filter is estimated here in a column of the head that runs through the
hippocampus for the whole field of view, where the hippocampus's own change counts for little. The
column is narrow, so within it a turn of the head is nearly a shift.

Files seldom say which axis it is, so all three are tried, in both scans. An axis without ghosts
gives a filter of about zero.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from hipposeg.core.geometry import Array, Volume, affine, corners, transform, translation
from hipposeg.longitudinal.halfway import BLANK
from hipposeg.pipeline.intensity import ScaledScan
from hipposeg.pipeline.registration import sample

FINEST_MM = 1.1  # much finer voxels are first averaged in blocks
COLUMN_VOXEL_MM = 1.5
COLUMN_MARGIN_MM = 8  # round the compared region; the column's sides fade over it
MAX_SHIFT_MM = 6  # the filter's reach across the column
NEAR_MM = 2  # along the column, a filter's taps within this distance blur, and the others ghost
BIAS_FIELD_VOXELS = 15
TISSUE = 0.1  # on the scaled scan; in darker places a ghost's sign is lost with the phase
KERNEL_VOXELS = 7  # the radius of `Ghosts.blur_kernel`


@dataclass(frozen=True)
class Ghosts:
    """What motion adds to the difference of two scans on a grid (X, Y, Z), each up to a factor."""

    images: Array  # (2, X, Y, Z): the ghosts in each scan, as predicted from the other
    blur_kernel: Array  # (15, 15, 15): the filter's near taps, such as those of a doubled edge

    def blur(self, image: Array) -> Array:
        """An image (X, Y, Z) convolved with `blur_kernel`."""
        padded = np.pad(image, KERNEL_VOXELS, "reflect")
        shape = [fft.next_fast_len(size, real=True) for size in padded.shape]
        whole = fft.irfftn(fft.rfftn(padded, shape) * fft.rfftn(self.blur_kernel, shape), shape)
        return np.asarray(whole[tuple(slice(2 * KERNEL_VOXELS, size) for size in padded.shape)])


def find_ghosts(
    scans: tuple[ScaledScan, ScaledScan], grid_to_worlds: tuple[Array, Array], used: Array
) -> Ghosts:
    """The ghosts over the `used` voxels (X, Y, Z) of a 1 mm grid that aligns the two scans."""
    images = np.zeros((2, *used.shape), np.float32)
    kernels = np.zeros((2, *[2 * KERNEL_VOXELS + 1] * 3), np.float32)
    voxels = np.argwhere(used)
    outline = np.argwhere(used & ~ndimage.binary_erosion(used))
    heads = [_with_blank_faces(scan.reduced(FINEST_MM)) for scan in scans]
    for this, other in ((0, 1), (1, 0)):
        grid = grid_to_worlds[this]
        to_other = grid_to_worlds[other] @ np.linalg.inv(grid)
        for axis in range(3):
            column, shape = _column(heads[this], transform(grid, outline), axis)
            source = heads[other].on_grid(to_other @ column, shape)
            step_mm = Volume(source, column).spacing_mm
            taps = _filter(source, heads[this].on_grid(column, shape), step_mm)
            is_far = _lags_mm(shape[2], step_mm[2]) > NEAR_MM
            ghost = fft.irfftn(fft.rfftn(taps * is_far) * fft.rfftn(_centred(source)), shape)
            images[this][used] += sample(Volume(ghost, column), grid, voxels)
            kernels[this] += _kernel_on_grid(taps * ~is_far, column, grid)
    return Ghosts(np.nan_to_num(images), kernels[0] - kernels[1])


def _column(scan: Volume, places_mm: Array, axis: int) -> tuple[Array, tuple[int, ...]]:
    """The transform and shape of a grid round the places (N, 3), with the scan's `axis` last.

    It spans that axis exactly, as ghosts wrap round the field of view.
    """
    voxels = transform(np.linalg.inv(scan.voxel_to_world), places_mm)
    margin = COLUMN_MARGIN_MM / scan.spacing_mm
    start = np.floor(voxels.min(axis=0) - margin)
    length = np.ceil(voxels.max(axis=0) + margin) - start
    start[axis], length[axis] = 0, scan.data.shape[axis]
    wanted = length * scan.spacing_mm / COLUMN_VOXEL_MM
    counts = np.minimum([fft.next_fast_len(int(n) + 1) for n in wanted], length).astype(int)
    order = np.roll(range(3), 2 - axis)
    to_scan = affine(np.diag(length / counts)[:, order], start)
    return scan.voxel_to_world @ to_scan, tuple(counts[order].tolist())


def _with_blank_faces(head: Volume) -> Volume:
    """Blank the outermost voxels in place, so that all beyond them reads as blank too."""
    for axis in range(3):
        np.moveaxis(head.data, axis, 0)[[0, -1]] = 0
    return head


def _centred(column: Array) -> Array:
    return np.asarray(column - column.mean(axis=(0, 1)))


def _lags_mm(count: int, step_mm: float) -> Array:
    return np.asarray(np.abs(fft.fftfreq(count)) * count * step_mm)


def _filter(source: Array, target: Array, step_mm: Array) -> Array:
    """The taps that turn one column into what the other has beyond it, with lag 0 first."""
    shape = source.shape
    tissue = (source > TISSUE) & (target > BLANK)
    brightness = [ndimage.uniform_filter(c * tissue, BIAS_FIELD_VOXELS) for c in (source, target)]
    excess = (target * (brightness[0] + 1e-3) / (brightness[1] + 1e-3) - source) * tissue
    x, y = (
        _fade(size, COLUMN_MARGIN_MM / mm) for size, mm in zip(shape[:2], step_mm, strict=False)
    )
    given, wanted = (fft.rfftn(c * np.outer(x, y)[..., None]) for c in (_centred(source), excess))

    # Each plane of k-space has its own gain, which varies only slowly within the plane. Fine
    # detail is weighted up, or each average would be that of its lowest frequency alone.
    frequencies = np.ix_(*map(fft.fftfreq, shape, step_mm))
    squared = (frequencies[0] ** 2 + frequencies[1] ** 2 + frequencies[2] ** 2).astype(np.float32)
    weighted = given.conj() * (squared[..., : given.shape[2]] + 1e-3) ** 1.5
    cross, power = (
        ndimage.uniform_filter(product, 7, mode="wrap", axes=(0, 1))
        for product in (weighted * wanted, (weighted * given).real)
    )
    taps = fft.irfftn(cross / (power + 0.05 * power.mean() + 1e-12), shape)

    across = [_lags_mm(size, mm) <= MAX_SHIFT_MM for size, mm in zip(shape, step_mm, strict=True)]
    taps *= np.outer(across[0], across[1])[..., None]
    energy = np.square(taps).sum(axis=(0, 1))  # at most lags, that of noise alone
    return np.asarray(taps * np.clip(1 - 2 * np.median(energy) / (energy + 1e-20), 0, 1))


def _fade(size: int, over: float) -> Array:
    """A window that rises from 0 to 1 over this many voxels at each end."""
    depth = np.minimum(np.arange(size), np.arange(size)[::-1]) + 0.5
    return np.asarray(np.sin(np.pi / 2 * np.minimum(depth / over, 1)) ** 2, np.float32)


def _kernel_on_grid(taps: Array, column: Array, grid: Array) -> Array:
    """A column's taps, turned and resampled into a kernel for the grid."""
    centre = np.array(taps.shape) // 2
    centred = Volume(fft.fftshift(taps), affine(column[:3, :3]) @ translation(-centre))
    kernel = affine(grid[:3, :3]) @ translation([-KERNEL_VOXELS] * 3)
    shape = [2 * KERNEL_VOXELS + 1] * 3
    near = centred.part(centred.box_around(corners(kernel, shape)))
    return near.on_grid(kernel, shape, order=3) / centred.voxel_mm3
