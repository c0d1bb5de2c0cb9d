"""Find how the tissue round one hippocampus moved between two scans, and so its change in volume.

A year's atrophy moves the border by a few hundredths of a millimetre. A fit that only asks for a
smooth displacement rounds that off, as smoothing pulls towards no change. Here the displacement is
a smooth field plus a shift of the border along its normal, and the mean of that shift is left free,
so shrinking costs nothing. Differences in brightness, contrast, sharpness and ghosts are fitted
alongside, or they would pass for change. The masks only say where to look: the change comes from
the images.
"""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from hipposeg.core.geometry import Array, Volume, rotation, transform, translation
from hipposeg.longitudinal.fields import Prior, SmoothFields
from hipposeg.longitudinal.ghosts import find_ghosts
from hipposeg.longitudinal.images import ImagePair
from hipposeg.longitudinal.reference import are_equally_noisy, reference_image, shares_held
from hipposeg.pipeline.intensity import ScaledScan

LONG_AXIS_PITCH_DEGREES = -35  # in the template; a grid along it is smaller
REACH_MM = 8  # how far outside the mask the scans are compared
OUTLINE_BLUR_MM = 1.0  # rounds off a mask's voxel steps, which no tissue has
BORDER_DEPTH_MM = 1.5  # over which a shift of the border fades
DISPLACEMENT = Prior(mean=1.0, ripple=0.4, reach_voxels=30)  # mm, along each axis
BORDER_SHIFT = Prior(mean=1.0, ripple=0.06, reach_voxels=5)  # mm
SHADING = Prior(mean=0.0, ripple=0.15, reach_voxels=3)  # in SDs of the image
ASSUMED_NOISE_MM = 0.3  # as the shift that changes a typical edge as much
RESCAN_NOISE_MM = 0.14  # the noise measured in real rescans
MIN_GHOSTS_MM = 0.06  # with less, no head moved, and the ghosts' blur kernel only mimics the change
MAX_ROUNDS = 8
SETTLED = 5e-4  # of the volume, from one round to the next


class Mismatch(NamedTuple):
    """How two scans differ other than in shape.

    Each size is a root mean square, given as the shift that changes a typical edge as much.
    """

    noise_mm: float  # what the fit leaves unexplained; at least RESCAN_NOISE_MM
    ghosts_mm: float  # the ghosts and ringing that were taken out
    blur_mm: float  # the difference in sharpness that was taken out
    second_share: float  # of the noise and ghosts: about 0 if the first scan has all, 1 the second
    correlation: float  # of the scans' coarser details: near 1 for one contrast


@dataclass(frozen=True)
class Deformation:
    """One side of a pair, on a 1 mm grid (X, Y, Z) in the half-way space.

    x runs to the right, y forwards along the hippocampus, and z upwards.
    """

    image: Array  # the mean of the two scans, with mean 0 and SD 1 near the hippocampus
    inside: Array  # the mean of the two masks, from 0 to 1
    displacement_mm: Array  # (3, X, Y, Z), from the first scan to the second
    ratio: float  # the second scan's volume over the first's
    mismatch: Mismatch

    def outward_shift_mm(self) -> Array:
        """The displacement (X, Y, Z) along the mask's normal, less that of the whole mask."""
        whole = np.tensordot(self.displacement_mm, self.inside, 3) / self.inside.sum()
        normal = _outward(self.inside)
        normal /= np.linalg.norm(normal, axis=0) + 1e-6
        own = self.displacement_mm - whole[:, None, None, None]
        return np.asarray((own * normal).sum(axis=0))


