"""Checks of the scan as a whole: its grid and its values."""

from collections.abc import Iterator

import numpy as np

from hipposeg.core.geometry import Volume
from hipposeg.core.verdict import Cause, Finding
from hipposeg.pipeline.intensity import ScaledScan

FIELD_OF_VIEW_MM = (90, 1000)  # its longest side spans both temporal lobes, and fits a scanner
THICK_MM, TOO_THICK_MM = 2.5, 8.0  # a hippocampus is about 10 mm from top to bottom
TOO_THICK = "too thick for a trusted volume. Use a 1 mm scan."


def is_head_sized(scan: Volume, slack: float = 1) -> bool:
    """Whether the field of view could hold a head, or 1/`slack` of one."""
    longest = (scan.spacing_mm * scan.data.shape).max()
    return bool(FIELD_OF_VIEW_MM[0] / slack <= longest <= FIELD_OF_VIEW_MM[1])


def of_grid(scan: Volume) -> Iterator[Finding]:
    """Judge what the header alone shows: the field of view and the voxel size."""
    extent = scan.spacing_mm * scan.data.shape
    if not is_head_sized(scan):
        fault = "small" if extent.max() < FIELD_OF_VIEW_MM[0] else "large"
        size = " × ".join(f"{mm:.4g}" for mm in extent)
        yield Finding(
            "failed",
            f"The field of view, {size} mm, is too {fault} for a "
            "head. Give a whole-head scan, or correct the header's voxel size and units.",
            cause=Cause.NO_BRAIN,
        )
    elif (largest := scan.spacing_mm.max()) > THICK_MM:
        yield Finding(
            "failed" if largest > TOO_THICK_MM else "warn",
            f"Slices of {largest:.1f} mm are {TOO_THICK}",
            cause=Cause.THICK_SLICES,
        )


def of_values(scaled: ScaledScan) -> Iterator[Finding]:
    """Refuse a CT, which has air at -1000, soft tissue just above 0, and little between them."""
    values = scaled.stored.data[::4, ::4, ::4]
    if len(np.unique(values[values < 0])) < 4:  # an MRI's padding is one value
        return
    air, between, soft = np.histogram(values, [-1100, -850, -150, 150])[0] / values.size
    if min(air, soft) > max(between, 0.03):
        reason = "The values look like a CT's Hounsfield units. Give an MRI."
        yield Finding("failed", reason, cause=Cause.NO_BRAIN)
