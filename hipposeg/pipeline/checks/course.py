"""Where a hippocampus usually runs, so that a check can look where the mask should have been.

The figures are those of the mean mask of 111 sound T1 scans, after each side's own registration.
"""

import numpy as np

from hipposeg.core.geometry import Array

# From tail to head, on the left side of the template: the centre's x, y and z and the radius in mm,
# and the cross-section in mm².
_STATIONS = np.array(
    [
        [-27.1, -36.5, -3.5, 6.1, 82],
        [-28.6, -33.5, -7.0, 5.7, 94],
        [-29.9, -30.5, -9.6, 5.6, 100],
        [-30.6, -27.5, -11.8, 5.5, 107],
        [-30.8, -24.5, -14.0, 5.7, 113],
        [-30.3, -21.5, -16.1, 6.2, 132],
        [-28.2, -18.5, -18.3, 7.2, 163],
        [-26.5, -15.5, -19.7, 8.0, 198],
        [-25.2, -12.5, -21.9, 8.0, 185],
        [-23.1, -9.5, -24.2, 7.0, 154],
    ]
)
CENTRES_MM, RADII_MM, AREAS_MM2 = _STATIONS[:, :3], _STATIONS[:, 3], _STATIONS[:, 4]
DIRECTIONS = np.gradient(CENTRES_MM, axis=0)  # unit vectors, towards the head
DIRECTIONS /= np.linalg.norm(DIRECTIONS, axis=1, keepdims=True)
CORE = 0.55  # of the radius: this much is hippocampus in nearly everyone


def left_to_world(side: str, template_to_world: Array) -> Array:
    """The transform that lays the left course on this side of a registered scan."""
    return np.asarray(template_to_world @ np.diag([1 if side == "left" else -1, 1, 1, 1]))


def distance(places_mm: Array) -> Array:
    """How far places (N, 3) on the template's left are from the course, in its radii (N,)."""
    squared = sum(np.square(places_mm[:, axis] - CENTRES_MM[:, axis, None]) for axis in range(3))
    return np.asarray(np.sqrt((squared / RADII_MM[:, None] ** 2).min(axis=0)))
