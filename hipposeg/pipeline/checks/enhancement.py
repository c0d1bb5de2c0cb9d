"""Find a contrast agent in a T1 scan whose header does not tell of it.

Gadolinium makes veins, the dura and the choroid plexus brighter than white matter. Arteries are no
evidence, since blood that flows in fast is bright without it.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np

from hipposeg.core.geometry import Array
from hipposeg.core.verdict import Cause, Finding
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
NEARBY_MM = 10
ENHANCED = 1.05  # of `enhancement`: plain scans give about 0.95, and enhanced ones 1.2


def of_enhancement(scan: Scan, registration: Registration) -> Iterator[Finding]:
    is_unsaid = registration.contrast == "t1" and not scan.acquisition.contrast_agent
    if is_unsaid and enhancement(registration) > ENHANCED:
        yield Finding(
            "warn",
            "Veins and the choroid plexus are bright, as after a contrast agent (gadolinium). They "
            "can move the border: check the mask, and prefer a scan without it.",
            cause=Cause.CONTRAST_AGENT,
        )


def enhancement(registration: Registration) -> float:
    """The peak brightness of the two brightest regions that enhance, over white matter's peak.

    Noise raises both peaks alike. Two regions are enough, since stripping takes some away, and a
    spin echo leaves fast blood dark.
    """
    to_world = registration.whole.template_to_world
    white = sample(registration.image, to_world, template.white_matter())
    white_peak, ratios = _percentile(white, BRIGHTEST), [0.0, 0.0]
    for places, is_nearby in _regions():
        # Dividing out the bias field brightens all the tissue beside a wide ventricle.
        level = max(white_peak, _percentile(white[is_nearby], 90))
        sides = sample(registration.image, to_world, places).reshape(2, -1)
        peak = min(_percentile(side, BRIGHTEST) for side in sides)  # a lesion has only one side
        ratios.append(peak / level if level else 0.0)
    return float(np.mean(sorted(ratios)[-2:]))


def _percentile(values: Array, percent: float) -> float:
    """It is 0 where most of the values are blank or out of view."""
    return float(np.nanpercentile(values, percent)) if (values > 0).mean() > 0.3 else 0.0


@cache
def _regions() -> list[tuple[Array, Array]]:
    """For each of ENHANCING: its places (N, 3) on both sides, and which white matter is nearby."""
    white = template.white_matter()
    white = np.column_stack([np.abs(white[:, 0]), white[:, 1:]])
    found = []
    for start, end, radius in ENHANCING.values():
        low, high = np.minimum(start, end) - radius, np.maximum(start, end) + radius
        places = low + 2 * np.argwhere(np.ones((high - low) // 2 + 1))
        places = places[_from_line(places, start, end) < radius]
        is_nearby = _from_line(white, start, end) < radius + NEARBY_MM
        found.append((np.vstack([places, places * [-1, 1, 1]]), is_nearby))
    return found


def _from_line(places_mm: Array, start: tuple[int, ...], end: tuple[int, ...]) -> Array:
    """How far each place lies from the nearest point of a line between two others."""
    line = np.subtract(end, start)
    along = np.clip((places_mm - start) @ line / (line @ line), 0, 1)
    return np.asarray(np.linalg.norm(places_mm - start - along[:, None] * line, axis=1))
