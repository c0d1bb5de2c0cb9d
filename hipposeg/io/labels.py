"""Find the hippocampi in a label image, whatever its numbering."""

from pathlib import Path

import numpy as np

from hipposeg.core.errors import HipposegError
from hipposeg.core.geometry import Array, Volume, transform

LABELS = {"left": 17, "right": 53}  # FreeSurfer's numbers
PART_LABELS = {"left": (1, 2), "right": (3, 4)}  # anterior, posterior
Numbering = tuple[int, int]  # left, right
KNOWN_NUMBERINGS: list[Numbering] = [(17, 53), (48, 47)]  # FreeSurfer; Neuromorphometrics and MUSE
HARVARD: Numbering = (20, 21)  # Harvard-Oxford 2.0, whose structures are numbered 1 to 32
CROP_LIMIT_MM = 90  # an image smaller than this every way is a crop round one hippocampus
CROP = "crop"  # the side of a crop, which has no position in a head


def is_crop(image: Volume) -> bool:
    return bool((image.spacing_mm * image.data.shape < CROP_LIMIT_MM).all())


def whole_numbers(image: Volume) -> Volume:
    """Labels as integers. A background other than 0, as HarP's 26896.988 is, becomes 0."""
    data = (
        np.nan_to_num(image.data, posinf=0, neginf=0)
        if image.data.dtype.kind == "f"
        else image.data
    )
    corner = data[0, 0, 0]
    if corner != 0 and np.count_nonzero(data == corner) > 0.8 * data.size:
        data = np.abs(data - np.float64(corner))
    if data.dtype.kind == "f":
        data = np.rint(data).astype(np.int32)
    return Volume(data, image.voxel_to_world)


def values_in(data: Array) -> list[int]:
    """The labels present, background aside."""
    flat = data.ravel(order="K")
    run_starts = flat[1:][flat[1:] != flat[:-1]]  # far fewer to sort than all the voxels
    return [int(value) for value in np.unique(np.append(run_starts, flat[:1])) if value]


def numbering_of(values: list[int], path: Path, option: str) -> Numbering | None:
    """The known numbering that these values follow, or None for a mask of hippocampi alone."""
    for numbering in KNOWN_NUMBERINGS:
        if set(numbering) <= set(values) or (values and set(values) <= set(numbering)):
            return numbering
    if set(values) == set(HARVARD) or (
        set(HARVARD) <= set(values) <= set(range(1, 33)) and len(values) >= 28
    ):
        return HARVARD
    if len(values) > 4:
        raise HipposegError(
            f"holds {len(values)} labels, and neither 17 and 53 nor 48 and 47. "
            f"Name the hippocampi with {option} LEFT,RIGHT.",
            path,
        )
    return None


def split_by_position(image: Volume, left_mm: Array, right_mm: Array) -> dict[str, Array]:
    """Give each labelled voxel to the side whose point is nearer."""
    voxels = np.argwhere(image.data)
    points = transform(image.voxel_to_world, voxels)
    is_left = np.linalg.norm(points - left_mm, axis=1) <= np.linalg.norm(points - right_mm, axis=1)
    masks = {side: np.zeros(image.data.shape, bool) for side in LABELS}
    masks["left"][tuple(voxels[is_left].T)] = masks["right"][tuple(voxels[~is_left].T)] = True
    return masks
