"""Choose the place that a finding sends a reviewer to."""

import numpy as np

from hipposeg.core.geometry import Array
from hipposeg.core.verdict import Place, place_of

NEAR_MM = 4.0
MOST_POINTS = 300


def thick_of(points_mm: Array) -> Place:
    """Of some points (N, 3), the one amid most others. Their mean may lie between two groups."""
    some = points_mm[:: 1 + len(points_mm) // MOST_POINTS]
    squared = np.square(some[:, None] - some).sum(axis=-1)
    return place_of(some[np.exp(-squared / NEAR_MM**2).sum(axis=1).argmax()])
