"""Checks of the scan as a whole: its grid, its values, its real resolution and its space."""

import itertools
from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from hipposeg.core.geometry import Array, Volume, transform
from hipposeg.core.verdict import Finding
from hipposeg.io.scan import Scan
from hipposeg.pipeline.intensity import ScaledScan
from hipposeg.pipeline.registration import Registration

FIELD_OF_VIEW_MM = (90, 1000)  # its longest side: over both temporal lobes, under a bore
THICK_MM, TOO_THICK_MM = 2.5, 8.0  # a hippocampus is about 10 mm from top to bottom
TOO_THICK = "too thick for a trusted volume. Use a 1 mm scan."
DEEP_BRAIN_MM, DEEP_RADIUS_MM = (0, -18, 2), 24  # a cube that no skull stripping cuts into
# How alike fine detail is in two places 2 mm apart: along one direction, and along every one.
SMEARED, BLURRED = 0.43, 0.55
MIN_ANISOTROPY = 0.25
# A brain that was scaled to MNI space has a size of about 1, and Talairach's about 0.93.
UNSCALED_SIZE, UNSCALED_SIZE_IN_TALAIRACH = 0.95, 0.88
TALAIRACH_CODE = 3


def is_head_sized(scan: Volume, slack: float = 1) -> bool:
    """Whether the field of view could hold a head, or 1/`slack` of one."""
    longest = (scan.spacing_mm * scan.data.shape).max()
    return bool(FIELD_OF_VIEW_MM[0] / slack <= longest <= FIELD_OF_VIEW_MM[1])


def of_grid(scan: Volume) -> Iterator[Finding]:
    """What the header alone shows: the field of view and the voxel size."""
    extent = scan.spacing_mm * scan.data.shape
    if not is_head_sized(scan):
        fault = "small" if extent.max() < FIELD_OF_VIEW_MM[0] else "large"
        size = " × ".join(f"{mm:.4g}" for mm in extent)
        yield Finding(
            "failed",
            f"The field of view, {size} mm, is too {fault} for a "
            "head. Give a whole-head scan, or correct the header's voxel size and units.",
        )
    elif (largest := scan.spacing_mm.max()) > THICK_MM:
        yield Finding(
            "failed" if largest > TOO_THICK_MM else "warn",
            f"Slices of {largest:.1f} mm are {TOO_THICK}",
        )


def of_values(scaled: ScaledScan) -> Iterator[Finding]:
    """A CT has air at -1000, soft tissue just above 0, and little between the two."""
    values = scaled.stored.data[::4, ::4, ::4]
    if len(np.unique(values[values < 0])) < 4:  # an MRI's padding is one value
        return
    air, between, soft = np.histogram(values, [-1100, -850, -150, 150])[0] / values.size
    if min(air, soft) > max(between, 0.03):
        yield Finding("failed", "The values look like a CT's Hounsfield units. Give an MRI.")


def of_resolution(scan: Volume, registration: Registration) -> Iterator[Finding]:
    """Thick slices that were resampled to a fine grid, which the header no longer shows."""
    centre = transform(registration.whole.template_to_world, DEEP_BRAIN_MM)
    cube = scan.part(scan.box_around(centre + np.array([[-1], [1]]) * DEEP_RADIUS_MM))
    if scan.spacing_mm.max() > THICK_MM or min(cube.data.shape) < 8:
        return
    repeated = np.array([(np.diff(cube.data, axis=axis) == 0).mean() for axis in range(3)])
    # Few grey levels make equal neighbours too, but along every axis.
    slice_mm = cube.spacing_mm * (1 - min(repeated.min(), 0.3)) / np.maximum(1 - repeated, 0.01)
    likeness = detail_likeness(cube)
    is_smeared = likeness.max() > SMEARED and np.ptp(likeness) > MIN_ANISOTROPY
    if slice_mm.max() > THICK_MM or is_smeared or likeness.max() > BLURRED:
        yield Finding(
            "warn",
            "The image is much coarser than its voxels, as when it was resampled from slices "
            + TOO_THICK,
        )


def detail_likeness(image: Volume) -> Array:
    """For each of many directions, the correlation of the finest detail across 2 mm.

    It is about 0.2 in a sharp scan, and 0.6 across slices of 5 mm. Only the detail's sign is
    used, so that a few strong edges do not outweigh the texture.
    """
    data, spacing = image.data.astype(np.float32), image.spacing_mm
    is_peak = data > ndimage.gaussian_filter(data, 1.2 / spacing, truncate=2.5)
    strides = np.maximum(np.rint(1 / spacing), 1).astype(int)  # steps of about 1 mm
    found = []
    for steps in itertools.product(range(-2, 3), repeat=3):
        lag = strides * steps
        if steps > (0, 0, 0) and 1.4 < (mm := np.linalg.norm(lag * spacing)) < 2.9:
            here, there = (
                is_peak[tuple(slice(max(n, 0), min(n, 0) or None) for n in way)]
                for way in (lag, -lag)
            )
            unlike = 2 * np.count_nonzero(here != there) / here.size
            found.append(1 - unlike * (2 / mm) ** 0.6)  # about what it would be at 2 mm
    return np.array(found)


def of_space(scan: Scan, registration: Registration) -> Iterator[Finding]:
    """A header that names a template's space may only be turned to it, so the size decides."""
    codes = [scan.header[name] for name in ("sform_code", "qform_code")] if scan.header else []
    limit = UNSCALED_SIZE_IN_TALAIRACH if TALAIRACH_CODE in codes else UNSCALED_SIZE
    if scan.in_template_space and registration.size > limit:
        yield Finding(
            "warn",
            "The header puts the scan in a template's space, and the brain has the template's "
            "size. If it was scaled to fit, these volumes are not native: give the original scan.",
        )
