"""Measure how much the head moved, from the ghosts inside the brain.

A scanner fills k-space one plane at a time along its phase-encoding axis. If the head moves
meanwhile, every edge leaves faint copies of itself along that axis, displaced sideways by about as
much as the head moved. So the brain's fine detail correlates with the detail further along that
one axis. Anatomy has no such correlation beyond a few millimetres, whatever the person's age, and
noise has none at all. The air is never a witness, so stripped and defaced scans are measured too.
"""

from typing import NamedTuple

import numpy as np

from hipposeg.core.fourier import fast_size, image_of, spectrum_of
from hipposeg.core.geometry import Array, Volume, transform
from hipposeg.pipeline import template
from hipposeg.pipeline.registration import Registration

# The box that is read, in the template's millimetres. It holds the scalp, whose ghosts are strong.
BOX_MM = np.array([[-82, -112, -50], [82, 82, 76]])
MIDLINE_MM = 7  # the falx is flat, and so correlates with itself along two axes
QUIET, LOUD = 0.15, 15.0  # no variance counts as less or more, in multiples of the brain's median
# In voxels of about 2 mm:
NEAREST_LAG = 3  # along the axis; anatomy still correlates with itself at shorter lags
FURTHEST_SHIFT = 3  # across the axis
HALF_WIDTH = 8  # of the part of the correlation that is whitened
CORE_SD = 3.0  # of its central peak, which gives the anatomy's spectrum
CHANCE_SDS = 3.75  # a correlation counts by as much as it passes so many standard errors
LEAST_SHIFT_MM = 2.0  # a ghost that lies straight along the axis counts as shifted by this much
WITHOUT_RINGING = np.array([-1, 4, 10, 4, -1]) / 16  # a filter that stops only the finest waves
GAIN = 32.0  # set so that a head that swings by 1 mm each way reads about 1


class Motion(NamedTuple):
    """About how far the head moved, in mm; both are 0 for a still one."""

    mm: float
    # The same, with each ghost weighted by its nearness. A slow move leaves near ghosts, and those
    # shift a border more than a tremor's far ones do.
    near_mm: float


def measure_motion(registration: Registration) -> Motion | None:
    """The result is None if little brain is in view."""
    image, brain = _head_and_brain(registration)
    if brain.sum() < 1000 or min(brain.shape) < 2 * HALF_WIDTH:
        return None
    detail = _laplacian(image.data)
    variance = _blurred(detail * detail)
    plainest, usual = np.percentile(variance[brain][::7], [10, 50]).astype(np.float32) + 1e-12
    # A ghost shows best where the brain is plain, and comes from wherever the edges are strong.
    weights = brain / (variance + QUIET * usual)
    targets, sources = detail * weights, detail / np.sqrt(1 + variance / (LOUD * usual))
    shape = [fast_size(n) for n in detail.shape]
    spectrum = spectrum_of(targets, shape).conj()
    spectrum *= spectrum_of(sources, shape)
    correlation = image_of(spectrum, shape)
    targets *= targets
    sources *= sources
    found = []
    for axis in range(3):
        line_power = sources.mean(axis)
        scale = float((weights.sum(axis) * line_power).sum()) + 1e-12
        error = np.sqrt((targets.sum(axis) * line_power).sum()) / scale
        ghosts = _whitened_tube(np.moveaxis(correlation, axis, 2)) / scale
        found.append(_spread_mm(ghosts, error, np.delete(image.spacing_mm, axis)))
    _, second, most = np.sort(found, axis=0)
    excess = np.sqrt(most**2 - second**2)  # what two axes share is no motion, which has only one
    # Large turns smear their ghosts past finding, but these still fill the brain's plainest parts.
    mm, near_mm = (GAIN * excess * (plainest / usual) ** 1.5).tolist()
    return Motion(mm, min(near_mm, mm))


