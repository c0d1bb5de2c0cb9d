"""Tell T1, T2 and FLAIR apart, from each tissue's brightness in a registered brain.

Two estimates are averaged, since their faults differ. The fits round the hippocampi separate the
tissues well, but a temporal tumour misleads them. Medians over the whole brain are robust, but
mix the tissues.
"""

from dataclasses import replace

import numpy as np

from hipposeg.core.geometry import Array
from hipposeg.pipeline import tissues
from hipposeg.pipeline.registration.fit import Registration, sample

WHITE_IN_T1 = 1.025  # over grey matter, at least
UNCLEAR = 0.015  # to either side of that
FLUID_IN_T2 = 1.08  # over grey matter, at least
WHOLE_BRAIN_WEIGHT = 0.5  # against the r² of the better side
LOWER_BRAIN_MM = 5.0  # white matter lesions are rare below this height in the template


def with_contrast(registration: Registration) -> Registration:
    """A registration by tissues, with `contrast` and `is_contrast_clear` measured."""
    fits = registration.sides.values()
    trust = np.array([fit.r2**2 for fit in fits])
    local = trust @ np.array([fit.levels for fit in fits]) / trust.sum()
    whole = _median_levels(registration)
    estimates = [local, np.where(np.isnan(whole), local, whole)]
    fluid, white = np.average(estimates, 0, [registration.best_r2, WHOLE_BRAIN_WEIGHT]).tolist()
    if fluid > FLUID_IN_T2 and white < WHITE_IN_T1:
        return replace(registration, contrast="t2")
    return replace(
        registration,
        contrast="t1" if white > WHITE_IN_T1 else "flair",
        is_contrast_clear=abs(white - WHITE_IN_T1) > UNCLEAR,
    )


def _median_levels(registration: Registration) -> Array:
    """Fluid's and white matter's brightness over grey matter's; NaN for what is out of view."""
    places, shares = tissues.deep_brain()
    values = sample(registration.image, registration.whole.template_to_world, places)
    fluid, grey, white = (shares > [[0.75], [0.8], [0.85]]) & np.isfinite(values)
    lower = places[:, 2] < LOWER_BRAIN_MM
    medians = [
        np.median(values[chosen]) if chosen.any() else np.nan
        for chosen in (fluid, white & lower, grey & lower)
    ]
    return np.asarray(medians[:2] / np.maximum(medians[2], 1e-6))
