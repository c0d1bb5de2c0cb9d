"""Read a pair's labels, give each hippocampus its side, and make sure that it overlays the scan."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from hipposeg.core import crop_grid
from hipposeg.core.errors import HipposegError
from hipposeg.core.geometry import Array, Volume, bounding_box, dice, transform, translation
from hipposeg.io.labels import (
    CROP,
    Numbering,
    numbering_of,
    split_by_position,
    values_in,
    whole_numbers,
)
from hipposeg.io.read import read_image
from hipposeg.pipeline import crop
from hipposeg.pipeline.segment import View
from hipposeg.pipeline.template import SIDES
from hipposeg.training.layouts.pair import Pair

PLAUSIBLE_MM3 = (300, 9000)
MIN_DICE = 0.5  # with the default model's mask; other protocols reach 0.7 to 0.9
GAIN_FROM_FLIP = 0.03
GAIN_FROM_SHIFT = 0.15


class Truth(NamedTuple):
    """One hippocampus on its label's grid. With parts, 1 is anterior and 2 posterior."""

    image: Volume
    has_parts: bool
    path: Path

    def on_grid(self, grid_to_world: Array, shape: tuple[int, ...]) -> Array:
        """Soft labels (2, *shape)."""
        part = self.image.part(bounding_box(self.image.data > 0, margin=1))
        channels = (
            Volume((part.data == n).astype(np.float32), part.voxel_to_world) for n in (1, 2)
        )
        return np.stack([channel.on_grid(grid_to_world, shape) for channel in channels])


def read_truth(
    pair: Pair, frames: dict[str, Array], numbering: Numbering | None
) -> dict[str, Truth]:
    """The labelled sides among `frames`."""
    found = {}
    for named_side, path in pair.labels.items():
        image = whole_numbers(read_image(path).upright())
        if CROP in frames:
            found[CROP] = _of_crop(image, path)
            continue
        for side, mask in _split(image, frames, numbering, named_side, path).items():
            found[side] = Truth(Volume(mask.astype(np.uint8), image.voxel_to_world), False, path)
    for side, truth in found.items():
        _check_place(truth, side, frames)
    return found


def _of_crop(image: Volume, path: Path) -> Truth:
    values = values_in(image.data)
    if not values:
        raise HipposegError("the label is empty", path)
    has_parts = values == [1, 2] and (
        ndimage.center_of_mass(image.data == 1)[1] > ndimage.center_of_mass(image.data == 2)[1]
    )
    data = image.data if has_parts else image.data != 0
    return Truth(Volume(data.astype(np.uint8), image.voxel_to_world), bool(has_parts), path)


def _split(
    image: Volume,
    frames: dict[str, Array],
    numbering: Numbering | None,
    side: str | None,
    path: Path,
) -> dict[str, Array]:
    values = values_in(image.data)
    if len(values) < 2 and not (numbering and set(values) & set(numbering)):
        numbering = None  # a binary mask needs no numbering, whatever --labels says for the others
    elif numbering is None:
        numbering = numbering_of(values, path, "--labels")
    if side and len(values) < 2:
        masks = {side: image.data != 0}
    elif numbering:
        masks = {side: image.data == n for side, n in zip(SIDES, numbering, strict=True)}
    else:
        masks = split_by_position(image, *(frames[side][:3, 3] for side in SIDES))
    if not (masks := {side: mask for side, mask in masks.items() if mask.any()}):
        lack = f"holds neither {numbering[0]} nor {numbering[1]}" if numbering else "is empty"
        raise HipposegError(f"the label {lack}", path)
    return masks


def _check_place(truth: Truth, side: str, frames: dict[str, Array]) -> None:
    points = transform(truth.image.voxel_to_world, np.argwhere(truth.image.data))
    size = len(points) * truth.image.voxel_mm3
    gaps = {s: np.linalg.norm(points.mean(axis=0) - frame[:3, 3]) for s, frame in frames.items()}
    if gaps[side] > 15 and min(gaps.values()) < 15:
        raise _astray(truth, f"its {side} label lies on the other side; check --labels LEFT,RIGHT")
    if gaps[side] > 15:
        raise _astray(truth, f"its {side} label is {gaps[side]:.0f} mm from the hippocampus")
    if not PLAUSIBLE_MM3[0] <= size <= PLAUSIBLE_MM3[1]:
        raise _astray(truth, f"its {side} label measures {size:.0f} mm³, which no hippocampus does")


def check_overlay(truths: dict[str, Truth], views: dict[str, View]) -> None:
    """Compare with the default model's masks: as given, flipped along each axis, and shifted."""
    flips = np.zeros((len(truths), 4))
    for row, (side, truth) in zip(flips, truths.items(), strict=True):
        view = views[side]
        given = _in_crop([truth], view)
        row[0] = dice(given, view.mask)
        if row[0] < MIN_DICE:
            raise _astray(
                truth, f"its {side} label and the hippocampus found have Dice {row[0]:.2f}"
            )
        shift = np.subtract(ndimage.center_of_mass(given), ndimage.center_of_mass(view.mask))
        if dice(_in_crop([truth], view, shift), view.mask) > row[0] + GAIN_FROM_SHIFT:
            size = np.linalg.norm(shift * crop_grid.SPACING_MM)
            raise _astray(truth, f"its {side} label is shifted by about {size:.0f} mm")
        for axis in range(3):
            flipped = [
                t._replace(image=Volume(np.flip(t.image.data, axis), t.image.voxel_to_world))
                for t in truths.values()
            ]
            row[axis + 1] = dice(_in_crop(flipped, view), view.mask)
    as_given, *others = flips.mean(axis=0)
    if max(others) > as_given + GAIN_FROM_FLIP:
        raise _astray(next(iter(truths.values())), "it fits better when flipped along one axis")


def _in_crop(truths: list[Truth], view: View, shift: Array | None = None) -> Array:
    grid = view.frame @ crop.CROP_TO_FRAME @ translation(np.zeros(3) if shift is None else shift)
    return (
        np.asarray(sum(truth.on_grid(grid, crop_grid.SHAPE).sum(axis=0) for truth in truths)) > 0.5
    )


def _astray(truth: Truth, how: str) -> HipposegError:
    return HipposegError(f"the label does not overlay its scan: {how}", truth.path)