def _head_and_brain(registration: Registration) -> tuple[Volume, Array]:
    """The head at about 2 mm, and a mask on its grid of the brain's inside, off the midline."""
    to_world, whole = registration.whole.template_to_world, registration.image
    centre, reach = BOX_MM.mean(axis=0), np.diag(np.ptp(BOX_MM, axis=0) / 2)
    faces = transform(to_world, centre + np.vstack([reach, -reach]))
    image = whole.part(whole.box_around(faces))
    places = template.rough_t1().points.places_mm  # 6 mm apart, and as far from the surface
    places = places[np.abs(places[:, 0]) > MIDLINE_MM]
    voxels = np.rint(transform(np.linalg.inv(image.voxel_to_world) @ to_world, places)).astype(int)
    # The detail of the outermost voxels is unknown, so the mask stops short of them.
    is_inside = ((voxels > 1) & (voxels < np.subtract(image.data.shape, 2))).all(axis=1)
    brain = np.zeros(image.data.shape, bool)
    brain[*voxels[is_inside].T] = True
    for axis in range(3):
        brain |= np.roll(brain, 1, axis) | np.roll(brain, -1, axis)
    return image, brain & (image.data > 0)


def _laplacian(data: Array) -> Array:
    """How far each voxel lies above its six neighbours; 0 on the array's faces."""
    flat = data.ravel()  # one long row is quicker than many short ones
    found: Array = 6 * flat
    for step in (data[0].size, data.shape[2], 1):
        found[:-step] -= flat[step:]
        found[step:] -= flat[:-step]
    found = found.reshape(data.shape)
    for axis in range(3):
        found.swapaxes(0, axis)[[0, -1]] = 0
    return found


def _blurred(data: Array) -> Array:
    """Smoothed by 1, 2, 1 along each axis, in a fifth of the time that SciPy's filters take."""
    flat = data.ravel()
    for step in np.array(data.strides) // data.itemsize:  # the array's faces are blank
        total = flat + flat
        total[step:] += flat[:-step]
        total[:-step] += flat[step:]
        flat = total
    flat /= 64
    return flat.reshape(data.shape)


def _whitened_tube(correlation: Array) -> Array:
    """The correlation round its last axis, as it would be if the anatomy's spectrum were flat.

    Without this, smooth scans and sharp ones would differ. Lags are in the FFT's order.
    """
    across = _lags(2 * HALF_WIDTH)
    tube = correlation[np.ix_(across, across)]
    x, y, z = np.ix_(*map(_lags, tube.shape))
    power = np.abs(spectrum_of(tube * np.exp(-(x**2 + y**2 + z**2) / (2 * CORE_SD**2))).real)
    gain = 1 / (power / (power.mean() + 1e-12) + 0.1)
    return image_of(spectrum_of(tube) * gain, tube.shape)


def _spread_mm(ghosts: Array, error: float, spacing_mm: Array) -> Array:
    """The ghosts' strength times their sideways shift, as a root sum of squares (2,).

    The first sum is plain, and the second is weighted by nearness.
    Strength alone levels off once the head moves by a voxel, but the shift goes on growing.
    `spacing_mm` is that of the first two axes, and `error` is one value's standard error.
    """
    x, y, lag = np.ix_(*map(_lags, ghosts.shape))
    is_ghost = (x**2 + y**2 <= FURTHEST_SHIFT**2) & (np.abs(lag) >= NEAREST_LAG)
    shift_mm2 = LEAST_SHIFT_MM**2 + (x * spacing_mm[0]) ** 2 + (y * spacing_mm[1]) ** 2
    # A scanner's own ringing lies straight along an axis too, but alternates from voxel to voxel.
    ghosts = ghosts * is_ghost
    ghosts[0, 0] = np.convolve(ghosts[0, 0], WITHOUT_RINGING, "same")
    power = np.maximum(ghosts**2 - (CHANCE_SDS * error) ** 2, 0)
    by_lag = (power * shift_mm2 * is_ghost).sum(axis=(0, 1))
    nearness = NEAREST_LAG / np.maximum(np.abs(lag.ravel()), NEAREST_LAG)
    return np.sqrt([by_lag.sum(), by_lag @ nearness**2])


def _lags(size: int) -> Array:
    return np.asarray(np.fft.ifftshift(np.arange(size) - size // 2))
