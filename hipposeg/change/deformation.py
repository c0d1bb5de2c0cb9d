"""Find how the tissue round one hippocampus moved between two scans, and so its change in volume.

A year's atrophy moves the border by a few hundredths of a millimetre. A fit that only asks for a
smooth motion rounds that off, as smoothing pulls towards no change. Here the motion is a smooth
field plus a shift of the border along its normal, and the mean of that shift is left free, so
shrinking costs nothing. Differences in brightness, contrast and sharpness are fitted alongside, or
they would pass for motion. The masks only say where to look: the change comes from the images.
"""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from hipposeg.change.fields import Prior, SmoothFields
from hipposeg.change.halfway import BLANK
from hipposeg.core.geometry import Array, Volume, corners, rotation, transform, translation
from hipposeg.pipeline.intensity import ScaledScan

LONG_AXIS_PITCH_DEGREES = -35  # in the template; a grid along it is smaller
REACH_MM = 8  # how far outside the mask the scans are compared
BLUR_VOXELS = 0.5  # so that interpolation treats every position alike
OUTLINE_BLUR_MM = 1.0  # rounds off a mask's voxel steps, which no tissue has
BORDER_DEPTH_MM = 1.5  # over which a shift of the border fades
MOTION = Prior(mean=1.0, ripple=0.4, reach_voxels=30)  # mm, along each axis
BORDER_SHIFT = Prior(mean=1.0, ripple=0.06, reach_voxels=5)  # mm
SHADING = Prior(mean=0.0, ripple=0.15, reach_voxels=3)  # in SDs of the image; includes ghosting
NOISE_MM = 0.3  # the noise assumed, as the shift that changes a typical edge as much
RESCAN_NOISE_MM = 0.14  # the noise measured in real rescans
MAX_ROUNDS = 12
SETTLED = 2e-4  # of the volume, from one round to the next


@dataclass(frozen=True)
class Deformation:
    """One side of a pair, on a 1 mm grid (X, Y, Z) in the half-way space.

    x runs to the right, y forwards along the hippocampus, and z upwards.
    """

    image: Array  # the mean of the two scans, with mean 0 and SD 1 near the hippocampus
    inside: Array  # the mean of the two masks, from 0 to 1
    motion_mm: Array  # (3, X, Y, Z), from the first scan to the second
    ratio: float  # the second scan's volume over the first's
    noise_mm: float  # what the fit leaves unexplained, as a shift; at least RESCAN_NOISE_MM
    likeness: float  # the correlation of the two scans' coarser details: near 1 for one contrast

    def outward_shift_mm(self) -> Array:
        """The motion along the mask's normal (X, Y, Z), less the whole hippocampus's own move."""
        whole = np.tensordot(self.motion_mm, self.inside, 3) / self.inside.sum()
        normal = _outward(self.inside)
        normal /= np.linalg.norm(normal, axis=0) + 1e-6
        return np.asarray(((self.motion_mm - whole[:, None, None, None]) * normal).sum(axis=0))


class _Sampler:
    """One scan round the grid, blurred to a given voxel size and read by cubic splines."""

    def __init__(self, scan: ScaledScan, grid: Array, shape: Array, voxel_mm: Array) -> None:
        part = scan.part(scan.stored.box_around(corners(grid, tuple(shape)), margin=4))
        self._to_voxel = np.linalg.inv(part.voxel_to_world) @ grid
        blank = ndimage.binary_opening(part.data < BLANK / 2)
        shown = Volume((~blank).astype(np.float32), part.voxel_to_world)
        self.shown: Array = shown.on_grid(grid, tuple(shape)) > 0.99
        sigma_mm = np.sqrt((BLUR_VOXELS * voxel_mm) ** 2 + (voxel_mm**2 - part.spacing_mm**2) / 8)
        blurred = ndimage.gaussian_filter(part.data, sigma_mm / part.spacing_mm)
        self._spline = ndimage.spline_filter(blurred, output=np.float32)

    def at(self, points: Array) -> Array:
        """The values at places (3, N) of the grid."""
        voxels = transform(self._to_voxel, points.T).T
        values = ndimage.map_coordinates(self._spline, voxels, prefilter=False, mode="mirror")
        return np.asarray(values)


