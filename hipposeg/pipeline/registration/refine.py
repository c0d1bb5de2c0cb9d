"""Improve a guess by damped least squares on the intensities (inverse-compositional Gauss-Newton).

`refine` fits a template whose intensities are known. `refine_tissues` fits the tissue maps, and
estimates each tissue's brightness as it goes, so it suits any contrast.
"""

import numpy as np

from hipposeg.core.geometry import Array, Volume, translation
from hipposeg.pipeline.registration.fit import SCALE_LIMITS, Fit, sample
from hipposeg.pipeline.template import Points, gram_of
from hipposeg.pipeline.tissues import TissuePoints

ROUNDS = 15
MAX_STEP_MM = 6.0
IS_LINEAR = np.tile([1, 1, 1, 0], 3)  # of an affine's 12 entries, those that are not its shift
LEVERS_MM = np.array([40.0, 40.0, 40.0, 1.0])  # how far each column of a step moves a usual point
STILL = np.eye(4)
OUTLIER_SD = 2.5  # a point that misses by this many robust SDs gets half the weight


def refine(image: Volume, points: Points, start: Array, stiffness: float = 0.0) -> Fit:
    """Fit from the transform `start`. `stiffness` pulls the linear part back to `start`'s."""
    columns, gram = points.columns, points.gram
    n = len(columns) - 12  # those that give the appearance
    walk = _Walk(start, points.centre_mm, stiffness)
    for remaining in range(ROUNDS, -1, -1):
        values = sample(image, walk.current, points.places_mm)
        unseen = np.isnan(values)
        if _is_lost(values, unseen):
            return Fit(walk.current, 0.0, 1 - unseen.mean())
        normal = gram
        if unseen.any():
            values[unseen] = 0
            normal = gram - gram_of(columns.compress(unseen, axis=1))
        target = (columns @ values).astype(float)
        # `normal` is of the template alone, and of a fifth of its points or more: never singular.
        gains = np.linalg.solve(normal[:n, :n], target[:n])
        if not remaining or walk.moved_mm < 0.03 or gains[0] <= 0:
            break
        walk.move(np.linalg.solve(*walk.damped(normal, target / gains[0], gram.diagonal()[n:])))
    # r² is that of the template once the gain is allowed for: a slope alone explains nothing.
    seen = ~unseen
    slope = gains[1:4].astype(np.float32) @ columns[1:4]
    r = np.corrcoef((values - slope)[seen], points.values[seen])[0, 1]
    return Fit(walk.current, float(max(r, 0) ** 2), float(seen.mean()))


def refine_tissues(image: Volume, points: TissuePoints, start: Array, stiffness: float) -> Fit:
    """As `refine`. Points that fit badly, such as tumour or vessels, count less, in r² too."""
    tissues = len(points.shares)
    appearance = np.concatenate([points.shares, points.offsets[:3] / 100])
    weights = np.ones(len(points.places_mm), np.float32)
    walk = _Walk(start, points.centre_mm, stiffness)
    for remaining in range(ROUNDS, -1, -1):
        values = sample(image, walk.current, points.places_mm)
        unseen = np.isnan(values)
        if _is_lost(values, unseen):
            return Fit(walk.current, 0.0, 1 - unseen.mean())
        values[unseen] = weights[unseen] = 0
        weighted = appearance * weights
        gains = np.linalg.lstsq(weighted @ appearance.T, weighted @ values)[0]
        residuals = np.abs(values - gains @ appearance)
        spread = 1.48 * np.median(residuals[~unseen]) + 1e-6
        weights = ~unseen / (1 + (residuals / (OUTLIER_SD * spread)) ** 2)
        if not remaining or walk.moved_mm < 0.1:
            break
        slopes = np.tensordot(gains[:tissues], points.slopes, 1)
        columns = np.concatenate([appearance, (slopes[:, None] * points.offsets).reshape(12, -1)])
        weighted = columns * weights
        normal, target = (weighted @ columns.T).astype(float), (weighted @ values).astype(float)
        walk.move(np.linalg.lstsq(*walk.damped(normal, target, normal.diagonal()[-12:]))[0])
    slope = gains[tissues:] @ appearance[tissues:]
    spreads = np.cov(values - slope, gains[:tissues] @ points.shares, aweights=weights)
    r2 = spreads[0, 1] ** 2 / max(spreads[0, 0] * spreads[1, 1], 1e-20)
    fluid, _, white = (gains[:3] / max(gains[1], 1e-6)).tolist()
    return Fit(walk.current, float(r2), 1 - float(unseen.mean()), (fluid, white))


def _is_lost(values: Array, unseen: Array) -> bool:
    """Whether the points have left the field of view, or lie in a blank part of it."""
    if np.count_nonzero(unseen) > 0.8 * len(values):
        return True
    return bool(np.fmax.reduce(values) - np.fmin.reduce(values) < 1e-3)


class _Walk:
    """A transform on its way from `start`, by small affines about the centre of the points."""

    def __init__(self, start: Array, centre_mm: Array, stiffness: float) -> None:
        self.current, self.moved_mm = start, np.inf  # the length of the step last asked for
        self._centred, self._from_centre = start @ translation(centre_mm), translation(-centre_mm)
        self._to_start, self._stiffness = np.linalg.inv(self._centred), stiffness

    def damped(self, normal: Array, target: Array, scale: Array) -> tuple[Array, Array]:
        """Normal equations whose last 12 unknowns are a step, with a pull back to the start."""
        drift = (self._to_start @ self._centred - STILL)[:3].ravel()
        pull = self._stiffness * scale * IS_LINEAR
        normal, target = normal.copy(), target.copy()
        normal[-12:, -12:] += np.diag(pull + 1e-3 * scale)
        target[-12:] += pull * drift
        return normal, target

    def move(self, solution: Array) -> None:
        """Take the step that solves `damped`, as far as the limits allow."""
        change = solution[-12:].reshape(3, 4)
        self.moved_mm = float(np.linalg.norm(change * LEVERS_MM))
        step = STILL.copy()
        step[:3] += change * min(1.0, MAX_STEP_MM / max(self.moved_mm, 1e-9))
        self._centred = self._centred @ np.linalg.inv(step)
        u, scales, vt = np.linalg.svd(self._centred[:3, :3])
        self._centred[:3, :3] = u * scales.clip(*SCALE_LIMITS) @ vt
        self.current = self._centred @ self._from_centre
