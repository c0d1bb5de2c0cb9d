"""Explain an image as a sum of known patterns, each multiplied by an unknown smooth field.

This is Gaussian-process regression. Each field is a cosine series whose prior is a Matérn
spectrum, and conjugate gradients find the most probable coefficients.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.sparse.linalg import LinearOperator, cg

from hipposeg.core.geometry import Array

SHORTEST_WAVE_VOXELS = 4
STEPS = 20  # for each call of `fit`, which starts from where the last one ended


class Prior(NamedTuple):
    """What a field is expected to be like, as standard deviations in the field's own unit."""

    mean: float  # of its mean over the grid
    ripple: float  # about that mean
    reach_voxels: float  # over which the ripple stays alike


class SmoothFields:
    """F fields on one grid (X, Y, Z), all zero at first."""

    def __init__(self, shape: Sequence[int], priors: Sequence[Prior]) -> None:
        counts = [2 * size // SHORTEST_WAVE_VOXELS for size in shape]
        self._cosines = [
            fft.dct(np.eye(size, dtype=np.float32), norm="ortho", axis=0)[:count]
            for size, count in zip(shape, counts, strict=True)
        ]
        waves = np.ix_(*(np.pi * np.arange(n) / s for n, s in zip(counts, shape, strict=True)))
        squared = waves[0] ** 2 + waves[1] ** 2 + waves[2] ** 2
        variances = []
        for prior in priors:
            spectrum = (1 + squared * prior.reach_voxels**2) ** -3.0
            spectrum *= prior.ripple**2 / spectrum.sum()
            spectrum[0, 0, 0] += prior.mean**2
            variances.append(spectrum * np.prod(shape))
        self._spread = np.sqrt(variances, dtype=np.float32)
        self._whitened = np.zeros_like(self._spread)

    def values(self) -> Array:
        """The fields (F, X, Y, Z)."""
        return self._to_grid(self._whitened)

    def fit(self, patterns: Array, target: Array, unpenalised: Array) -> tuple[Array, Array]:
        """Make the sum of `patterns` (F, X, Y, Z) times the fields match `target` (X, Y, Z).

        The caller scales both so that the noise is 1. Any multiple of the `unpenalised` patterns
        (U, X, Y, Z) may be added for free. Returns those multiples (U,), and the residual
        (X, Y, Z).
        """
        flat = unpenalised.reshape(len(unpenalised), -1)
        lengths = np.linalg.norm(flat, axis=1, keepdims=True) + np.float32(1e-12)
        units = (flat / lengths).astype(float)
        duals = (np.linalg.pinv(units @ units.T, 1e-8) @ units / lengths).astype(np.float32)

        def cleared(image: Array) -> Array:
            return np.asarray(image - ((duals @ image.ravel()) @ flat).reshape(image.shape))

        def explained(whitened: Array) -> Array:
            return np.asarray(np.einsum("fxyz,fxyz->xyz", patterns, self._to_grid(whitened)))

        def pulled(image: Array) -> Array:
            return self._from_grid(patterns * cleared(image)).ravel()

        strength = np.square(patterns).mean(axis=(1, 2, 3), keepdims=True)
        diagonal = (1 + strength * self._spread**2).ravel()
        shape = (diagonal.size, diagonal.size)
        solution, _ = cg(
            LinearOperator(shape, lambda c: c + pulled(explained(c)), dtype=np.float32),
            pulled(target),
            self._whitened.ravel(),
            rtol=1e-5,
            maxiter=STEPS,
            M=LinearOperator(shape, lambda c: c / diagonal, dtype=np.float32),
        )
        self._whitened = solution.reshape(self._spread.shape)
        rest = target - explained(solution)
        return duals @ rest.ravel(), cleared(rest)

    def _to_grid(self, whitened: Array) -> Array:
        x, y, z = self._cosines
        series = whitened.reshape(self._spread.shape) * self._spread
        along_x = (x.T @ series.reshape(len(series), len(x), -1)).reshape(-1, len(y), len(z))
        along_y = (y.T @ along_x).reshape(-1, len(z))
        return np.asarray((along_y @ z).reshape(len(series), x.shape[1], y.shape[1], -1))

    def _from_grid(self, fields: Array) -> Array:
        x, y, z = self._cosines
        along_z = (fields.reshape(-1, z.shape[1]) @ z.T).reshape(-1, y.shape[1], len(z))
        along_y = (y @ along_z).reshape(len(fields), x.shape[1], -1)
        return np.asarray((x @ along_y).reshape(self._spread.shape) * self._spread)
