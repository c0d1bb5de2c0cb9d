"""Simulate a moving head, ghosts and noise in a scan: `spoil(scan, kind, severity, rng)`.

A 3D scan fills k-space one plane at a time along its slow phase-encoding axis. Each plane is taken
here from the whole image with the head in its pose of that moment, and the result is the magnitude.
The tools and tests measure with this. It shares no code with the package or with its augmentation.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import fft, ndimage

from hipposeg.core.geometry import Array, Volume

TURN_LEVELS = 5  # each costs a transform of the whole image; shifts are exact
PITCH, ROLL, YAW = range(3)


def _periodic(time: Array, rng: Generator) -> Array:
    return np.sin(2 * np.pi * (rng.uniform(6, 24) * time + rng.random()))


def _one_step(time: Array, rng: Generator) -> Array:
    return 2.0 * (time > 0.5 + rng.choice([-1, 1]) * rng.uniform(0.02, 0.2))


def _brief_jerks(time: Array, rng: Generator) -> Array:
    starts, lengths = rng.uniform(0.2, 0.8, (4, 1)), rng.uniform(0.02, 0.06, (4, 1))
    return 2.0 * ((starts < time) & (time < starts + lengths)).any(axis=0)


def _steady(time: Array, rng: Generator) -> Array:
    return 4 * time


def _random_walk(time: Array, rng: Generator) -> Array:
    walk = rng.standard_normal(len(time)).cumsum()
    return np.interp(time, np.linspace(0, 1, len(time)), walk / walk.std())


class Motion(NamedTuple):
    """How a head moves. `course` gives its excursion at each time from 0 to 1."""

    course: Callable[[Array, Generator], Array]
    turn_axis: int | None  # None draws one
    degrees_per_mm: float  # how far the head turns as it shifts by 1 mm


MOTIONS = {
    "tremor": Motion(_periodic, None, 0.0),
    "nod": Motion(_periodic, PITCH, 1.0),
    "shake": Motion(_periodic, YAW, 1.0),
    "step": Motion(_one_step, None, 0.7),
    "jerks": Motion(_brief_jerks, None, 0.7),
    "drift": Motion(_steady, None, 0.7),
    "wander": Motion(_random_walk, None, 0.7),
}
# Mild, moderate and severe, for each kind. A motion's severity is in mm: a periodic one swings that
# far each way, a step or jerk goes twice as far, a drift four times, and a wander has that SD.
SEVERITIES = dict.fromkeys(MOTIONS, (0.5, 1.0, 2.0)) | {
    "ghosts": (0.1, 0.2, 0.4),  # the depth of a periodic change in the signal, as from a pulse
    "ringing": (0.3, 0.45, 0.6),  # the share of k-space that is left out along the phase axis
    "noise": (0.04, 0.08, 0.16),  # the SD of Rician noise, as a share of `bright_tissue`
    "coil_noise": (0.04, 0.08, 0.16),  # the same, but coarser and strongest in the middle
}
KINDS = tuple(SEVERITIES)


def spoil(
    scan: Volume,
    kind: str,
    severity: float,
    rng: Generator,
    phase_axis: int | None = None,
    centric: bool = False,
) -> Volume:
    """The scan, upright and as float32, with one of KINDS at a severity (see SEVERITIES).

    `phase_axis` is 0 (left to right), 1 (back to front) or 2 (upwards), and is drawn by default.
    k-space is filled from one edge to the other, or from its centre outwards if `centric`.
    The anatomy stays in place, so the scan's labels still hold. One seed gives one course of motion
    at every severity.
    """
    upright = scan.upright()
    data = np.ascontiguousarray(upright.data, np.float32)
    axis = int(rng.integers(3)) if phase_axis is None else phase_axis
    frequency = fft.fftfreq(data.shape[axis])
    time = 2 * np.abs(frequency) if centric else frequency + 0.5
    if kind in MOTIONS:
        data = _moving(data, upright.spacing_mm, MOTIONS[kind], severity, axis, time, rng)
    elif kind == "ghosts":
        data = _weighted(data, 1 + severity * _periodic(time, rng), axis)
    elif kind == "ringing":
        data = _weighted(data, np.abs(frequency) <= (1 - severity) / 2, axis)
    elif kind in ("noise", "coil_noise"):
        data = _noisy(data, severity, kind == "coil_noise", rng)
    else:
        raise ValueError(f"No spoiling is called {kind}. Choose from {', '.join(KINDS)}.")
    return Volume(data.astype(np.float32), upright.voxel_to_world)


def bright_tissue(data: Array) -> float:
    """The upper quartile of the head's voxels: about white matter's level in a T1."""
    sample = data[::2, ::2, ::2]
    return float(np.percentile(sample[sample > sample.mean()], 75))


def _along(values: Array, axis: int) -> Array:
    return np.asarray(values, np.float32).reshape([-1 if a == axis else 1 for a in range(3)])


def _weighted(data: Array, weights: Array, axis: int) -> Array:
    return np.abs(fft.ifft(fft.fft(data, axis=axis) * _along(weights, axis), axis=axis))


def _noisy(data: Array, share: float, from_coils: bool, rng: Generator) -> Array:
    noise = rng.standard_normal((2, *data.shape), np.float32)
    if from_coils:
        noise = ndimage.gaussian_filter(noise, 0.5, axes=(1, 2, 3))
        noise /= noise.std()
        for axis, size in enumerate(data.shape):
            noise *= _along(np.exp(-(np.linspace(-1, 1, size) ** 2) / 2), axis)
    noise *= share * bright_tissue(data)
    return np.hypot(data + noise[0], noise[1])


def _moving(
    data: Array,
    spacing_mm: Array,
    motion: Motion,
    size_mm: float,
    axis: int,
    time: Array,
    rng: Generator,
) -> Array:
    """`time` says when each plane of k-space along `axis` is taken."""
    excursion = size_mm * motion.course(time, rng)
    # The planes near the centre of k-space decide where the head seems to lie.
    excursion -= np.average(excursion, weights=np.exp(-((fft.fftfreq(len(time)) / 0.12) ** 2)))
    turn_axis = int(rng.integers(3)) if motion.turn_axis is None else motion.turn_axis
    direction = rng.standard_normal(3)
    if motion.turn_axis is not None:  # a turn about the neck carries the brain across its axis
        direction[turn_axis] = 0
    direction /= np.linalg.norm(direction)

    degrees = motion.degrees_per_mm * excursion
    levels = np.linspace(degrees.min(), degrees.max(), TURN_LEVELS)
    nearest = np.abs(degrees[:, None] - levels).argmin(axis=1)
    planes = np.empty(data.shape, np.complex64)
    for level in np.unique(nearest):
        taken = (slice(None),) * axis + (nearest == level,)
        turned = _turned(data, spacing_mm, turn_axis, levels[level])
        planes[taken] = fft.fft(turned, axis=axis)[taken]
    others = [a for a in range(3) if a != axis]
    spectrum = fft.fftn(planes, axes=others, overwrite_x=True)
    for a, (size, mm) in enumerate(zip(data.shape, spacing_mm, strict=True)):
        cycles = _along(fft.fftfreq(size, mm), a) * _along(direction[a] * excursion, axis)
        spectrum *= np.exp(-2j * np.pi * cycles)
    return np.abs(fft.ifftn(spectrum, overwrite_x=True))


def _turned(data: Array, spacing_mm: Array, axis: int, degrees: float) -> Array:
    """The image turned about its centre, by three Fourier shears, which do not blur it."""
    if not degrees:
        return data
    one, other = (a for a in range(3) if a != axis)
    angle = np.radians(degrees)
    outer = (one, other, -np.tan(angle / 2))
    for moved, by, slope in (outer, (other, one, np.sin(angle)), outer):
        size = data.shape[moved]
        shift_mm = slope * spacing_mm[by] * (np.arange(data.shape[by]) - data.shape[by] / 2)
        cycles = _along(fft.rfftfreq(size, spacing_mm[moved]), moved) * _along(shift_mm, by)
        data = fft.irfft(fft.rfft(data, axis=moved) * np.exp(-2j * np.pi * cycles), size, moved)
    return data
