"""Decide whether a result can be trusted, and say why not. `docs/quality.md` gives the reasons.

Small or unequal hippocampi are what users look for, so size alone never counts against a scan.
"""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

import numpy as np
from scipy import ndimage

from hipposeg.core.geometry import Volume, transform
from hipposeg.pipeline import template
from hipposeg.pipeline.failed_fit import explain_failed_fit
from hipposeg.pipeline.intensity import ScaledScan
from hipposeg.pipeline.registration import Registration, sample
from hipposeg.pipeline.segment import Hippocampus

Status = Literal["ok", "warn", "failed"]


class Finding(NamedTuple):
    """What one check found. `side` is "left" or "right", or None if it concerns the whole scan."""

    status: Status
    reason: str
    side: str | None = None


class Limits(NamedTuple):
    """A measure for which higher is better, and the levels below which it warns and fails."""

    warn: float
    fail: float

    def status(self, value: float) -> Status:
        return "ok" if value >= self.warn else "warn" if value >= self.fail else "failed"


FIELD_OF_VIEW_MM = (90, 1000)  # its longest side: over both temporal lobes, under a bore
THICK_MM, TOO_THICK_MM = 2.5, 8.0  # a hippocampus is about 10 mm from top to bottom
FIT = Limits(0.45, 0.3)
WHOLE_FIT = 0.15
CONFIDENCE = Limits(0.835, 0.6)
AGREEMENT = Limits(0.92, 0.6)
TISSUE = Limits(0.85, 0.4)  # partial volume alone darkens a tenth of a thin hippocampus
FLUID = 0.7  # of the grey matter nearby
MIN_TISSUE_CONTRAST = 0.03  # white matter over grey, less 1
ADULT_SCALE = (0.72, 1.12)  # of the template: brains of about 700 to 2,600 ml
MAX_STRETCH = 1.4  # between the most and the least stretched direction
MAX_TILT_DEGREES = 65  # more than a head coil allows, and less than a swapped axis gives
MAX_DRIFT_MM = 10.0
WHOLE_BRAIN_SEEN = 0.85
LARGEST_MM3 = 7000
TRACE_MM3 = 300  # under a fifth of the smallest in dementia: nothing was really found


def verdict(statuses: Iterable[Status]) -> Status:
    """The worst of them."""
    seen = set(statuses)
    return "failed" if "failed" in seen else "warn" if "warn" in seen else "ok"


def failures(findings: Iterable[Finding]) -> list[str]:
    return [finding.reason for finding in findings if finding.status == "failed"]


def is_head_sized(scan: Volume, slack: float = 1) -> bool:
    longest = (scan.spacing_mm * scan.data.shape).max()
    return bool(FIELD_OF_VIEW_MM[0] / slack <= longest <= FIELD_OF_VIEW_MM[1])


def of_grid(scan: Volume) -> Iterator[Finding]:
    extent = scan.spacing_mm * scan.data.shape
    if not is_head_sized(scan):
        fault = "small" if extent.max() < FIELD_OF_VIEW_MM[0] else "large"
        size = " × ".join(f"{mm:.4g}" for mm in extent)
        yield Finding(
            "failed",
            f"The field of view, {size} mm, is too {fault} for a "
            "head. Give a whole-head T1, or correct the header's voxel size and units.",
        )
    elif (largest := scan.spacing_mm.max()) > THICK_MM:
        yield Finding(
            "failed" if largest > TOO_THICK_MM else "warn",
            f"Slices of {largest:.1f} mm are too thick for a trusted volume. Use a 1 mm scan.",
        )


