"""Measure the intracranial volume, or say why it cannot be measured.

The network draws a whole cavity whatever it is shown, even round a stripped brain. So its volume
counts only where the scan shows the head round it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hipposeg.core.filters import dilated_by_cube
from hipposeg.core.geometry import Array, Volume, bounding_box, corners
from hipposeg.core.pieces import largest_piece, pieces_of
from hipposeg.models.intracranial import intracranial_model
from hipposeg.pipeline import half_heads
from hipposeg.pipeline.registration import Registration

NO_BRAIN = "No brain was found."
SLAB = "The scan is a slab that leaves out much of the head."
STRIPPED = "The skull has been stripped away."
CUT = "Part of the cranium is out of view, or has been erased."
UNSURE = "The model is unsure where the skull lies."
ODD_SIZE = "The cranium's size is not an adult's."

LEAST_SEEN = 0.85  # of the template's brain; a scan that shows less is a slab
LEAST_SCALP = 0.25  # soft tissue round the cavity, over the cavity's volume
MOST_MISSING = 0.015  # of the cavity; the network completes so little to within 2%
LEAST_CONFIDENCE = 0.92  # the mean probability within the cavity, which is about 0.95
MOST_ASYMMETRY = 0.12  # between the cavity's halves, which are drawn apart
ADULT_MM3 = (0.85e6, 2.5e6)
BLANK, DARK = 0.02, 0.3  # in the flattened scan, where tissue is 1
AIR_VOXELS = 5  # the side of a dark cube that no bone or fluid fills
SLICES_AT_ONCE = 16  # of a scan's grid, to keep the mask's memory small


@dataclass(frozen=True)
class Cranium:
    """The cranial cavity as the network drew it, and the `reason` if that is not to be trusted."""

    reason: str | None
    drawn: Volume | None = None  # the cavity's share of each 4 mm voxel
    missing_share: float = 0.0  # of the drawn cavity, where the scan shows no head

    @property
    def drawn_mm3(self) -> float:
        """The drawn volume, trusted or not."""
        return float(self.drawn.data.sum(dtype=float)) * self.drawn.voxel_mm3 if self.drawn else 0.0

    @property
    def mm3(self) -> float | None:
        """The intracranial volume: brain and fluid down to the foramen magnum."""
        return None if self.reason else self.drawn_mm3

    def mask_on(self, grid_to_world: Array, shape: Sequence[int]) -> Array:
        """The cavity on any grid, such as the scan's or a plane. It is empty if `mm3` is None."""
        mask = Volume(np.zeros(shape, bool, order="F"), grid_to_world)
        if self.drawn and not self.reason:
            cavity = self.drawn.part(bounding_box(self.drawn.data > 0.5, margin=1))
            near = mask.part(mask.box_around(corners(cavity.voxel_to_world, cavity.data.shape)))
            for start in range(0, near.data.shape[2], SLICES_AT_ONCE):
                slab = near.part((slice(0, None),) * 2 + (slice(start, start + SLICES_AT_ONCE),))
                slab.data[:] = cavity.on_grid(slab.voxel_to_world, slab.data.shape) > 0.5
        return mask.data


NOT_DRAWN = Cranium("The scan failed.")


def measure_cranium(registration: Registration) -> Cranium:
    """Draw and judge the cavity in the 2 mm copy of the scan that `registration` holds."""
    if not registration.contrast:
        return Cranium(NO_BRAIN)
    if registration.whole.seen <= LEAST_SEEN:
        return Cranium(SLAB)
    head = half_heads.cut(registration)
    left, right = (o.probabilities for o in intracranial_model().run(half_heads.halves(head.data)))
    cavity, scalp = (
        half_heads.joined(left[k], right[k]) for k in (half_heads.CAVITY, half_heads.SCALP)
    )
    cavity = _largest_piece(cavity)
    if not cavity.any():
        return Cranium(UNSURE)
    drawn = Volume(cavity, head.voxel_to_world)
    missing_share = float(cavity[_outside(head.data, cavity)].sum() / cavity.sum())
    return Cranium(_fault(drawn, scalp, missing_share), drawn, missing_share)


def _largest_piece(probability: Array) -> Array:
    """The probability within a voxel of the largest piece above a half, and 0 elsewhere."""
    return np.asarray(probability * dilated_by_cube(largest_piece(probability > 0.5)))


def _fault(drawn: Volume, scalp: Array, missing_share: float) -> str | None:
    """The first reason not to trust the drawn cavity. `scalp` is a probability on the same grid."""
    cavity, voxels = drawn.data, drawn.data.sum()
    if scalp.sum() < LEAST_SCALP * voxels:
        return STRIPPED
    if missing_share > MOST_MISSING:
        return CUT
    if not ADULT_MM3[0] < voxels * drawn.voxel_mm3 < ADULT_MM3[1]:
        return ODD_SIZE
    left, right = (half.sum() for half in half_heads.halves(cavity))
    is_lopsided = abs(left - right) > MOST_ASYMMETRY * voxels / 2
    return UNSURE if is_lopsided or np.square(cavity).sum() < LEAST_CONFIDENCE * voxels else None


def _outside(head: Array, cavity: Array) -> Array:
    """The voxels that show no head: air, and what is out of view, zeroed or filled with noise.

    Ventricles can be as dark and as wide, but they lie wholly within the cavity.
    """
    air = dilated_by_cube(~dilated_by_cube(head >= DARK, AIR_VOXELS // 2), AIR_VOXELS // 2)
    is_empty = (head < BLANK) | air
    pieces = pieces_of(is_empty)
    is_mostly_outside = np.bincount(pieces.ravel(), 0.5 - cavity.ravel()) > 0
    return np.asarray(is_empty & is_mostly_outside[pieces])