def fit_deformation(
    scans: tuple[ScaledScan, ScaledScan],
    masks: tuple[Volume, Volume],
    halfway_to_world: tuple[Array, Array],
) -> Deformation | None:
    """Fit one side, or return None if the scans do not both show most of the hippocampus.

    `masks` are boolean and not empty, each in its own scan's world. Each scan moves by half of the
    displacement, so swapping them inverts `ratio`.
    """
    grid, inside = _mean_mask(masks, halfway_to_world)
    grid_to_worlds = halfway_to_world[0] @ grid, halfway_to_world[1] @ grid
    near = ndimage.distance_transform_edt(inside < 0.5) <= REACH_MM
    images = ImagePair(scans, grid_to_worlds, near)
    used = images.used
    if inside[used].sum() < inside.sum() / 2:
        return None
    ghosts = find_ghosts(scans, grid_to_worlds, used)
    normal = _outward(inside)
    shading = SHADING._replace(reach_voxels=SHADING.reach_voxels * images.voxel_mm)
    fields = SmoothFields(used.shape, [*[DISPLACEMENT] * 3, BORDER_SHIFT, shading])
    displacement, ratio = np.zeros((3, *used.shape), np.float32), np.inf
    robust, ones = used.astype(np.float32), np.ones(used.shape, np.float32)
    unexplained, noise_mm, has_ghosts = None, np.inf, False
    for _ in range(MAX_ROUNDS):
        first, second = images.aligned(displacement)
        mean = (first + second) / 2
        is_clean = noise_mm < 1.1 * RESCAN_NOISE_MM and not has_ghosts
        if unexplained is None or (is_clean and are_equally_noisy(mean, unexplained, used)):
            reference = mean
        else:
            reference = reference_image(mean, unexplained, used, reference)
        slope = _slope(reference)
        edge = _rms(np.linalg.norm(slope[:, used], axis=0))
        weight = robust / (ASSUMED_NOISE_MM * edge)
        blurs = _curvatures(reference) + ([ghosts.blur(reference)] if has_ghosts else [])
        multiples, residual = fields.fit(
            np.array([*slope, (normal * slope).sum(axis=0), ones]) * weight,
            (first - second + (slope * displacement).sum(axis=0)) * weight,
            unpenalised=np.array([*ghosts.images, *blurs, ones, reference, reference**2]) * weight,
        )
        found = fields.values()
        displacement = found[:3] + found[3] * normal
        residual = np.divide(residual, weight, out=np.zeros_like(residual), where=used)
        robust, noise_mm = _robust_weights(residual / edge, used)
        unexplained = (residual + found[4]) * used
        ghost = np.tensordot(multiples[:2], ghosts.images, 1)
        has_ghosts = has_ghosts or _fine_rms(ghost, used) / edge > MIN_GHOSTS_MM
        before, ratio = ratio, _volume_ratio(inside, displacement)
        if abs(ratio / before - 1) < SETTLED:
            break
    blur = np.tensordot(multiples[2 : 2 + len(blurs)], blurs, 1)
    details = [_details(image, used) for image in (first - ghost / 2, second + ghost / 2)]
    mismatch = Mismatch(
        noise_mm=noise_mm * images.voxel_mm**0.5,  # coarse voxels give fewer independent samples
        ghosts_mm=_fine_rms(ghost, used) / edge,
        blur_mm=_fine_rms(blur, used) / edge,
        second_share=0.5 - float(shares_held(mean, [residual + ghost], used, reference)[0]),
        correlation=float(np.corrcoef(details)[0, 1]),
    )
    return Deformation(mean, inside, displacement, ratio, mismatch)


def _mean_mask(
    masks: tuple[Volume, Volume], halfway_to_world: tuple[Array, Array]
) -> tuple[Array, Array]:
    """A grid round both masks: its transform to the half-way space, and their mean."""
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
    return frame @ translation(low), np.clip(3 * rounded - 1, 0, 1)  # sharp again


def _outward(inside: Array) -> Array:
    """The mask's normal (3, X, Y, Z): about 1 long on the border, and fading away from it."""
    slope = np.gradient(ndimage.gaussian_filter(inside, BORDER_DEPTH_MM))
    return np.asarray(np.array(slope) * -BORDER_DEPTH_MM * np.sqrt(2 * np.pi), np.float32)


def _rms(values: Array) -> float:
    return float(np.sqrt(np.square(values).mean()))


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


def _fine_rms(image: Array, used: Array) -> float:
    """The root mean square of the used voxels, less their shading."""
    return _rms((image - _local_mean(image, used, 3))[used])


def _details(image: Array, used: Array) -> Array:
    """The used voxels, less both noise and shading."""
    return np.asarray((_local_mean(image, used, 1.5) - _local_mean(image, used, 5))[used])


def _robust_weights(residual_mm: Array, used: Array) -> tuple[Array, float]:
    """Weights that mute what the fit cannot explain, such as a vessel's flow; and the noise.

    A pair never counts as cleaner than real rescans, or its change itself would be muted.
    """
    nearby = _local_mean(residual_mm**2, used, 1.5)
    noise_mm = max(float(np.median(nearby[used])) ** 0.5, RESCAN_NOISE_MM)
    return used * np.sqrt(3 / (2 + nearby / noise_mm**2)), noise_mm


def _volume_ratio(inside: Array, displacement: Array) -> float:
    """The mask's volume carried into the second scan, over that carried into the first."""
    within = inside > 0
    slopes = np.array([np.gradient(part) for part in displacement])
    strain = np.moveaxis(slopes[:, :, within], -1, 0)
    first, second = (inside[within] @ np.linalg.det(np.eye(3) + h * strain) for h in (-0.5, 0.5))
    return float(second / first)