def of_registration(scaled: ScaledScan, registration: Registration) -> Iterator[Finding]:
    fit = registration.worst_r2
    status = FIT.status(fit)
    if status == "failed" or registration.tissue_contrast < MIN_TISSUE_CONTRAST:
        yield Finding("failed", explain_failed_fit(scaled, registration))
        return
    if status == "warn":
        yield Finding(
            "warn",
            f"The template fits poorly round a hippocampus (r² {fit:.2f}), as with noise, "
            "motion or a lesion. Look at the overlay.",
        )
    elif registration.whole.r2 < WHOLE_FIT:
        yield Finding(
            "warn",
            f"The template fits the whole brain poorly (r² {registration.whole.r2:.2f}), so the "
            "head size is unreliable. Look at the overlay.",
        )
    scales = registration.whole.scales
    size = scales.prod() ** (1 / 3)
    if registration.is_at_scale_limit:
        yield Finding(
            "failed", "The brain's size is impossible. Correct the voxel size in the header."
        )
    elif not ADULT_SCALE[0] < size < ADULT_SCALE[1] or scales[0] > MAX_STRETCH * scales[2]:
        yield Finding(
            "warn",
            "The brain's size or proportions are not an adult's. Check the header's voxel size.",
        )
    if (tilt := registration.tilt_degrees) > MAX_TILT_DEGREES:
        yield Finding(
            "warn",
            f"The head is turned by {tilt:.0f}°. If it did not lie so, the header's orientation is "
            "wrong, and left and right may be too.",
        )
    if (drift := registration.drift_mm) > MAX_DRIFT_MM:
        yield Finding(
            "warn",
            f"A hippocampus lies {drift:.0f} mm from its usual place in the brain. "
            "Look at the overlay.",
        )


def of_hippocampus(
    side: str, found: Hippocampus, grid: Volume, registration: Registration
) -> Iterator[Finding]:
    size = found.mask.sum() * grid.voxel_mm3
    if size < TRACE_MM3:
        yield Finding(
            "failed", f"No {side} hippocampus was found. Look for a resection or a cut-off."
        )
        return
    if size > LARGEST_MM3:
        yield Finding(
            "warn", f"The {side} mask, {size:.0f} mm³, is too large. Check the voxel size."
        )
    tissue = tissue_share(side, found, grid, registration)
    if (status := TISSUE.status(tissue)) != "ok":
        yield Finding(
            status,
            f"{1 - tissue:.0%} of the {side} mask is as dark as fluid, so its volume is too high. "
            "Look for a resection, a cyst or extreme atrophy.",
        )
    if all(view.is_cut for view in found.views):
        yield Finding(
            "warn", f"The {side} hippocampus runs past its crop, so its volume is too low."
        )
    if _meets_edge(found):
        yield Finding(
            "warn", f"The {side} hippocampus is cut off by the field of view or by blank voxels."
        )
    sure = confidence(found)
    if (status := verdict([CONFIDENCE.status(sure), AGREEMENT.status(found.agreement)])) != "ok":
        yield Finding(
            status,
            f"The network is unsure of the {side} hippocampus (confidence {sure:.2f}, "
            f"agreement {found.agreement:.2f}). Look for noise, motion or unusual anatomy.",
        )


def score(registration: Registration, sides: Iterable[Hippocampus]) -> float:
    """From 0 to 1, for ranking scans: the worse side's confidence × agreement, less a poor fit."""
    network = min((confidence(found) * found.agreement for found in sides), default=0.0)
    return network * min(1.0, registration.worst_r2 / 0.6)


def confidence(found: Hippocampus) -> float:
    """The Dice that the network's own probabilities expect of its mask."""
    expected = []
    for view in found.views:
        probability, mask = 1 - view.output.probabilities[0], view.mask
        doubted = probability[probability > 0.05].sum()
        expected.append(2 * probability[mask].sum() / max(doubted + mask.sum(), 1))
    return float(np.mean(expected))


def tissue_share(side: str, found: Hippocampus, grid: Volume, registration: Registration) -> float:
    """The share of the mask that is not fluid. A network can fill a cavity and be sure of it."""
    points = transform(grid.part(found.box).voxel_to_world, np.argwhere(found.mask))
    values = sample(registration.image, np.eye(4), points)
    return 1 - float((values < FLUID * registration.level(side, template.GREY_MATTER)).mean())


def _meets_edge(found: Hippocampus) -> bool:
    """Whether the mask borders on voxels outside the scan, or on a flat block of padding."""
    view = found.views[-1]
    rim = ndimage.binary_dilation(view.mask, iterations=2)
    blank = ndimage.binary_erosion(np.nan_to_num(view.image) == 0, border_value=1)
    outside = np.isnan(view.image) | ndimage.binary_dilation(blank)
    # A stripped brain is blank beside its hippocampus too, but not straight across it.
    beyond = sum(
        np.expand_dims(outside.mean(axis=others) > 0.9, others)
        for others in ((1, 2), (0, 2), (0, 1))
    )
    return bool((rim & (np.isnan(view.image) | (beyond > 0))).sum() > 10)
