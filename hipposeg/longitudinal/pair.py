"""Compare two scans: check that they can be compared, then measure each side's change."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hipposeg.core.errors import HipposegError
from hipposeg.core.verdict import Finding, Limits
from hipposeg.longitudinal.conditions import differs
from hipposeg.longitudinal.deformation import (
    RESCAN_NOISE_MM,
    Deformation,
    Mismatch,
    fit_deformation,
)
from hipposeg.longitudinal.halfway import Halfway, find_halfway
from hipposeg.longitudinal.identity import fold_match
from hipposeg.longitudinal.visit import Visit

# docs/validation.md says how each of these was measured.
FOLD_MATCH = Limits(warn=0.8, fail=0.55)
THICK_FOLD_MATCH = Limits(warn=0.8, fail=0.4)  # one person can fall under 0.6; others stay at 0.25
THICK_MM = 3.5
RESCAN_MARGIN_PERCENT = 1.0  # half of the 95% interval, for scans as clean as the real rescans
GHOST_MARGIN, BLUR_MARGIN = 8.0, 3.0  # percent of margin for each mm of them; see `Mismatch`
SHARE_MARGIN = 0.15  # a known loss is found to within this share of it
MASK_MARGIN_PERCENT = 15.0  # half of the interval for a difference of two masks across contrasts
WIDE_MARGIN_PERCENT = 4.0  # about a year's loss in Alzheimer's disease
MIN_VOLUME_MM3 = 800  # less is a remnant, too thin for its border to be followed
MIN_CORRELATION = 0.95
MAX_CONTRAST_RATIO = 1.35
MAX_VOXEL_RATIO = 1.1
MAX_DRIFT_PERCENT = 4.0


@dataclass(frozen=True)
class Step:
    """One side's change in percent of the first scan's volume, ± `margin` for 95%.

    `deformation` is None if the images were too unlike to compare, and the masks were used.
    """

    percent: float
    margin: float
    deformation: Deformation | None


@dataclass(frozen=True)
class ScanPair:
    """`steps` has the sides that both scans have a mask for."""

    steps: dict[str, Step]
    halfway: Halfway
    fold_match: float
    findings: list[Finding]


def compare(first: Visit, second: Visit) -> ScanPair:
    """Raises if the scans are not of one person."""
    heads = first.head, second.head
    halfway = find_halfway(
        heads,
        (first.registration.whole.template_to_world, second.registration.whole.template_to_world),
    )
    match = fold_match(heads, halfway.template_fits)
    thickest_mm = max(visit.scaled.stored.spacing_mm.max() for visit in (first, second))
    if (THICK_FOLD_MATCH if thickest_mm > THICK_MM else FOLD_MATCH).status(match) == "failed":
        raise HipposegError(
            f"{first.name} and {second.name} look like different people: only {match:.0%} of the "
            "brain's folds match. If they are the same person, one scan is mirrored, distorted, "
            "too coarse or ruined by motion. Check the files."
        )
    findings = list(_differences(first, second, halfway, match))
    steps = {}
    for side in (side for side in first.masks if side in second.masks):
        steps[side], reasons = _step(first, second, side, halfway)
        findings += [Finding("warn", reason, side) for reason in reasons]
    return ScanPair(steps, halfway, match, findings)


def _step(first: Visit, second: Visit, side: str, halfway: Halfway) -> tuple[Step, list[str]]:
    """One side's change, and the reasons to warn of it."""
    volumes = first.volume_mm3(side), second.volume_mm3(side)
    by_masks = 100 * (volumes[1] / volumes[0] / (1 + halfway.drift_percent / 100) - 1)
    fit = None
    if first.contrast == second.contrast and min(volumes) >= MIN_VOLUME_MM3:
        masks = first.masks[side], second.masks[side]
        fit = fit_deformation((first.scaled, second.scaled), masks, halfway.to_world)
    if not fit or not fit.mismatch.correlation >= MIN_CORRELATION:
        cause = "another contrast, a contrast agent or surgery"
        if fit and (fault := _fault(first, second, fit.mismatch)):
            cause = f"{fault}, or else {cause}"
        reason = (
            f"The {side} side's images in {first.name} and {second.name} cannot be compared, "
            f"as with {cause}. Its change is only the difference of two masks, which is imprecise."
        )
        return Step(by_masks, MASK_MARGIN_PERCENT, None), [reason]

    percent, reasons = 100 * (fit.ratio - 1), []
    noise, motion = _noise_margin(fit.mismatch), _motion_margin(fit.mismatch)
    if fault := _fault(first, second, fit.mismatch):
        reasons.append(
            f"The {side} change is imprecise because of {fault}. Mind its interval, or use a "
            "better scan of that visit."
        )
    elif abs(percent - by_masks) > MASK_MARGIN_PERCENT:
        reasons.append(
            f"From {first.name} to {second.name}, the {side} masks differ by {by_masks:+.0f}%, "
            f"but the images by {percent:+.0f}%. Look at both scans' overlays."
        )
    return Step(percent, math.hypot(noise, motion, SHARE_MARGIN * percent), fit), reasons


