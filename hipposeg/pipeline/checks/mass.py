"""Find a mass or cavity in a hippocampus, whatever its brightness and whatever the network drew.

Sound anatomy there is layered: any ball of a few mm holds grey matter, white matter and fluid. So
a ball whose own values vary little, beside how much it stands out, is a lesion.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np

from hipposeg.core.geometry import Array, centred_grid, transform, translation
from hipposeg.pipeline.checks import course
from hipposeg.pipeline.checks.finding import Finding
from hipposeg.pipeline.registration import Registration

# The search runs on this grid of the template's left side.
SHAPE, SPACING_MM = (32, 44, 42), 1.5
GRID = translation((-26.5, -23, -14)) @ centred_grid(SHAPE, SPACING_MM)
# For balls of each radius in mm: how far sound anatomy stands out from its surroundings, and from
# the rest of the hippocampus, in SDs of the ball's own values. Each is about the most seen.
LIMITS = {4.0: (8.5, 5.6), 5.3: (5.0, 3.6), 6.6: (3.6, 2.8), 8.2: (3.15, 2.1)}
INSIDE, BORDER = 0.85, 1.25  # in radii of the course
BORDER_LIMIT = 22.0  # higher, since plain white matter lies at the border
MOST_UNIFORM = 100  # so many balls of each radius are compared with their surroundings


def of_mass(side: str, registration: Registration) -> Iterator[Finding]:
    if mass_score(side, registration) > 1:
        yield Finding(
            "warn",
            f"A uniform region lies where the {side} hippocampus should be, so its volume may be "
            "wrong. Look at the overlay for a lesion, a cavity or severe atrophy.",
            side,
        )


def mass_score(side: str, registration: Registration) -> float:
    """How much the most lesion-like ball stands out, as a share of its limit."""
    to_world = course.left_to_world(side, registration.sides[side].template_to_world)
    image = registration.image.on_grid(to_world @ GRID, SHAPE).ravel()
    grey = np.median(image[_centres(0, course.CORE)])
    centres, scores = _centres(0, INSIDE), []
    for radius, (from_surroundings, from_grey) in LIMITS.items():
        mean, sd = _balls(image, centres, radius)
        best = np.argsort(sd)[:MOST_UNIFORM]
        shell = image[centres[best, None] + _offsets(radius + 2, radius + 3.5, 5)]
        step = np.median(np.abs(shell - mean[best, None]), axis=1)
        scores.append((step / sd[best]).max() / from_surroundings)
        scores.append((np.abs(mean - grey) / sd).max() / from_grey)
    if registration.contrast != "t2":  # there, the fluid at the border is bright
        mean, sd = _balls(image, _centres(INSIDE, BORDER), min(LIMITS))
        scores.append(((mean - grey) / sd).max() / BORDER_LIMIT)
    return float(max(scores))


def _balls(image: Array, centres: Array, radius_mm: float) -> tuple[Array, Array]:
    """The mean and SD of the flat image round each centre. Large balls are sampled thinly."""
    inside = image[centres[:, None] + _offsets(0, radius_mm, int(radius_mm / 2.6))]
    return inside.mean(axis=1), inside.std(axis=1) + 1e-3


@cache
def _centres(inner: float, outer: float) -> Array:
    """The flat indices of every other voxel between two distances from the course, in radii."""
    voxels, distance = _distances()
    return np.asarray(voxels[(inner <= distance) & (distance < outer)])


@cache
def _distances() -> tuple[Array, Array]:
    voxels = np.argwhere(np.ones(np.subtract(SHAPE, 14))) + 7
    voxels = voxels[voxels.sum(axis=1) % 2 == 0]
    return _flat(voxels), course.distance(transform(GRID, voxels))


@cache
def _offsets(inner_mm: float, outer_mm: float, thinning: int) -> Array:
    """Flat index offsets to one in `thinning` of the voxels between two distances."""
    steps = np.argwhere(np.ones((15, 15, 15))) - 7
    mm = SPACING_MM * np.linalg.norm(steps, axis=1)
    return _flat(steps[(inner_mm <= mm) & (mm <= outer_mm) & (steps.sum(axis=1) % thinning == 0)])


def _flat(voxels: Array) -> Array:
    return np.asarray(voxels @ [SHAPE[1] * SHAPE[2], SHAPE[2], 1])
