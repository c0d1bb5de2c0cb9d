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


def score_cases(
    model: Model, cases: Iterable[Case], numbering: Numbering | None
) -> Iterator[dict[str, Any]]:
    """A row for each labelled side. Voxels under an ignore label count for nothing."""
    for case in cases:
        pair = case.pair
        scaled = prepare(pair.source.read(), pair.scan)
        grid = scaled.stored
        labels = read_label_images(pair, numbering)
        if case.reorientation:
            labels = [label.moved(case.reorientation.world_to_world) for label in labels]
        truths = truths_of(labels, case.frames, pair.sides_left_out)
        found = segment(scaled, {side: case.frames[side] for side in truths}, model, grid)
        for side, truth in truths.items():
            pred = np.zeros(grid.data.shape, bool)
            box, mask = found[side].box, found[side].mask
            ignored = truth.ignored_on_grid(grid.part(box).voxel_to_world, mask.shape)
            pred[box] = mask & (ignored <= 0.5)
            extent = grid.box_around(corners(truth.image.voxel_to_world, truth.image.data.shape))
            part = grid.part(extent)
            reference = np.zeros_like(pred)
            reference[extent] = (
                truth.on_grid(part.voxel_to_world, part.data.shape).sum(axis=0) > 0.5
            )
            names = {"case": pair.case, "subject": pair.subject, "side": side}
            row = names | score(pred, reference, grid.voxel_to_world)
            yield row | _neighbours_dice(found[side], truth, side, grid, case.frames[side])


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
        batch = centred(Stock.of([patch.load()], model.device))
        with torch.no_grad():
            lengths = model.network.eval().on_crops(batch.crops).lengths
        assert lengths is not None, "a U-Net has no capsules"
        found = lengths[0, 1:].amax(dim=0) > 0.5
        right += (found == (hippocampus(batch.labels)[0, 0].amax(dim=(0, 1)) > 0.5)).tolist()
    return float(np.mean(right))
