"""What the other checks allow for atrophy, which is a finding and no fault.

A wasted hippocampus is thin, so more of it is border. And the temporal horn widens beside it,
where the template has tissue. A cavity is fluid too, but it lies at one place, while the horn runs
the whole length. The horn is judged in the image, so that this holds for any model or edited mask.
"""

from functools import cache

import numpy as np

from hipposeg.core.geometry import Array
from hipposeg.pipeline import template
from hipposeg.pipeline.checks import course
from hipposeg.pipeline.registration import Registration, sample

USUAL_MM3 = 3500  # the checks' limits were set on hippocampi of this size and more
THINNEST = 1.5  # the allowance stops growing here, at about 1,550 mm³
# Over grey matter's brightness: where a voxel begins to count as fluid, and where it wholly does.
FLUID_LEVELS = {"t1": (0.85, 0.6), "flair": (0.8, 0.55), "t2": (1.15, 1.4)}
REACH_MM, STEP_MM = 14, 1.5  # of the cross-sections in which the horn is sought
FIT_PER_MM2, MOST_FIT = 0.004, 0.15  # the r² that a wide horn may cost


def thinness(volume_mm3: float) -> float:
    """How many times its usual share of a mask this small is border; 1 for one of a usual size.

    Atrophy leaves the length nearly as it was, so the share grows as the root of the loss.
    """
    return float(np.clip(np.sqrt(USUAL_MM3 / max(volume_mm3, 1)), 1, THINNEST))


def fluid_share(values: Array, side: str, registration: Registration) -> Array:
    """How much of a voxel is fluid, from 0 to 1, for values of `registration.image` on one side."""
    begins, whole = FLUID_LEVELS[registration.contrast or "t1"]
    relative = values / registration.level(side, template.GREY_MATTER)
    return np.asarray(np.nan_to_num(np.clip((relative - begins) / (whole - begins), 0, 1)))


def horn_mm2(side: str, registration: Registration) -> float:
    """The cross-section of fluid that lies above and beside four fifths of the usual course.

    It is under 5 mm² in most healthy people, and 25 or more in severe atrophy.
    """
    sections = _sections()
    to_world = course.left_to_world(side, registration.sides[side].template_to_world)
    values = sample(registration.image, to_world, sections.reshape(-1, 3))
    areas = fluid_share(values, side, registration).reshape(len(sections), -1).sum(axis=1)
    return float(np.sort(areas)[len(areas) // 5] * STEP_MM**2)


def fit_allowance(side: str, registration: Registration) -> float:
    """How much of the template's r² round this side the horn's width may have cost."""
    return min(FIT_PER_MM2 * horn_mm2(side, registration), MOST_FIT)


@cache
def _sections() -> Array:
    """Places (stations, N, 3) across the left course, above it and to its outer side."""
    upwards = np.cross([1, 0, 0], course.DIRECTIONS)
    upwards /= np.linalg.norm(upwards, axis=1, keepdims=True)
    inwards = np.cross(course.DIRECTIONS, upwards)
    medial, up = (np.indices((21, 21)).reshape(2, -1) - 10) * STEP_MM
    # The cistern on the inner side is wide in many healthy people, and is left out.
    chosen = (np.hypot(medial, up) < REACH_MM) & (medial < 4) & (up - medial > -4)
    offsets = medial[chosen, None] * inwards[:, None] + up[chosen, None] * upwards[:, None]
    return np.asarray(course.CENTRES_MM[:, None] + offsets)
