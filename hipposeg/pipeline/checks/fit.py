"""Checks of a registration that found a brain: its contrast, its size and how well it fits."""

from collections.abc import Iterator

from hipposeg.core.contrasts import CONTRAST_NAMES
from hipposeg.core.verdict import Cause, Finding, Limits
from hipposeg.pipeline.checks.atrophy import fit_allowance
from hipposeg.pipeline.checks.stripping import base_depth_mm
from hipposeg.pipeline.registration import Registration

T1_TEMPLATE_FIT = Limits(0.45, 0.3)
# Of the tissue maps. FLAIR has the least contrast between tissues, so the least to explain.
TISSUE_FIT = {"t1": Limits(0.55, 0.1), "t2": Limits(0.4, 0.1), "flair": Limits(0.3, 0.1)}
WHOLE_FIT, OUTLINE_FIT = 0.15, 0.35
ADULT_SCALE = (0.72, 1.12)  # of the template: brains of about 700 to 2,600 ml
MAX_STRETCH = 1.4  # between the most and the least stretched direction
DEEP_EXCESS = (0.9, 1.12)
LEAST_BASE_MM = 31.5  # of tissue under the hippocampi; with less, the deep fits shrink too
MAX_TILT_DEGREES = 65  # more than a head coil allows, and less than a swapped axis gives
MAX_DRIFT_MM = 10.0
EVIDENCE = {
    "t1": "White matter is brighter than grey",
    "t2": "Fluid is brighter than tissue",
    "flair": "Fluid is dark and white matter is no brighter than grey",
}


def of_contrast(registration: Registration, asked: str) -> Iterator[Finding]:
    """Whether the scan has the contrast that was `asked` for with `--contrast`."""
    found = str(registration.contrast)
    if not registration.is_contrast_clear and asked != "t2":
        doubt = "Grey and white matter are about equally bright, so the contrast is unclear."
        if (asked, found) == ("t1", "flair"):
            advice = "If this is a FLAIR, add --contrast flair."
            yield Finding("failed", f"{doubt} {advice}", cause=Cause.CONTRAST)
        else:
            yield Finding("warn", f"{doubt} Look at the overlay.", cause=Cause.CONTRAST)
    elif asked not in (found, "auto"):
        yield Finding(
            "failed",
            f"{EVIDENCE[found]}, so the contrast is {CONTRAST_NAMES[found]}, not "
            f"{CONTRAST_NAMES[asked]}. Use --contrast {found}, or --contrast auto.",
            cause=Cause.CONTRAST,
        )


def of_whole_fit(registration: Registration) -> Iterator[Finding]:
    limit = OUTLINE_FIT if registration.by_tissues else WHOLE_FIT
    # Wide horns go with wide ventricles, which cost the whole fit about half as much as a side's.
    allowances = (fit_allowance(side, registration) / 2 for side in registration.sides)
    if registration.whole.r2 < limit and registration.whole.r2 < limit - min(allowances):
        yield Finding(
            "warn",
            "The template fits the whole brain poorly, so the head size is unreliable. Look at the "
            "overlay.",
            cause=Cause.POOR_FIT,
            figures=f"r² {registration.whole.r2:.2f}, limit {limit:.2f}",
        )


def of_size(registration: Registration) -> Iterator[Finding]:
    """A size that no adult has. The header is blamed only if the whole brain agrees on it."""
    largest, _, smallest = registration.whole.scales
    is_adult = ADULT_SCALE[0] < registration.size < ADULT_SCALE[1]
    if is_adult and largest <= MAX_STRETCH * smallest and not registration.is_at_scale_limit:
        return
    if not is_consistent(registration):
        yield Finding(
            "failed" if registration.is_at_scale_limit else "warn",
            "The template's fit has lost the brain's outline. Look at the overlay for a brain "
            "that is cut off, stripped too tightly or dim at its surface.",
            cause=Cause.POOR_FIT,
        )
    elif registration.is_at_scale_limit:
        yield Finding(
            "failed",
            "The brain's size is impossible. Correct the voxel size in the header.",
            cause=Cause.HEADER,
        )
    else:
        yield Finding(
            "warn",
            "The brain's size or proportions are not an adult's. Check the header's voxel size.",
            cause=Cause.HEADER,
        )


def is_consistent(registration: Registration) -> bool:
    """Whether the brain's outline and its deep parts give it about the same size."""
    is_alike = DEEP_EXCESS[0] < registration.deep_excess < DEEP_EXCESS[1]
    return is_alike and base_depth_mm(registration) > LEAST_BASE_MM


def of_tilt(registration: Registration) -> Iterator[Finding]:
    if (tilt := registration.tilt_degrees) > MAX_TILT_DEGREES:
        yield Finding(
            "warn",
            f"The head is turned by {tilt:.0f}°. If it did not lie so, the header's orientation is "
            "wrong, and left and right may be too.",
            cause=Cause.HEADER,
        )


def of_side_fits(registration: Registration) -> Iterator[Finding]:
    """Each side is judged on its own fit, so a tumour counts only against the side it is on."""
    limits = TISSUE_FIT[str(registration.contrast)] if registration.by_tissues else T1_TEMPLATE_FIT
    for side, fit in registration.sides.items():
        allowed = limits._replace(warn=limits.warn - fit_allowance(side, registration))
        if (status := allowed.status(fit.r2)) == "failed" and fit.seen < 0.6:
            reason = f"The field of view leaves out the {side} hippocampus. Give a whole brain."
            yield Finding(status, reason, side, Cause.CUT_OFF)
        elif status != "ok":
            yield Finding(
                status,
                f"The template fits poorly round the {side} hippocampus. Look at the overlay for a "
                "lesion, noise or motion.",
                side,
                Cause.POOR_FIT,
                f"r² {fit.r2:.2f}, limit {allowed.warn:.2f}",
            )
        if (drift := registration.drift_mm(side)) > MAX_DRIFT_MM:
            yield Finding(
                "warn",
                f"The {side} hippocampus lies {drift:.0f} mm from its usual place in the brain. "
                "Look at the overlay.",
                side,
                Cause.POOR_FIT,
            )
