"""Run a model on each side's crop, and restore its probabilities to the scan's grid."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from hipposeg.core import crop_grid
from hipposeg.core.geometry import (
    Array,
    Box,
    Volume,
    corners,
    dice,
    rotation,
    transform,
    translation,
)
from hipposeg.models.model import CropOutput, Model
from hipposeg.pipeline import crop
from hipposeg.pipeline.intensity import ScaledScan

PIECE_LEVEL = 0.225  # the probability that joins voxels into a piece; low, so a thin tail stays on
CENTROID_MM = (-1.5, 1.5, -2.0)  # where a hippocampus's centroid lies when it is centred in a crop
MAX_RECENTRING_MM = 8.0
# Pitch, roll and yaw of the recentred views. They differ from the first on purpose, so that their
# agreement with it says how stable the mask is.
SECOND_VIEW = [(8, 3, -3)]
TTA_VIEWS = [
    *SECOND_VIEW,
    (-8, -3, -3),
    (4, -6, 5),
    (-4, 6, 5),
    (12, -4, 2),
    (-12, 4, -6),
    (0, 0, -7),
]
CUT_VOXELS = 25  # a mask with more voxels on a crop's faces than this runs past them


@dataclass(frozen=True)
class View:
    """One crop, and the model's output with all but its largest piece cleared."""

    frame: Array  # crop mm to world mm
    image: Array  # on the crop grid; NaN outside the field of view
    output: CropOutput
    parts: Array  # (K - 1, *SHAPE): the classes other than background
    threshold: float  # the model's: a voxel is in the mask above this probability

    @cached_property
    def mask(self) -> Array:
        return np.asarray(self.parts.sum(axis=0) > self.threshold)

    @property
    def is_cut(self) -> bool:
        return bool(self.mask.sum() - self.mask[1:-1, 1:-1, 1:-1].sum() > CUT_VOXELS)


@dataclass(frozen=True)
class Hippocampus:
    """One side's probabilities (K - 1, *box) within `box` of the scan's grid."""

    box: Box
    parts: Array
    views: list[View]  # those that were averaged
    agreement: float  # the Dice between the first view's mask and the second's

    @property
    def threshold(self) -> float:
        return self.views[0].threshold

    @cached_property
    def probability(self) -> Array:
        return np.asarray(self.parts.sum(axis=0))

    @cached_property
    def mask(self) -> Array:
        return self.probability > self.threshold


def segment(
    scaled: ScaledScan, frames: dict[str, Array], model: Model, grid: Volume, tta: bool = False
) -> dict[str, Hippocampus]:
    """Segment each side where registration put it, then again centred on what was found.

    `frames` take each side's crop millimetres to the world. The results lie on `grid`'s voxels.
    """
    rounds = [infer(scaled, list(frames.values()), model)]
    centred = [_recentred(view) for view in rounds[0]]
    for turn in TTA_VIEWS if tta else SECOND_VIEW:
        rounds.append(infer(scaled, [frame @ rotation(*turn) for frame in centred], model))
    return {side: _restore([views[i] for views in rounds], grid) for i, side in enumerate(frames)}


def infer(scaled: ScaledScan, frames: list[Array], model: Model) -> list[View]:
    """Cut a crop in each frame, and run the model on them together."""
    images = [crop.cut(scaled, frame) for frame in frames]
    views = []
    for frame, image, output in zip(frames, images, model.run(images), strict=True):
        parts = _largest_piece(output.probabilities[1:] * np.isfinite(image))
        views.append(View(frame, image, output, parts, model.description.threshold))
    return views


def _largest_piece(parts: Array) -> Array:
    """Keep the largest piece and its soft rim."""
    pieces, count = ndimage.label(parts.sum(axis=0) > PIECE_LEVEL, np.ones((3, 3, 3)))
    if not count:
        return np.zeros_like(parts)
    largest = pieces == 1 + np.bincount(pieces.ravel())[1:].argmax()
    return np.asarray(parts * ndimage.binary_dilation(largest))


def _recentred(view: View) -> Array:
    if not view.mask.any():
        return view.frame
    centroid = transform(crop.CROP_TO_FRAME, ndimage.center_of_mass(view.parts.sum(axis=0)))
    shift = np.clip(centroid - CENTROID_MM, -MAX_RECENTRING_MM, MAX_RECENTRING_MM)
    return np.asarray(view.frame @ translation(shift))


def _restore(views: list[View], grid: Volume) -> Hippocampus:
    """Resample probabilities, not labels, and only in the box round the hippocampus."""
    to_world = [view.frame @ crop.CROP_TO_FRAME for view in views]
    found = np.concatenate(
        [
            transform(t, np.argwhere(v.parts.any(axis=0)))
            for t, v in zip(to_world, views, strict=True)
        ]
    )
    box = grid.box_around(found if len(found) else corners(to_world[0], crop_grid.SHAPE))
    target = grid.part(box)
    restored = np.array(
        [
            [
                Volume(part, t).on_grid(target.voxel_to_world, target.data.shape)
                for part in view.parts
            ]
            for t, view in zip(to_world, views, strict=True)
        ]
    )
    first, second = restored[:2].sum(axis=1) > views[0].threshold
    kept = [i for i, view in enumerate(views) if not view.is_cut] or list(range(len(views)))
    return Hippocampus(
        box, restored[kept].mean(axis=0), [views[i] for i in kept], dice(first, second)
    )
