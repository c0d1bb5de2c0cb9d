"""Find a contrast agent in a T1 scan whose header does not tell of it.

Gadolinium makes veins, the dura and the choroid plexus brighter than white matter. Arteries are no
evidence, since blood that flows in fast is bright without it.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np

from hipposeg.core.geometry import Array
from hipposeg.core.verdict import Finding
from hipposeg.io.scan import Scan
from hipposeg.pipeline import template
from hipposeg.pipeline.registration import Registration, sample

# Each lies within a radius of a line between two places on the template's right side, in mm.
ENHANCING = {
    "straight sinus": ((0, -55, 8), (0, -80, -12), 8),
    "great cerebral vein": ((0, -32, 2), (0, -45, 3), 5),
    "basal vein": ((17, -15, -17), (21, -27, -10), 5),
    "tentorium": ((20, -30, -24), (18, -48, -16), 6),
    "choroid plexus": ((28, -38, 4), (27, -42, 10), 6),
}
BRIGHTEST = 97  # a percentile: a vessel fills little of the region that it may lie in
ENHANCED = 1.05  # of `enhancement`: plain scans give about 0.95, and enhanced ones 1.2


def of_enhancement(scan: Scan, registration: Registration) -> Iterator[Finding]:
    is_unsaid = registration.contrast == "t1" and not scan.acquisition.contrast_agent
    if is_unsaid and enhancement(registration) > ENHANCED:
        yield Finding(
            "warn",
            "Veins and the choroid plexus are bright, as after a contrast agent (gadolinium). They "
            "can move the border: check the mask, and prefer a scan without it.",
        )


def enhancement(registration: Registration) -> float:
    """The peak brightness of the two brightest regions that enhance, over white matter's peak.

    Noise raises both peaks alike. Two regions are enough, since stripping takes some away, and a
    spin echo leaves fast blood dark.
    """
    peaks = []
    for region in (template.white_matter(), *_regions()):
        values = sample(registration.image, registration.whole.template_to_world, region)
        is_seen = (values > 0).mean() > 0.3
        peaks.append(np.nanpercentile(values, BRIGHTEST) if is_seen else np.nan)
    ratios = np.divide(peaks[1:], peaks[0])
    return float(np.sort(np.nan_to_num(ratios))[-2:].mean())


@cache
def _regions() -> list[Array]:
    """Places (N, 3), 2 mm apart, for each of ENHANCING on both sides."""
    found = []
    for start, end, radius in ENHANCING.values():
        low, high = np.minimum(start, end) - radius, np.maximum(start, end) + radius
        places = low + 2 * np.argwhere(np.ones((high - low) // 2 + 1))
        line = np.subtract(end, start)
        along = np.clip((places - start) @ line / (line @ line), 0, 1)
        places = places[np.linalg.norm(places - start - along[:, None] * line, axis=1) < radius]
        found.append(np.vstack([places, places * [-1, 1, 1]]))
    return found
