"""The check for a bias field that dims the brain's whole surface, as a 7 T scanner's does."""

from collections.abc import Iterator

import numpy as np

from hipposeg.core.geometry import transform
from hipposeg.core.verdict import Cause, Finding
from hipposeg.pipeline import template
from hipposeg.pipeline.half_heads import CENTRE_MM
from hipposeg.pipeline.intensity import ScaledScan
from hipposeg.pipeline.registration import Registration

BRAIN_RADII_MM = (70, 88, 72)  # of the template
CENTRE, PERIPHERY = 0.4, 0.8  # of those radii
# Which voxels stand for tissue. Wide ventricles are dark in T1 and FLAIR, and bright in T2.
TISSUE_PERCENTILE = {"t1": 75, "t2": 15, "flair": 75}
BRIGHT_CENTRE = 2.4  # scans at 1.5 and 3 T stay under 1.5


def of_bias(scaled: ScaledScan, registration: Registration) -> Iterator[Finding]:
    if (ratio := centre_brightness(scaled, registration)) > BRIGHT_CENTRE:
        yield Finding(
            "warn",
            f"The brain's centre is {ratio:.1f} times as bright as its surface, as at 7 T. That "
            "can move the volumes by over 5%. Correct the bias field, as with N4.",
            cause=Cause.BIAS_FIELD,
        )


def centre_brightness(scaled: ScaledScan, registration: Registration) -> float:
    """The brightness of tissue at the brain's centre over that near its surface."""
    places, scan = template.rough_t1().points.places_mm, scaled.stored
    to_voxels = np.linalg.inv(scan.voxel_to_world) @ registration.whole.template_to_world
    voxels = np.rint(transform(to_voxels, places)).astype(int)
    is_seen = ((voxels >= 0) & (voxels < scan.data.shape)).all(axis=1)
    values = scan.data[*voxels[is_seen].T].astype(float) - scaled.low
    radii = np.linalg.norm((places[is_seen] - CENTRE_MM) / BRAIN_RADII_MM, axis=1)
    regions = [values[(values > 0) & where] for where in (radii < CENTRE, radii > PERIPHERY)]
    if not all(map(len, regions)):
        return 1.0
    percentile = TISSUE_PERCENTILE[registration.contrast or "t1"]
    return float(np.percentile(regions[0], percentile) / np.percentile(regions[1], percentile))
