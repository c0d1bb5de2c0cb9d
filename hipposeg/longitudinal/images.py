"""Read two scans on one grid round a hippocampus, equally sharp and equally lit."""

import itertools

import numpy as np
from scipy import ndimage

from hipposeg.core.geometry import Array, Volume, corners, transform
from hipposeg.longitudinal.halfway import BLANK
from hipposeg.pipeline.intensity import ScaledScan

BLUR_VOXELS = 0.5  # so that interpolation treats every position alike


class ImagePair:
    """Two scans on a 1 mm grid (X, Y, Z), which `grid_to_worlds` places in each one's world.

    `used` marks the `wanted` voxels that both scans show. `voxel_mm` is the mean size of the
    coarser voxels, to which both are blurred.
    """

    def __init__(
        self,
        scans: tuple[ScaledScan, ScaledScan],
        grid_to_worlds: tuple[Array, Array],
        wanted: Array,
    ) -> None:
        voxel_mm = np.max([np.ones(3), *(scan.stored.spacing_mm for scan in scans)], axis=0)
        self.voxel_mm = float(voxel_mm.mean())
        self._samplers = [
            _Sampler(scan, grid, wanted.shape, voxel_mm)
            for scan, grid in zip(scans, grid_to_worlds, strict=True)
        ]
        shown = self._samplers[0].shown & self._samplers[1].shown
        self.used: Array = wanted & ndimage.binary_erosion(shown, iterations=2)
        self._needed = ndimage.binary_dilation(self.used, iterations=2)  # by derivatives
        places = np.indices(wanted.shape, np.float32)
        terms = [np.ones_like(places[0]), *(2 * place / place.max() - 1 for place in places)]
        self._quadratic = np.array(
            [a * b for a, b in itertools.combinations_with_replacement(terms, 2)]
        )

    def aligned(self, displacement: Array) -> Array:
        """Both scans (2, X, Y, Z), each moved by half of `displacement` (3, X, Y, Z), in mm.

        They share one bias field, and have mean 0 and SD 1 in `used`. Far from it they are unmoved.
        """
        used, voxels = self.used, np.argwhere(self._needed).T
        images = np.array([sampler.unmoved for sampler in self._samplers])
        for image, sampler, half in zip(images, self._samplers, (-0.5, 0.5), strict=True):
            image[self._needed] = sampler.at(voxels + half * displacement[:, self._needed])
            image /= image[used].mean()
        first, second = images[:, used]
        design = (self._quadratic[:, used] * (first + second)).astype(float)
        weights = np.linalg.lstsq(design @ design.T, design @ (first - second))[0]
        excess = np.clip(np.tensordot(weights.astype(np.float32), self._quadratic, 1), -0.8, 0.8)
        images /= [1 + excess, 1 - excess]
        return np.array([(image - image[used].mean()) / image[used].std() for image in images])


class _Sampler:
    """One scan round the grid, blurred to a given voxel size and read by cubic splines."""

    def __init__(
        self, scan: ScaledScan, grid: Array, shape: tuple[int, ...], voxel_mm: Array
    ) -> None:
        part = scan.part(scan.stored.box_around(corners(grid, shape), margin=4))
        self._to_voxel = np.linalg.inv(part.voxel_to_world) @ grid
        blank = ndimage.binary_opening(part.data < BLANK / 2)
        shown = Volume((~blank).astype(np.float32), part.voxel_to_world)
        self.shown: Array = shown.on_grid(grid, shape) > 0.99
        sigma_mm = np.sqrt((BLUR_VOXELS * voxel_mm) ** 2 + (voxel_mm**2 - part.spacing_mm**2) / 8)
        blurred = ndimage.gaussian_filter(part.data, sigma_mm / part.spacing_mm)
        self.unmoved = Volume(blurred, part.voxel_to_world).on_grid(grid, shape)
        self._spline = ndimage.spline_filter(blurred, output=np.float32)

    def at(self, points: Array) -> Array:
        """The values at places (3, N) of the grid."""
        voxels = transform(self._to_voxel, points.T).T
        values = ndimage.map_coordinates(self._spline, voxels, prefilter=False, mode="mirror")
        return np.asarray(values)
