"""Fourier transforms of real 3D arrays, in their own precision."""

import itertools
from collections.abc import Sequence

import numpy as np

from hipposeg.core.geometry import Array


def spectrum_of(data: Array, shape: Sequence[int] | None = None) -> Array:
    """As `rfftn`, of `data` padded with zeros to `shape`."""
    if shape and tuple(shape) != data.shape:  # NumPy would transform short lines one at a time
        data = np.pad(data, [(0, new - old) for old, new in zip(data.shape, shape, strict=True)])
    # Unless it is asked to scale, NumPy works in float64, which takes up to five times as long.
    spectrum = np.fft.rfft(data, norm="forward")
    for axis in (1, 0):
        np.fft.fft(spectrum, axis=axis, norm="forward", out=spectrum)
    spectrum *= data.size
    return spectrum


def image_of(spectrum: Array, shape: Sequence[int]) -> Array:
    """The inverse of `spectrum_of`. It overwrites `spectrum`."""
    for axis in (0, 1):
        np.fft.ifft(spectrum, axis=axis, out=spectrum)
    return np.fft.irfft(spectrum, shape[2])


def fast_size(least: int) -> int:
    """The first size from `least` on that has no prime factor over 5."""
    return next(size for size in itertools.count(max(least, 1)) if not pow(2 * 3 * 5, size, size))
