"""Compare a label with a model's mask of its scan, to catch one that is flipped or shifted."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from nibabel import orientations
from scipy import ndimage

from hipposeg.core import crop_grid
from hipposeg.core.geometry import Array, Volume, dice, transform, translation
from hipposeg.io.labels.read import MOST_PARTS, LabelImage
from hipposeg.io.labels.sides import points_of
from hipposeg.pipeline import crop
from hipposeg.pipeline.segment import View
from hipposeg.training.truth import OverlayError, Truth

MIN_DICE = 0.5  # with the model's mask; other protocols reach 0.7 to 0.9
GAIN_FROM_FLIP = 0.03
GAIN_FROM_SHIFT = 0.15
MIN_SHARE_INSIDE = 0.3  # of each merged label: an amygdala has less in the model's mask


class Reorientation(NamedTuple):
    """A change of axis order that lays a label on its scan: a 4 × 4 transform, and its words."""

    world_to_world: Array
    description: str


def check_overlay(truths: dict[str, Truth], views: dict[str, View]) -> None:
    """Raise unless the labels fit the views' masks, and fit no better when flipped or shifted."""
    fits = np.zeros((len(truths), 4))  # as given, then flipped along each axis
    for row, (side, truth) in zip(fits, truths.items(), strict=True):
        view = views[side]
        grid = view.frame @ crop.CROP_TO_FRAME
        found = view.mask & (truth.ignored_on_grid(grid, crop_grid.SHAPE) < 0.5)
        given = _on_grid([truth.image], grid)
        row[0] = dice(given, found)
        if row[0] < MIN_DICE or not found.any():
            raise OverlayError(
                truth, f"its {side} label and the hippocampus found have Dice {row[0]:.2f}"
            )
        shift = np.subtract(ndimage.center_of_mass(given), ndimage.center_of_mass(found))
        if (
            dice(_on_grid([truth.image], grid @ translation(shift)), found)
            > row[0] + GAIN_FROM_SHIFT
        ):
            size = np.linalg.norm(shift * crop_grid.SPACING_MM)
            raise OverlayError(truth, f"its {side} label is shifted by about {size:.0f} mm")
        for axis in range(3):
            flipped = _on_grid([_flipped(each, axis) for each in truths.values()], grid)
            row[axis + 1] = dice(flipped, found)
    as_given, *others = fits.mean(axis=0)
    if max(others) > as_given + GAIN_FROM_FLIP:
        raise OverlayError(
            next(iter(truths.values())), "it fits better when flipped along one axis"
        )
    for truth in truths.values():
        _check_merged_values(truth, views)


def find_reorientation(
    label: LabelImage, scan: Volume, views: dict[str, View]
) -> Reorientation | None:
    """The one way of laying the label's voxels on the scan's that clearly fits best, if any."""
    mask = label.mask([value for own in label.meaning.values.values() for value in own])
    points = points_of(mask)
    found_mm3 = sum(int(v.mask.sum()) * _mask_of(v).voxel_mm3 for v in views.values())
    turns = list(_reorientations(label.stored, scan))
    overlaps = [_count_inside(transform(turn.world_to_world, points), views) for turn in turns]
    fits = 2 * np.array(overlaps) / (len(points) + found_mm3 / scan.voxel_mm3)
    runner_up, best = np.sort([0, 0, *fits])[-2:]
    is_clear = best >= MIN_DICE and best - runner_up > GAIN_FROM_FLIP
    return turns[int(fits.argmax())] if is_clear else None


def _reorientations(label: Volume, scan: Volume) -> Iterator[Reorientation]:
    """Those of the 48 axis orders that give the label's array the shape of the scan's."""
    to_voxels = np.linalg.inv(label.voxel_to_world)
    for order in itertools.permutations(range(3)):
        if tuple(scan.data.shape[axis] for axis in order) != label.data.shape:
            continue
        for signs in itertools.product((1, -1), repeat=3):
            back = orientations.inv_ornt_aff(np.column_stack([order, signs]), label.data.shape)
            axes = ", ".join("-" * (s < 0) + "ijk"[a] for a, s in zip(order, signs, strict=True))
            yield Reorientation(
                scan.voxel_to_world @ np.linalg.inv(back) @ to_voxels,
                f"its label was turned to fit: its voxel axes i, j, k are the scan's {axes}",
            )


def _check_merged_values(truth: Truth, views: dict[str, View]) -> None:
    """A few values with no known meaning are taken for parts, but one may be another structure."""
    for values in truth.source.meaning.values.values():
        for value in values if 1 < len(values) <= MOST_PARTS else ():
            points = points_of(truth.source.mask([value]))
            if _count_inside(points, views) < MIN_SHARE_INSIDE * len(points):
                hint = "name the hippocampi with --labels LEFT,RIGHT"
                raise OverlayError(truth, f"its value {value} lies outside the hippocampus; {hint}")


def _mask_of(view: View) -> Volume:
    return Volume(view.mask, view.frame @ crop.CROP_TO_FRAME)


def _count_inside(points_mm: Array, views: dict[str, View]) -> int:
    """How many of the world points (N, 3) lie in either side's mask."""
    count = 0
    for mask in map(_mask_of, views.values()):
        voxels = transform(np.linalg.inv(mask.voxel_to_world), points_mm).T
        count += int(ndimage.map_coordinates(mask.data, voxels, order=0).sum())
    return count


def _flipped(truth: Truth, axis: int) -> Volume:
    """The mask as it would lie if its whole image had been stored backwards along an axis."""
    whole = truth.source.stored.upright()
    flip = np.eye(4)
    flip[axis, [axis, 3]] = -1, whole.data.shape[axis] - 1
    mirror = whole.voxel_to_world @ flip @ np.linalg.inv(whole.voxel_to_world)
    return Volume(truth.image.data, mirror @ truth.image.voxel_to_world)


def _on_grid(masks: list[Volume], grid_to_world: Array) -> Array:
    """The union of masks of 0 and 1, on a crop's grid."""
    return np.asarray(sum(mask.on_grid(grid_to_world, crop_grid.SHAPE) for mask in masks)) > 0.5
