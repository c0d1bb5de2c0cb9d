"""Score a model on held-out cases as predict would segment them, on each scan's own grid."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch

from hipposeg.core.geometry import Array, Volume, corners, dice
from hipposeg.core.structures import NEIGHBOURS, Numbering
from hipposeg.evaluation.metrics import score
from hipposeg.models.model import Model
from hipposeg.models.torch_backend import TorchModel
from hipposeg.pipeline.intensity import prepare
from hipposeg.pipeline.segment import Hippocampus, segment
from hipposeg.training.augment.channels import hippocampus
from hipposeg.training.augment.draw import centred
from hipposeg.training.augment.stock import Stock
from hipposeg.training.patches import PATCH_SHAPE, PATCH_TO_FRAME, Case
from hipposeg.training.truth import Truth, read_label_images, truths_of

NEIGHBOUR_COLUMNS = {name: f"{name}_dice" for name in NEIGHBOURS}
START_COLUMN = "start_dice"


def score_cases(
    model: Model, cases: Iterable[Case], numbering: Numbering | None, start: Model | None = None
) -> Iterator[dict[str, Any]]:
    """A row for each labelled side. Voxels under an ignore label count for nothing.

    `start` is the model that `model` was fine-tuned from. Its Dice goes into the same row.
    """
    for case in cases:
        pair = case.pair
        scaled = prepare(pair.source.read(), pair.scan)
        grid = scaled.stored
        labels = read_label_images(pair, numbering)
        if case.reorientation:
            labels = [label.moved(case.reorientation.world_to_world) for label in labels]
        truths = truths_of(labels, case.frames, pair.sides_left_out)
        frames = {side: case.frames[side] for side in truths}
        found = segment(scaled, frames, model, grid)
        before = segment(scaled, frames, start, grid) if start else {}
        for side, truth in truths.items():
            extent = grid.box_around(corners(truth.image.voxel_to_world, truth.image.data.shape))
            part = grid.part(extent)
            reference = np.zeros(grid.data.shape, bool)
            reference[extent] = (
                truth.on_grid(part.voxel_to_world, part.data.shape).sum(axis=0) > 0.5
            )
            row: dict[str, Any] = {"case": pair.case, "subject": pair.subject, "side": side}
            row |= score(_counted(found[side], truth, grid), reference, grid.voxel_to_world)
            if before:
                row[START_COLUMN] = dice(_counted(before[side], truth, grid), reference)
            yield row | _neighbours_dice(found[side], truth, side, grid, frames[side])


def _counted(found: Hippocampus, truth: Truth, grid: Volume) -> Array:
    """The mask on the whole grid, less what the label ignores."""
    mask = np.zeros(grid.data.shape, bool)
    ignored = truth.ignored_on_grid(grid.part(found.box).voxel_to_world, found.mask.shape)
    mask[found.box] = found.mask & (ignored <= 0.5)
    return mask


def _neighbours_dice(
    found: Hippocampus, truth: Truth, side: str, grid: Volume, frame: Array
) -> dict[str, float]:
    """For each neighbour that both the model and the label draw, within the side's patch."""
    if not found.neighbours:
        return {}
    box = grid.box_around(corners(frame @ PATCH_TO_FRAME, PATCH_SHAPE))
    near = grid.part(box)
    scores = {}
    for name, share in truth.neighbours_on_grid(side, near.voxel_to_world, near.data.shape).items():
        if neighbour := found.neighbours.get(name):
            mask = np.zeros(grid.data.shape, bool)
            mask[neighbour.box] = neighbour.mask
            scores[NEIGHBOUR_COLUMNS[name]] = dice(mask[box], share > 0.5)
    return scores


def slice_recognition(model: TorchModel, cases: Iterable[Case]) -> float:
    """The share of axial slices whose class capsules rightly say if they hold hippocampus."""
    right = []
    for patch in (patch for case in cases for patch in case.patches):
        batch = centred(Stock.joined([Stock.of(patch.load())], model.device))
        with torch.no_grad():
            lengths = model.network.eval().on_crops(batch.crops).lengths
        assert lengths is not None, "a U-Net has no capsules"
        found = lengths[0, 1:].amax(dim=0) > 0.5
        right += (found == (hippocampus(batch.labels)[0, 0].amax(dim=(0, 1)) > 0.5)).tolist()
    return float(np.mean(right))
