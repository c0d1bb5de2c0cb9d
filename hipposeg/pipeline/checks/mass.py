"""Find a mass or cavity in a hippocampus, whatever its brightness and whatever the network drew.

Sound anatomy there is layered: any ball of a few mm holds grey matter, white matter and fluid. So
a ball is suspect if it is uniform and unlike the rest of the hippocampus, or large and featureless.
Each limit is a little over the most that the sound T1 scans in `docs/validation.md` reach.
"""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np

from hipposeg.core.geometry import Array, centred_grid, transform, translation
from hipposeg.core.verdict import Cause, Finding, place_of
from hipposeg.pipeline.checks import atrophy, course
from hipposeg.pipeline.registration import Registration

# The search runs on this grid of the template's left side.
SHAPE, SPACING_MM = (32, 44, 42), 1.5
GRID = translation((-26.5, -23, -14)) @ centred_grid(SHAPE, SPACING_MM)
REACH = 7  # voxels from a ball's centre that are ever read
INSIDE, BORDER, NEARBY = 0.85, 1.25, 2.2  # in radii of the course
# By a ball's radius in mm: its mean may lie so many of its SDs below, and above, grey matter's.
UNLIKE = {4.0: (4.8, 6.3), 5.3: (2.9, 4.05), 6.6: (2.0, 3.1)}
# Plain white matter and fluid lie at the border, so each has a radius and a wider limit there.
BRIGHT_AT_BORDER, DARK_AT_BORDER = (4.0, 28.0), (5.3, 6.0)
T2_ALLOWANCE = 1.5  # on those limits: a T2's bright fluid is clipped, and so is more uniform
# By a ball's radius in mm: the neighbourhood's range of values, and the step from the ball to the
# shell round it, may be so many times the ball's roughness.
FEATURELESS = {6.6: (15.7, 4.4), 8.2: (10.5, 3.25)}
# A wide horn is uniform fluid. Each HORN_MM2 of it adds the limit once more for a ball of fluid,
# and for a ball of tissue, which stands out against the horn, up to BESIDE_HORN times in all.
HORN_MM2, BESIDE_HORN = 4.0, 1.4
SMOOTHEST = 100  # so many balls of each radius are compared with their shells
Zone = tuple[float, float]  # the least and the most distance from the course, in its radii


def of_mass(side: str, registration: Registration) -> Iterator[Finding]:
    score, centre_mm = likeliest_mass(side, registration)
    if score > 1:
        yield Finding(
            "warn",
            f"A uniform region lies where the {side} hippocampus should be, so its volume may be "
            "wrong. Look at the overlay for a lesion or a cavity.",
            side,
            Cause.LESION,
            place_mm=place_of(centre_mm),
        )


def likeliest_mass(side: str, registration: Registration) -> tuple[float, Array]:
    """How much the most lesion-like ball stands out, as a share of its limit, and its centre."""
    to_world = course.left_to_world(side, registration.sides[side].template_to_world)
    image = registration.image.on_grid(to_world @ GRID, SHAPE).ravel()
    is_fluid = partial(_is_fluid, side=side, registration=registration)
    core, inside = image[_centres(0, course.CORE)], _centres(0, INSIDE)
    tissue = core[~is_fluid(core)]
    grey = np.median(tissue if tissue.size else core)
    balls = []  # for each test, every ball's centre, mean and score
    for mm, (most_below, most_above) in UNLIKE.items():
        mean, above = _unlike(image, (0, INSIDE), mm, grey)
        # Off T1, white matter is the darker tissue, and needs the allowance that it has above.
        darkest = most_below if registration.contrast == "t1" else most_above
        score = np.maximum(-above / darkest, above / most_above)
        score /= T2_ALLOWANCE if registration.contrast == "t2" else 1
        balls.append((inside, mean, score))
    if registration.contrast != "t2":
        border = _centres(INSIDE, BORDER)
        for sign, (mm, most) in ((1, BRIGHT_AT_BORDER), (-1, DARK_AT_BORDER)):
            mean, above = _unlike(image, (INSIDE, BORDER), mm, grey)
            balls.append((border, mean, sign * above / most))
    spread = np.ptp(np.percentile(image[_centres(0, NEARBY)], [15, 85]))
    for mm, (most_spread, most_step) in FEATURELESS.items():
        mean, roughness = _roughness(image, (0, INSIDE), mm)
        best = np.argsort(roughness)[:SMOOTHEST]
        shell = image[inside[best, None] + _flat(_steps(mm + 2, mm + 3.5, 5))]
        step = np.median(np.abs(shell - mean[best, None]), axis=1)
        score = np.maximum(spread / most_spread, step / most_step) / roughness[best]
        balls.append((inside[best], mean[best], score))
    centres, means, scores = np.concatenate(balls, axis=1)
    allowance = 1 + atrophy.horn_mm2(side, registration) / HORN_MM2
    scores /= np.where(is_fluid(means), allowance, min(allowance, BESIDE_HORN))
    voxel = np.unravel_index(int(centres[scores.argmax()]), SHAPE)
    return float(scores.max()), transform(to_world @ GRID, voxel)