def fit_deformation(
    scans: tuple[ScaledScan, ScaledScan],
    masks: tuple[Volume, Volume],
    halfway_to_world: tuple[Array, Array],
) -> Deformation:
    """Fit one side. `masks` are boolean and not empty, each in its own scan's world.

    Each scan moves by half of the motion, so swapping them inverts `ratio` exactly.
    """
    grid, shape, inside = _mean_mask(masks, halfway_to_world)
    voxel_mm = np.max([np.ones(3), *(scan.stored.spacing_mm for scan in scans)], axis=0)
    samplers = [
        _Sampler(scan, to_world @ grid, shape, voxel_mm)
        for scan, to_world in zip(scans, halfway_to_world, strict=True)
    ]
    used = ndimage.distance_transform_edt(inside < 0.5) <= REACH_MM
    used &= ndimage.binary_erosion(samplers[0].shown & samplers[1].shown, iterations=2)
    normal = _outward(inside)
    shading = SHADING._replace(reach_voxels=SHADING.reach_voxels * voxel_mm.mean())
    fields = SmoothFields(tuple(shape), [MOTION, MOTION, MOTION, BORDER_SHIFT, shading])
    motion, ratio = np.zeros((3, *shape), np.float32), 1.0
    trust, ones = used.astype(np.float32), np.ones(shape, np.float32)
    for _ in range(MAX_ROUNDS):
        first, second = _moved(samplers, motion, used)
        mean = (first + second) / 2
        slope = _slope(mean)
        edge = np.sqrt(np.square(slope[:, used]).sum(axis=0).mean())
        weight = trust / (NOISE_MM * edge)
        left = fields.fit(
            np.array([*slope, (normal * slope).sum(axis=0), ones]) * weight,
            (first - second + (slope * motion).sum(axis=0)) * weight,
            unpenalised=np.array([ones, mean, mean**2, *_curvatures(mean)]) * weight,
        )
        found = fields.values()
        motion = found[:3] + found[3] * normal
        trust, noise = _trust(
            np.divide(left, weight * edge, out=np.zeros_like(left), where=used), used
        )
        before, ratio = ratio, _volume_ratio(inside, motion)
        if abs(np.log(ratio / before)) < SETTLED:
            break
    whole = np.indices(used.shape).reshape(3, -1)
    image = sum(_standardised(s.at(whole).reshape(shape), used) for s in samplers) / 2
    likeness = float(np.corrcoef(_details(first, used), _details(second, used))[0, 1])
    noise *= float(voxel_mm.mean()) ** 0.5  # coarse voxels give fewer independent samples
    return Deformation(np.asarray(image), inside, motion, ratio, noise, likeness)


def _mean_mask(
    masks: tuple[Volume, Volume], halfway_to_world: tuple[Array, Array]
) -> tuple[Array, Array, Array]:
    """A grid round both masks: its transform to the half-way space, its shape, and their mean."""
    frame = rotation(LONG_AXIS_PITCH_DEGREES)
    placed = [
        Volume(mask.data.astype(np.float32), np.linalg.inv(to_world @ frame) @ mask.voxel_to_world)
        for mask, to_world in zip(masks, halfway_to_world, strict=True)
    ]
    points = np.concatenate([transform(m.voxel_to_world, np.argwhere(m.data)) for m in placed])
    low = np.floor(points.min(axis=0)) - REACH_MM - 1
    shape = (np.ceil(points.max(axis=0)) + REACH_MM + 2 - low).astype(int)
    first, second = (mask.on_grid(translation(low), tuple(shape)) for mask in placed)
    rounded = ndimage.gaussian_filter((first + second) / 2, OUTLINE_BLUR_MM)
    return frame @ translation(low), shape, np.clip(3 * rounded - 1, 0, 1)  # sharp again


