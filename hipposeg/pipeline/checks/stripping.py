"""Tell whether skull stripping has cut into the brain, which shrinks the fit and the masks.

Atrophy also leaves a small brain, and a hand-drawn mask a shallow base. So no sign counts alone.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np

from hipposeg.core.geometry import Array, affine, transform, turn_of
from hipposeg.core.verdict import Cause, Finding
from hipposeg.pipeline import half_heads
from hipposeg.pipeline.cranium import STRIPPED, Cranium
from hipposeg.pipeline.registration import Registration, sample
from hipposeg.pipeline.template import HIPPOCAMPUS_MM

BRAIN_EDGE = 0.4  # in the flattened scan, where tissue is 1
# The share of the cavity that the network draws round a stripped brain, and finds empty.
WIDE_GAP, FAIR_GAP, SOME_GAP = 0.15, 0.12, 0.09
SHALLOW_BASE_MM = 35.0  # of `base_depth_mm`, which is about 42 in a well stripped brain
THIN_CORTEX = 0.085  # of `_cortex_shade`, which is about 0.14 there


def of_stripping(registration: Registration, cranium: Cranium) -> Iterator[Finding]:
    if (
        cranium.reason == STRIPPED
        and cranium.missing_share > WIDE_GAP
        and base_depth_mm(registration) < SHALLOW_BASE_MM
        and has_lost_surface(registration, cranium)
    ):
        yield Finding(
            "warn",
            "Skull stripping has cut deep into the brain, so the volumes may be too low. Give the "
            "scan with its skull.",
            cause=Cause.PROCESSED,
        )


def has_lost_surface(registration: Registration, cranium: Cranium) -> bool:
    """Whether a stripped brain lacks its outer millimetres, even if too few to warn of."""
    if registration.by_tissues:  # its cortex need not be darker than its white matter
        return cranium.missing_share > FAIR_GAP
    return cranium.missing_share > SOME_GAP and _cortex_shade(registration) < THIN_CORTEX


def base_depth_mm(registration: Registration) -> float:
    """How much tissue lies below the hippocampi and in front of them, at the template's size."""
    fan = [(x, y, -1) for x, y in product((-0.6, -0.3, 0), (0, 0.3, 0.6, 0.9))]
    depths = []
    for side, fit in registration.sides.items():
        axes = turn_of(fit.template_to_world) @ np.diag([1 if side == "left" else -1, 1, 1])
        frame = affine(axes, transform(fit.template_to_world, HIPPOCAMPUS_MM[side]))
        # What is out of view may be tissue.
        is_empty = _rays(registration, frame, np.array(fan), 60) < 0.75 * BRAIN_EDGE
        depths.append(np.median((~is_empty).sum(axis=1)) / np.cbrt(fit.scales.prod()))
    return float(np.mean(depths))


def _cortex_shade(registration: Registration) -> float:
    """How much darker a stripped T1 is 2 mm under its top than 5 mm under; white matter is 1."""
    fan = np.array([*product(range(-7, 8), range(-7, 8), (2, 7))])
    inwards = np.nan_to_num(_rays(registration, half_heads.frame(registration), fan, 120))[:, ::-1]
    depths = (inwards > BRAIN_EDGE).argmax(axis=1)[:, None] + np.arange(20)
    under = np.take_along_axis(inwards, np.minimum(depths, inwards.shape[1] - 1), axis=1)
    white = np.maximum(np.percentile(under[:, 4:], 85, axis=1), BRAIN_EDGE)
    return float(np.median(under[:, 5] / white) - np.median(under[:, 2] / white))


def _rays(registration: Registration, frame: Array, directions: Array, length_mm: int) -> Array:
    """The flattened scan at each millimetre from a frame's origin, for directions (N, 3)."""
    units = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    places = units[:, None] * np.arange(length_mm)[:, None]
    return sample(registration.image, frame, places.reshape(-1, 3)).reshape(-1, length_mm)
