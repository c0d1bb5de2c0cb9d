"""Improve a guess by damped least squares on the intensities (inverse-compositional Gauss-Newton).

`refine` fits a template whose intensities are known. `refine_tissues` fits the tissue maps, and
estimates each tissue's brightness as it goes, so it suits any contrast.
"""

import numpy as np

from hipposeg.core.geometry import Array, Volume, affine, translation
from hipposeg.pipeline.registration.fit import SCALE_LIMITS, Fit, sample
from hipposeg.pipeline.template import Points, gram_of
from hipposeg.pipeline.tissues import TissuePoints

ROUNDS = 15
MAX_STEP_MM = 6.0
IS_LINEAR = np.tile([1, 1, 1, 0], 3)  # of an affine's 12 entries, those that are not its shift
OUTLIER_SD = 2.5  # a point that misses by this many robust SDs gets half the weight


def refine(image: Volume, points: Points, start: Array, stiffness: float = 0.0) -> Fit:
    """Fit from the transform `start`. `stiffness` pulls the linear part back to `start`'s."""
    columns, gram = points.columns, points.gram
    n = len(columns) - 12  # those that give the appearance
    current, moved_mm = start, np.inf
    for remaining in range(ROUNDS, -1, -1):
        values = sample(image, current, points.places_mm)
        unseen = np.isnan(values)
        if _is_lost(values, unseen):
            return Fit(current, 0.0, 1 - unseen.mean())
        values[unseen] = 0
        normal = gram - gram_of(columns.compress(unseen, axis=1))
        target = (columns @ values).astype(float)
        gains = np.linalg.lstsq(normal[:n, :n], target[:n])[0]
        if not remaining or moved_mm < 0.03 or gains[0] <= 0:
            break
        drift = _drift(start, current, points.centre_mm)
        change = _change(normal, target / gains[0], np.diag(gram)[n:], drift, stiffness)
        current, moved_mm = _moved(current, change, points.centre_mm)
    # r² is that of the template once the gain is allowed for: a slope alone explains nothing.
    seen = ~unseen
    slope = gains[1:4].astype(np.float32) @ columns[1:4]
    r = np.corrcoef((values - slope)[seen], points.values[seen])[0, 1]
    return Fit(current, float(max(r, 0) ** 2), float(seen.mean()))


def refine_tissues(image: Volume, points: TissuePoints, start: Array, stiffness: float) -> Fit:
    """As `refine`. Points that fit badly, such as tumour or vessels, count less, in r² too."""
    tissues = len(points.shares)
    appearance = np.concatenate([points.shares, points.offsets[:3] / 100])
    weights = np.ones(len(points.places_mm), np.float32)
    current, moved_mm = start, np.inf
    for remaining in range(ROUNDS, -1, -1):
        values = sample(image, current, points.places_mm)
        unseen = np.isnan(values)
        if _is_lost(values, unseen):
            return Fit(current, 0.0, 1 - unseen.mean())
        values[unseen] = weights[unseen] = 0
        weighted = appearance * weights
        gains = np.linalg.lstsq(weighted @ appearance.T, weighted @ values)[0]
        residuals = np.abs(values - gains @ appearance)
        spread = 1.48 * np.median(residuals[~unseen]) + 1e-6
        weights = ~unseen / (1 + (residuals / (OUTLIER_SD * spread)) ** 2)
        if not remaining or moved_mm < 0.1:
            break
        slopes = np.tensordot(gains[:tissues], points.slopes, 1)
        columns = np.concatenate([appearance, (slopes[:, None] * points.offsets).reshape(12, -1)])
        weighted = columns * weights
        normal, target = (weighted @ columns.T).astype(float), (weighted @ values).astype(float)
        drift = _drift(start, current, points.centre_mm)
        change = _change(normal, target, np.diag(normal)[-12:], drift, stiffness)
        current, moved_mm = _moved(current, change, points.centre_mm)
    slope = gains[tissues:] @ appearance[tissues:]
    spreads = np.cov(values - slope, gains[:tissues] @ points.shares, aweights=weights)
    r2 = spreads[0, 1] ** 2 / max(spreads[0, 0] * spreads[1, 1], 1e-20)
    fluid, _, white = (gains[:3] / max(gains[1], 1e-6)).tolist()
    return Fit(current, float(r2), 1 - float(unseen.mean()), (fluid, white))


def _is_lost(values: Array, unseen: Array) -> bool:
    """Whether the points have left the field of view, or lie in a blank part of it."""
    if np.count_nonzero(unseen) > 0.8 * len(values):
        return True
    return bool(np.fmax.reduce(values) - np.fmin.reduce(values) < 1e-3)


def _drift(start: Array, current: Array, centre_mm: Array) -> Array:
    """The 12 entries by which `current` differs from `start`, about the centre of the points."""
    to_centre = translation(centre_mm)
    moved = np.linalg.inv(start @ to_centre) @ current @ to_centre
    return np.asarray(moved - np.eye(4))[:3].ravel()


def _change(normal: Array, target: Array, scale: Array, drift: Array, stiffness: float) -> Array:
    """Solve normal equations whose last 12 unknowns are a small affine, and return that (3, 4)."""
    pull = stiffness * scale * IS_LINEAR
    normal, target = normal.copy(), target.copy()
    normal[-12:, -12:] += np.diag(pull + 1e-3 * scale)
    target[-12:] += pull * drift
    return np.reshape(np.linalg.lstsq(normal, target)[0][-12:], (3, 4))


def _moved(current: Array, change: Array, centre_mm: Array) -> tuple[Array, float]:
    """The transform after a limited step, and the length in mm of the step that was asked for."""
    length_mm = float(np.linalg.norm(change * [40, 40, 40, 1]))
    step = np.eye(4)
    step[:3] += change * min(1.0, MAX_STEP_MM / max(length_mm, 1e-9))
    to_centre = translation(centre_mm)
    moved = current @ to_centre @ np.linalg.inv(step)
    u, scales, vt = np.linalg.svd(moved[:3, :3])
    limited = affine(u * np.clip(scales, *SCALE_LIMITS) @ vt, moved[:3, 3])
    return limited @ translation(-centre_mm), length_mm