def _outward(inside: Array) -> Array:
    """The mask's normal (3, X, Y, Z): about 1 long on the border, and fading away from it."""
    slope = np.gradient(ndimage.gaussian_filter(inside, BORDER_DEPTH_MM))
    return np.asarray(np.array(slope) * -BORDER_DEPTH_MM * np.sqrt(2 * np.pi), np.float32)


def _moved(samplers: list[_Sampler], motion: Array, used: Array) -> Array:
    """Both scans (2, X, Y, Z), each after half of `motion`, and with one bias field between them.

    They are sampled only as far from `used` as its derivatives reach.
    """
    needed = ndimage.binary_dilation(used, iterations=2)
    voxels = np.argwhere(needed).T
    first, second = (
        sampler.at(voxels + half * motion[:, needed])
        for sampler, half in zip(samplers, (-0.5, 0.5), strict=True)
    )
    inner = used[needed]
    first, second = first / first[inner].mean(), second / second[inner].mean()
    places = [np.ones(len(first)), *(voxels - voxels.mean(axis=1, keepdims=True))]
    quadratic = np.array([a * b for a, b in itertools.combinations_with_replacement(places, 2)]).T
    total = quadratic * (first + second)[:, None]
    weights = np.linalg.lstsq(total[inner], (first - second)[inner])[0]
    excess = np.clip(quadratic @ weights, -0.8, 0.8)
    images = np.zeros((2, *used.shape), np.float32)
    images[:, needed] = first / (1 + excess), second / (1 - excess)
    return np.array([_standardised(image, used) for image in images])


def _standardised(image: Array, used: Array) -> Array:
    return np.asarray((image - image[used].mean()) / image[used].std())


def _slope(image: Array) -> Array:
    """The gradient (3, X, Y, Z), by five-point differences."""
    stencil = np.array([1, -8, 0, 8, -1]) / 12
    return np.array([ndimage.correlate1d(image, stencil, axis) for axis in range(3)])


def _curvatures(image: Array) -> list[Array]:
    """The six second derivatives. A small blur in any direction adds a mix of them."""
    return [
        ndimage.correlate1d(image, [1, -2, 1], i)
        if i == j
        else np.gradient(np.gradient(image, axis=i), axis=j)
        for i, j in itertools.combinations_with_replacement(range(3), 2)
    ]


def _local_mean(image: Array, used: Array, sigma_mm: float) -> Array:
    share = ndimage.gaussian_filter(used.astype(np.float32), sigma_mm)
    return np.asarray(ndimage.gaussian_filter(image * used, sigma_mm) / (share + 1e-6))


def _details(image: Array, used: Array) -> Array:
    """The used voxels, less both noise and shading."""
    return np.asarray((_local_mean(image, used, 1.5) - _local_mean(image, used, 5))[used])


def _trust(unexplained_mm: Array, used: Array) -> tuple[Array, float]:
    """Weights that mute what no motion explains, such as a vessel's flow; and the typical noise.

    A pair never counts as cleaner than real rescans, or its change itself would be muted.
    """
    nearby = _local_mean(unexplained_mm**2, used, 1.5)
    noise_mm = max(float(np.median(nearby[used])) ** 0.5, RESCAN_NOISE_MM)
    return used * np.sqrt(3 / (2 + nearby / noise_mm**2)), noise_mm


def _volume_ratio(inside: Array, motion: Array) -> float:
    """The mask's volume carried into the second scan, over that carried into the first."""
    within = inside > 0
    strain = np.moveaxis(np.array([np.gradient(part) for part in motion])[:, :, within], -1, 0)
    first, second = (inside[within] @ np.linalg.det(np.eye(3) + h * strain) for h in (-0.5, 0.5))
    return float(second / first)