def _is_fluid(values: Array, side: str, registration: Registration) -> Array:
    return atrophy.fluid_share(values, side, registration) > 0.5


def _unlike(image: Array, zone: Zone, radius_mm: float, level: float) -> tuple[Array, Array]:
    """For the ball round each centre: its mean, and by how many of its SDs that passes `level`."""
    mean, _, variance = _moments(image, zone, radius_mm)
    return mean, (mean - level) / (np.sqrt(variance) + 1e-3)


def _roughness(image: Array, zone: Zone, radius_mm: float) -> tuple[Array, Array]:
    """For the ball round each centre: its mean, and its SD once an even slope is taken off."""
    steps = _ball(radius_mm)
    mean, deviations, variance = _moments(image, zone, radius_mm)
    slopes = np.linalg.qr(steps.astype(np.float32))[0].T @ deviations
    variance -= np.square(slopes).sum(axis=0) / len(steps)
    return mean, np.sqrt(np.maximum(variance, 0)) + 1e-3


def _moments(image: Array, zone: Zone, radius_mm: float) -> tuple[Array, Array, Array]:
    """The means (N,) of the balls in a zone, their voxels less those (M, N), and the variances."""
    values = image.take(_flat(_ball(radius_mm))[:, None] + _centres(*zone))
    mean = values.mean(axis=0)
    values -= mean
    return mean, values, np.einsum("mn,mn->n", values, values) / len(values)


@cache
def _centres(inner: float, outer: float) -> Array:
    """The flat indices of every other voxel between two distances from the course, in radii."""
    voxels, distance = _distances()
    return np.asarray(voxels[(inner <= distance) & (distance < outer)])


@cache
def _distances() -> tuple[Array, Array]:
    voxels = np.argwhere(np.ones(np.subtract(SHAPE, 2 * REACH))) + REACH
    voxels = voxels[voxels.sum(axis=1) % 2 == 0]
    return _flat(voxels), course.distance(transform(GRID, voxels))


def _ball(radius_mm: float) -> Array:
    """Large balls are sampled more thinly, so that each has one or two hundred voxels."""
    return _steps(0, radius_mm, int(radius_mm / 2.6))


@cache
def _steps(inner_mm: float, outer_mm: float, thinning: int) -> Array:
    """The voxel offsets (N, 3) of one in `thinning` of the voxels between two distances."""
    steps = np.argwhere(np.ones((2 * REACH + 1,) * 3)) - REACH
    mm = SPACING_MM * np.linalg.norm(steps, axis=1)
    return np.asarray(steps[(inner_mm <= mm) & (mm <= outer_mm) & (steps.sum(1) % thinning == 0)])


def _flat(voxels: Array) -> Array:
    return np.asarray(voxels @ [SHAPE[1] * SHAPE[2], SHAPE[2], 1])