def _noise_margin(mismatch: Mismatch) -> float:
    return RESCAN_MARGIN_PERCENT * mismatch.noise_mm / RESCAN_NOISE_MM


def _motion_margin(mismatch: Mismatch) -> float:
    """Ghosts and blur are never taken out in full, and what stays grows with their size."""
    return math.hypot(GHOST_MARGIN * mismatch.ghosts_mm, BLUR_MARGIN * mismatch.blur_mm)


def _fault(first: Visit, second: Visit, mismatch: Mismatch) -> str | None:
    """What makes the interval too wide, such as "motion in b.nii"; None if it is not."""
    noise, motion = _noise_margin(mismatch), _motion_margin(mismatch)
    if math.hypot(noise, motion) <= WIDE_MARGIN_PERCENT:
        return None
    if abs(mismatch.second_share - 0.5) < 0.2:
        scans = f"{first.name} or {second.name}"
    else:
        scans = second.name if mismatch.second_share > 0.5 else first.name
    return f"{'motion' if motion > noise else 'noise'} in {scans}"


def _differences(first: Visit, second: Visit, halfway: Halfway, match: float) -> Iterator[Finding]:
    """Whatever differs between the two images, other than the person, and can pass for change."""

    def differ(what: str, one: object, other: object) -> Finding:
        return Finding("warn", differs(what, (first.name, second.name), one, other))

    visits = first, second
    white_over_grey = [visit.registration.tissue_contrast for visit in visits]
    if first.contrast != second.contrast:
        yield differ("contrast", *(str(visit.contrast).upper() for visit in visits))
    elif max(np.abs(white_over_grey)) > MAX_CONTRAST_RATIO * min(np.abs(white_over_grey)):
        yield differ("contrast of white and grey matter", *(f"{c:.0%}" for c in white_over_grey))
    sizes = [visit.scaled.stored.spacing_mm for visit in visits]
    if np.abs(np.log(sizes[0] / sizes[1])).max() > np.log(MAX_VOXEL_RATIO):
        yield differ("voxel size", *(" × ".join(f"{mm:.2g}" for mm in s) + " mm" for s in sizes))
    if abs(halfway.drift_percent) > MAX_DRIFT_PERCENT:
        yield Finding(
            "warn",
            f"The {halfway.scale_from} measures {halfway.drift_percent:+.0f}% in volume from "
            f"{first.name} to {second.name}. That was taken out as the scanner's drift, but is "
            "more than scanners drift. Check the headers' voxel sizes.",
        )
    if FOLD_MATCH.status(match) != "ok":
        yield Finding(
            "warn",
            f"Only {match:.0%} of the brain's folds match in {first.name} and {second.name}, as "
            "with motion or thick slices. Check that they are the same person.",
        )
