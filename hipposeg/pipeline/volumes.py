"""Numbers from a mask, whether the network drew it or a person corrected it."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from hipposeg.core.geometry import Array, bounding_box
from hipposeg.core.structures import LABELS
from hipposeg.io.files import digest_of


class Measured(NamedTuple):
    """`columns` are cells of the cohort's table. `sides` has a digest of each side's voxels."""

    columns: dict[str, float]
    sides: dict[str, str]


def voxels_of(mask: Array) -> dict[str, Array]:
    """The indices (N, 3) of each side's voxels in a mask (X, Y, Z) with 17 left and 53 right."""
    box = bounding_box(mask)
    corner = [edge.start for edge in box]
    return {side: np.argwhere(mask[box] == label) + corner for side, label in LABELS.items()}


def measure(mask: Array, voxel_mm3: float, drawn: Collection[str]) -> Measured:
    """Measure a mask (X, Y, Z).

    A side without voxels measures 0 mm³ if it is among the sides that were `drawn`, and otherwise
    has no volume. The asymmetry needs both sides.
    """
    found = {side: at for side, at in voxels_of(mask).items() if len(at) or side in drawn}
    volumes = {side: len(at) * voxel_mm3 for side, at in found.items()}
    columns = {f"{side}_mm3": round(mm3, 1) for side, mm3 in volumes.items()}
    if len(volumes) == len(LABELS) and (total := sum(volumes.values())):
        columns["asymmetry"] = round(2 * (volumes["left"] - volumes["right"]) / total, 4)
    return Measured(
        columns, {side: digest_of(at.astype("<i4").tobytes()) for side, at in found.items()}
    )
