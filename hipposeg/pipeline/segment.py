"""Run a model on each side's crop, and restore its probabilities to the scan's grid."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hipposeg.core import crop_grid
from hipposeg.core.filters import dilated, eroded
from hipposeg.core.geometry import (
    Array,
    Box,
    Volume,
    bounding_box,
    corners,
    dice,
    rotation,
    transform,
    translation,
    voxels_of,
)
from hipposeg.core.pieces import largest_piece
from hipposeg.core.sparse import sparse_on_grid
from hipposeg.core.structures import AMYGDALA, NEIGHBOURS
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
NEIGHBOUR_LEVEL = 0.4  # a voxel is in a neighbour's mask above this probability
CUT_NEIGHBOUR_SHARE = 0.05  # a neighbour runs past what is seen if more of it lies on the edge


@dataclass(frozen=True)
class View:
    """One crop, and the model's output with all but its largest piece cleared."""

    frame: Array  # crop mm to world mm
    image: Array  # on the crop grid; NaN outside the field of view
    output: CropOutput
    parts: Array  # (K - 1, *SHAPE): the classes other than background
    threshold: float  # the model's: a voxel is in the mask above this probability
    neighbours: dict[str, Array] = field(default_factory=dict)  # probabilities on the crop grid

    @cached_property
    def mask(self) -> Array:
        return np.asarray(self.parts.sum(axis=0) > self.threshold)

    @property
    def is_cut(self) -> bool:
        return bool(self.mask.sum() - self.mask[1:-1, 1:-1, 1:-1].sum() > CUT_VOXELS)

    def cuts(self, neighbour: str) -> bool:
        """Whether the crop's faces or the scan's field of view cut this neighbour off."""
        mask, is_seen = self.neighbours[neighbour] > NEIGHBOUR_LEVEL, np.isfinite(self.image)
        is_inner = is_seen if is_seen.all() else eroded(is_seen)
        on_edge = np.count_nonzero(mask) - np.count_nonzero((mask & is_inner)[1:-1, 1:-1, 1:-1])
        return bool(on_edge > max(CUT_NEIGHBOUR_SHARE * mask.sum(), CUT_VOXELS / 2))


class Neighbour(NamedTuple):
    """The amygdala or the temporal horn. Its mask overlaps no other structure's on its side."""

    box: Box  # of the scan's grid
    mask: Array  # boolean, within `box`; a horn may be in several pieces
    is_cut: bool  # in every view, so that its volume would be too small


@dataclass(frozen=True)
class Hippocampus:
    """One side's probabilities (K - 1, *box) within `box` of the scan's grid."""

    box: Box
    parts: Array
    views: list[View]  # those that were averaged
    agreement: float  # the Dice between the first view's mask and the second's
    neighbours: dict[str, Neighbour] = field(default_factory=dict)  # those that the model draws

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
        neighbours = _neighbours(output, np.isfinite(image), model.description.neighbours)
        views.append(View(frame, image, output, parts, model.description.threshold, neighbours))
    return views


def _neighbours(output: CropOutput, is_seen: Array, drawn: tuple[str, ...]) -> dict[str, Array]:
    """They share what the hippocampus leaves. The amygdala is one piece."""
    if output.neighbours is None:
        return {}
    found = dict(
        zip(NEIGHBOURS, output.neighbours * (output.probabilities[0] * is_seen), strict=True)
    )
    box = bounding_box(found[AMYGDALA] > PIECE_LEVEL, margin=1)
    found[AMYGDALA][box] = _largest_piece(found[AMYGDALA][None, *box])[0]
    return {name: found[name] for name in drawn}


def _largest_piece(parts: Array) -> Array:
    """Keep the largest piece and its soft rim."""
    kept, is_likely = np.zeros_like(parts), parts.sum(axis=0) > PIECE_LEVEL
    if is_likely.any():
        box = bounding_box(is_likely, margin=1)
        largest = largest_piece(is_likely[box], through_corners=True)
        kept[:, *box] = parts[:, *box] * dilated(largest)
    return kept


def _recentred(view: View) -> Array:
    if not view.mask.any():
        return view.frame
    probability = view.parts.sum(axis=0)
    voxels = voxels_of(probability > 0)
    centroid = transform(crop.CROP_TO_FRAME, np.average(voxels, 0, probability[*voxels.T]))
    shift = np.clip(centroid - CENTROID_MM, -MAX_RECENTRING_MM, MAX_RECENTRING_MM)
    return np.asarray(view.frame @ translation(shift))


def _restore(views: list[View], grid: Volume) -> Hippocampus:
    """Resample probabilities, not labels, and only in the box round the hippocampus."""
    to_world = [view.frame @ crop.CROP_TO_FRAME for view in views]
    found = np.concatenate(
        [
            transform(t, voxels_of(np.asarray(v.parts.any(axis=0))))
            for t, v in zip(to_world, views, strict=True)
        ]
    )
    box = grid.box_around(found if len(found) else corners(to_world[0], crop_grid.SHAPE))
    target = grid.part(box)
    to_crops = (np.linalg.inv(t) @ target.voxel_to_world for t in to_world)
    restored = np.array(
        [
            sparse_on_grid(view.parts, to_crop, target.data.shape)
            for to_crop, view in zip(to_crops, views, strict=True)
        ]
    )
    first, second = restored[:2].sum(axis=1) > views[0].threshold
    kept = [i for i, view in enumerate(views) if not view.is_cut] or list(range(len(views)))
    hippocampus = Hippocampus(
        box, restored[kept].mean(axis=0), [views[i] for i in kept], dice(first, second)
    )
    taken = [(box, hippocampus.mask)]
    for name in views[0].neighbours:
        neighbour = hippocampus.neighbours[name] = _restore_neighbour(name, views, grid, taken)
        taken.append((neighbour.box, neighbour.mask))
    return hippocampus


def _restore_neighbour(
    name: str, views: list[View], grid: Volume, taken: list[tuple[Box, Array]]
) -> Neighbour:
    """The mean of the views that hold it whole, less the masks that are `taken`."""
    whole = [view for view in views if not view.cuts(name)]
    crops = [Volume(v.neighbours[name], v.frame @ crop.CROP_TO_FRAME) for v in whole or views]
    found = [transform(c.voxel_to_world, voxels_of(c.data > NEIGHBOUR_LEVEL)) for c in crops]
    points = np.concatenate(found)
    box = grid.box_around(points) if len(points) else (slice(0, 0),) * 3
    target = grid.part(box)
    mask = np.zeros(target.data.shape, bool)
    if mask.size:
        restored = [one.on_grid(target.voxel_to_world, mask.shape) for one in crops]
        mask = np.mean(restored, axis=0) > NEIGHBOUR_LEVEL
    for other_box, other in taken:
        voxels = voxels_of(other) + [a.start - b.start for a, b in zip(other_box, box, strict=True)]
        mask[*voxels[((voxels >= 0) & (voxels < mask.shape)).all(axis=1)].T] = False
    return Neighbour(box, mask, is_cut=not whole)
