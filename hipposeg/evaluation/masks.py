"""Read a case's mask files into one small boolean volume a side."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from hipposeg.core.errors import HipposegError
from hipposeg.core.geometry import Array, Volume, bounding_box, transform
from hipposeg.evaluation.pairing import MaskFiles
from hipposeg.io.labels import (
    CROP,
    Numbering,
    is_crop,
    numbering_of,
    split_by_position,
    values_in,
    whole_numbers,
)
from hipposeg.io.read import read_image

WIDEST_HIPPOCAMPUS_MM = 45


@dataclass(frozen=True)
class Mask:
    """One side: the box round its voxels, and the whole image that it came from."""

    box: Volume
    image: Volume
    path: Path

    @property
    def centre_mm(self) -> Array:
        return transform(self.box.voxel_to_world, ndimage.center_of_mass(self.box.data))


def read_masks(
    files: MaskFiles,
    numbering: Numbering | None,
    option: str,
    xform: str | None,
    reference: dict[str, Mask] | None = None,
) -> dict[str, Mask]:
    """The masks by side. `option` is the flag that gives `numbering`, for error messages."""
    masks = {}
    for named_side, path in files.items():
        whole = whole_numbers(read_image(path, xform))
        image = whole.part(bounding_box(whole.data != 0, margin=1))
        values = values_in(image.data)
        if reference and CROP in reference:
            found = {CROP: image.data != 0}
        elif named_side and not (numbering or (set(values) & {17, 53} and len(values) <= 2)):
            found = {named_side: image.data > max(values, default=0) / 2}  # it may be a soft mask
            if values == [1, 2]:  # or hold anterior and posterior
                found = {named_side: image.data != 0}
        elif used := numbering or numbering_of(values, path, option):
            if values and not set(values) & set(used):
                raise HipposegError(
                    f"holds neither label {used[0]} nor {used[1]}. Correct {option}.", path
                )
            found = {"left": image.data == used[0], "right": image.data == used[1]}
            found = {named_side: found[named_side]} if named_side and len(files) > 1 else found
        elif not values:
            found = dict.fromkeys(("left", "right"), image.data != 0)
        elif reference is None and is_crop(whole) and _is_one_piece(image):
            found = {CROP: image.data != 0}
        elif len(values) == 1:
            found = _split_binary(image, path, reference or {})
        else:
            raise HipposegError(
                f"holds the labels {values}. Say which is which with {option} LEFT,RIGHT.", path
            )
        for side, mask in found.items():
            box = Volume(mask, image.voxel_to_world).part(bounding_box(mask, margin=1))
            masks[side] = Mask(box, whole.upright(), path)
    return masks


def _is_one_piece(image: Volume) -> bool:
    pieces, _ = ndimage.label(image.data != 0, np.ones((3, 3, 3)))
    sizes = np.bincount(pieces.ravel())[1:]
    return bool(sizes.max() > 0.8 * sizes.sum())


def _split_binary(image: Volume, path: Path, reference: dict[str, Mask]) -> dict[str, Array]:
    """Give each voxel to the nearer of the reference's sides, or else split at the middle."""
    points = transform(image.voxel_to_world, np.argwhere(image.data))
    centres = [mask.centre_mm for mask in reference.values() if mask.box.data.any()]
    if len(centres) == 2:
        centres.sort(key=lambda centre: centre[0])
    elif np.ptp(points[:, 0]) > WIDEST_HIPPOCAMPUS_MM or not _is_one_piece(image):
        is_low = points[:, 0] < (points[:, 0].min() + points[:, 0].max()) / 2
        centres = [points[half].mean(axis=0) for half in (is_low, ~is_low) if half.any()]
    if len(centres) != 2:
        raise HipposegError(
            "marks one hippocampus and does not say which. End its name in _L or _R.", path
        )
    return split_by_position(image, *centres)
