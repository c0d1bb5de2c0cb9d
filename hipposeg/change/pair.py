"""Compare two scans: check that they can be compared, then measure each side's change."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hipposeg.change.deformation import RESCAN_NOISE_MM, Deformation, fit_deformation
from hipposeg.change.halfway import Halfway, find_halfway
from hipposeg.change.identity import fold_match
from hipposeg.change.visit import Visit
from hipposeg.core.errors import HipposegError
from hipposeg.core.verdict import Finding, Limits

# docs/validation.md says how each of these was measured.
FOLD_MATCH = Limits(warn=0.8, fail=0.55)
RESCAN_MARGIN_PERCENT = 1.0  # half of the 95% interval, for scans as clean as the real rescans
SHARE_MARGIN = 0.15  # a known loss is found to within this share of it
MASK_MARGIN_PERCENT = 15.0  # half of the interval for a difference of two masks across contrasts
WIDE_MARGIN_PERCENT = 4.0  # about a year's loss in Alzheimer's disease
MIN_VOLUME_MM3 = 800  # less is a remnant, too thin for its border to be followed
MIN_LIKENESS = 0.95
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
class Pair:
    """`steps` has the sides that both scans have a mask for."""

    steps: dict[str, Step]
    halfway: Halfway
    fold_match: float
    findings: list[Finding]


def compare(first: Visit, second: Visit) -> Pair:
    """Raises if the scans are not of one person."""
    heads = first.head, second.head
    halfway = find_halfway(
        heads,
        (first.registration.whole.template_to_world, second.registration.whole.template_to_world),
    )
    match = fold_match(heads, halfway.template_fits)
    if FOLD_MATCH.status(match) == "failed":
        raise HipposegError(
            f"{first.name} and {second.name} look like different people: only {match:.0%} of the "
            "brain's folds match. If they are the same person, one scan is mirrored, distorted or "
            "too coarse. Check the files."
        )
    findings = list(_differences(first, second, halfway, match))
    steps = {}
    for side in (side for side in first.masks if side in second.masks):
        grown = second.volume_mm3(side) / first.volume_mm3(side)
        by_masks = 100 * (grown / (1 + halfway.drift_percent / 100) - 1)
        step = _by_images(first, second, side, halfway) or Step(by_masks, MASK_MARGIN_PERCENT, None)
        findings += [Finding("warn", doubt, side) for doubt in _doubts(side, step, by_masks)]
        steps[side] = step
    return Pair(steps, halfway, match, findings)


def _by_images(first: Visit, second: Visit, side: str, halfway: Halfway) -> Step | None:
    """None if the two images of this side cannot be compared."""
    smaller = min(first.volume_mm3(side), second.volume_mm3(side))
    if first.contrast != second.contrast or smaller < MIN_VOLUME_MM3:
        return None
    masks = first.masks[side], second.masks[side]
    fit = fit_deformation((first.scaled, second.scaled), masks, halfway.to_world)
    percent = 100 * (fit.ratio - 1)
    margin = math.hypot(_noise_margin(fit), SHARE_MARGIN * percent)
    return Step(percent, margin, fit) if fit.likeness >= MIN_LIKENESS else None


def _doubts(side: str, step: Step, by_masks: float) -> Iterator[str]:
    if not step.deformation:
        yield (
            f"The {side} side's images cannot be compared, as with another contrast, a contrast "
            "agent or surgery. Its change is only the difference of two masks, which is imprecise."
        )
    elif _noise_margin(step.deformation) > WIDE_MARGIN_PERCENT:
        yield f"Noise or motion makes the {side} change imprecise. Mind its interval."
    elif abs(step.percent - by_masks) > MASK_MARGIN_PERCENT:
        yield (
            f"The {side} masks differ by {by_masks:+.0f}%, but the images by {step.percent:+.0f}%. "
            "Look at both scans' overlays."
        )


def _noise_margin(fit: Deformation) -> float:
    return RESCAN_MARGIN_PERCENT * fit.noise_mm / RESCAN_NOISE_MM


def _differences(first: Visit, second: Visit, halfway: Halfway, match: float) -> Iterator[Finding]:
    """Whatever differs between the two scans, other than the person, and can pass for change."""

    def differ(what: str, one: object, other: object) -> Finding:
        return Finding(
            "warn",
            f"The {what} differs: {one} in {first.name}, {other} in {second.name}. "
            "That can pass for change.",
        )

    visits = first, second
    white_over_grey = [visit.registration.tissue_contrast for visit in visits]
    if first.contrast != second.contrast:
        yield differ("contrast", *(str(visit.contrast).upper() for visit in visits))
    elif {visit.acquisition.contrast_agent for visit in visits} == {True, False}:
        given = ("given" if visit.acquisition.contrast_agent else "none" for visit in visits)
        yield differ("contrast agent", *given)
    elif max(np.abs(white_over_grey)) > MAX_CONTRAST_RATIO * min(np.abs(white_over_grey)):
        yield differ("contrast of white and grey matter", *(f"{c:.0%}" for c in white_over_grey))
    sizes = [visit.scaled.stored.spacing_mm for visit in visits]
    if np.abs(np.log(sizes[0] / sizes[1])).max() > np.log(MAX_VOXEL_RATIO):
        yield differ("voxel size", *(" × ".join(f"{mm:.2g}" for mm in s) + " mm" for s in sizes))
    scanners = [visit.acquisition.scanner for visit in visits]
    if all(scanners) and len({str(name).casefold() for name in scanners}) > 1:
        yield differ("scanner", *scanners)
    if abs(halfway.drift_percent) > MAX_DRIFT_PERCENT:
        yield Finding(
            "warn",
            f"The {halfway.scale_from} measures {halfway.drift_percent:+.0f}% in volume from "
            f"{first.name} to {second.name}. That was taken out as the scanner's drift, but is "
            "more than scanners drift. Check the headers' voxel sizes.",
        )
    if FOLD_MATCH.status(match) == "warn":
        yield Finding(
            "warn",
            f"Only {match:.0%} of the brain's folds match in {first.name} and {second.name}, as "
            "with motion or thick slices. Check that they are the same person.",
        )
