"""Run the checks that decide whether a result can be trusted. `docs/quality.md` lists them.

Small or unequal hippocampi are what users look for, so size alone never counts against a scan.
"""

from collections.abc import Iterable, Iterator

from hipposeg.core.geometry import Volume, transform, voxels_of
from hipposeg.core.verdict import Cause, Finding
from hipposeg.io.scan import Scan
from hipposeg.models.catalogue import WarningLevels
from hipposeg.pipeline.checks import bias, damage, fit, mask, mass, no_brain
from hipposeg.pipeline.checks.enhancement import of_enhancement
from hipposeg.pipeline.checks.resolution import of_resolution
from hipposeg.pipeline.checks.scan import of_grid, of_values
from hipposeg.pipeline.checks.space import of_space
from hipposeg.pipeline.intensity import ScaledScan
from hipposeg.pipeline.registration import Registration
from hipposeg.pipeline.segment import Hippocampus

__all__ = [
    "failures",
    "of_grid",
    "of_hippocampus",
    "of_image",
    "of_registration",
    "of_scan",
    "score",
]


def failures(findings: Iterable[Finding]) -> list[str]:
    """The reasons of the findings that fail."""
    return [finding.message for finding in findings if finding.status == "failed"]


def of_scan(scan: Scan, scaled: ScaledScan) -> Iterator[Finding]:
    """What can be judged before registration."""
    yield from (Finding("warn", doubt, cause=Cause.HEADER) for doubt in scan.warnings)
    yield from of_grid(scan)
    yield from of_values(scaled)


def of_registration(
    scaled: ScaledScan, registration: Registration, contrast: str = "t1"
) -> Iterator[Finding]:
    """Whether a brain of this `--contrast` was found, and each side fitted well."""
    if not registration.contrast:
        yield Finding("failed", no_brain.explain(scaled, registration), cause=Cause.NO_BRAIN)
        return
    findings = list(fit.of_contrast(registration, contrast))
    yield from findings
    if not failures(findings):
        yield from fit.of_side_fits(registration)
        yield from fit.of_whole_fit(registration)
        yield from fit.of_size(registration)
        yield from fit.of_tilt(registration)
        yield from bias.of_bias(scaled, registration)


def of_image(scan: Scan, registration: Registration) -> Iterator[Finding]:
    """What the image shows of its own history, once the brain's place and size are known."""
    yield from of_resolution(scan, registration)
    yield from of_space(scan, registration)
    yield from of_enhancement(scan, registration)


def of_hippocampus(
    side: str,
    found: Hippocampus,
    scan: Volume,
    registration: Registration,
    levels: WarningLevels = WarningLevels(),  # noqa: B008
) -> Iterator[Finding]:
    """Judge one side's mask. `scan` is upright, and still holds its NaN."""
    volume_mm3 = found.mask.sum() * scan.voxel_mm3
    findings = list(mask.of_volume(side, volume_mm3))
    yield from findings
    if not failures(findings):
        mask_mm = transform(scan.part(found.box).voxel_to_world, voxels_of(found.mask))
        yield from damage.of_missing_data(side, mask_mm, scan, registration)
        yield from damage.of_brightness(side, mask_mm, registration, volume_mm3)
        yield from mass.of_mass(side, registration)
        yield from damage.of_shape(side, mask_mm, registration)
        yield from mask.of_edges(side, found)
        yield from mask.of_certainty(side, found, levels, registration.contrast or "t1")


def score(registration: Registration, sides: Iterable[Hippocampus]) -> float:
    """From 0 to 1, for ranking scans: the worse side's confidence × agreement, less a poor fit."""
    network = min((mask.confidence(found) * mask.agreement(found) for found in sides), default=0.0)
    return network * min(1.0, registration.worst_r2 / 0.6)
