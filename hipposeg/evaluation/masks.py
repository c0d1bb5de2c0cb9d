"""Read a case's mask files into one small boolean volume a side."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from hipposeg.core.crop_grid import CROP, is_crop
from hipposeg.core.errors import HipposegError
from hipposeg.core.geometry import Array, Volume, bounding_box
from hipposeg.core.structures import SIDES
from hipposeg.evaluation.pairing import MaskFiles
from hipposeg.io.labels.read import LabelRequest, read_labels
from hipposeg.io.labels.sides import is_one_piece, points_of, split_by_position

WIDEST_HIPPOCAMPUS_MM = 45


@dataclass(frozen=True)
class Mask:
    """One side: the box round its voxels, and the whole upright image that it came from."""

    box: Volume
    image: Volume
    path: Path
    ignored: Volume | None  # the voxels that its file marks as undecided

    @property
    def centre_mm(self) -> Array:
        return np.asarray(points_of(self.box).mean(axis=0))


@dataclass(frozen=True)
class Masks:
    """A case's masks by side, and in words how each of its files was read."""

    sides: dict[str, Mask] = field(default_factory=dict)
    readings: set[str] = field(default_factory=set)


def read_masks(
    files: MaskFiles, request: LabelRequest, reference: dict[str, Mask] | None = None
) -> Masks:
    """Pass a prediction's `reference`, which says whether it is a crop and where its sides lie."""
    masks, is_of_crop = Masks(), CROP in (reference or {})
    for named_side, path in files.items():
        labels = read_labels(path, replace(request, side=named_side, checked=is_of_crop))
        values, reading = labels.meaning
        if (
            len(files) == 1
            and [*values] == [named_side]
            and _is_both(labels.mask(values[named_side]))
        ):
            values = {None: values[named_side]}  # the L or R in its name meant something else
        found = {side: labels.mask(own) for side, own in values.items() if side}
        if is_of_crop:
            found = {CROP: labels.mask([value for own in values.values() for value in own])}
        elif None in values:
            both = labels.mask(values[None])
            if reference is None and is_crop(labels.stored) and is_one_piece(both.data):
                found = {CROP: both}
            else:
                halves = _split(both, path, reference or {})
                found = {side: replace(both, data=half) for side, half in halves.items()}
                reading += ", split into sides by position" * bool(both.data.any())
        elif named_side and len(files) > 1 and named_side in found:
            found = {named_side: found[named_side]}
        ignored = labels.mask(labels.ignored) if labels.ignored else None
        for side, mask in found.items():
            box = mask.part(bounding_box(mask.data, margin=1))
            masks.sides[side] = Mask(box, labels.stored.upright(), path, ignored)
        masks.readings.add(reading)
    return masks


def _is_both(mask: Volume) -> bool:
    """Whether a mask has two large pieces, further apart than one hippocampus is wide."""
    across = points_of(mask)[:, 0]
    return bool(
        across.size and np.ptp(across) > WIDEST_HIPPOCAMPUS_MM and not is_one_piece(mask.data)
    )


def _split(mask: Volume, path: Path, reference: dict[str, Mask]) -> dict[str, Array]:
    """Give each voxel to the nearer of the reference's sides, or else split at the middle."""
    if not mask.data.any():
        return dict.fromkeys(SIDES, mask.data)
    points = points_of(mask)
    centres = [side.centre_mm for side in reference.values() if side.box.data.any()]
    if len(centres) == 2:
        centres.sort(key=lambda centre: centre[0])
    elif np.ptp(points[:, 0]) > WIDEST_HIPPOCAMPUS_MM or not is_one_piece(mask.data):
        is_low = points[:, 0] < (points[:, 0].min() + points[:, 0].max()) / 2
        centres = [points[half].mean(axis=0) for half in (is_low, ~is_low) if half.any()]
    if len(centres) != 2:
        raise HipposegError(
            "marks one hippocampus and does not say which. End its name in _L or _R.", path
        )
    return split_by_position(mask, *centres)
