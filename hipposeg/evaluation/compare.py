"""Score every case: put each prediction on its reference's grid, and note what looks amiss."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from hipposeg.core import threads
from hipposeg.core.errors import HipposegError
from hipposeg.core.geometry import Volume, corners, largest_gap_mm, translation
from hipposeg.core.wording import some_of
from hipposeg.evaluation.masks import Mask, read_masks
from hipposeg.evaluation.metrics import score
from hipposeg.evaluation.pairing import Match, match
from hipposeg.evaluation.summary import per_case
from hipposeg.io.labels.read import LabelRequest

SAME_GRID_VOXELS = 0.05  # headers store their transforms in float32
MAX_BOX_VOXELS = 100_000_000


@dataclass
class Evaluation:
    """`rows` has one dict for each case and side: `case`, `side`, `structure`, metrics, `status`.

    The readings say in words how the label files were understood, with the cases read each way.
    """

    rows: list[dict[str, Any]]
    notes: list[str]
    unpaired: list[Path]
    references: list[tuple[Path, str]]  # each row's reference file and side
    pred_readings: dict[str, list[str]]
    gt_readings: dict[str, list[str]]
    without_prediction: list[str] = field(default_factory=list)  # cases, scored or left out

    def add(self, other: "Evaluation") -> None:
        self.rows += other.rows
        self.notes += other.notes
        self.references += other.references
        for own, more in (
            (self.pred_readings, other.pred_readings),
            (self.gt_readings, other.gt_readings),
        ):
            for reading, cases in more.items():
                own.setdefault(reading, []).extend(cases)

    def align_with(self, other: "Evaluation") -> None:
        """Keep in both the references that both scored, in `other`'s order and under its names.

        A case's name, and so its place, also depends on the folders that the predictions lie in.
        """
        own = dict(zip(self.references, self.rows, strict=True))
        shared = [pair for pair in zip(other.references, other.rows, strict=True) if pair[0] in own]
        if not shared:
            raise HipposegError("No reference has a prediction from both tools. Check the folders.")
        self.references = other.references = [reference for reference, _ in shared]
        self.rows = [own[reference] | {"case": row["case"]} for reference, row in shared]
        other.rows = [row for _, row in shared]


def compare(
    pred: Path,
    truth: Path,
    pred_request: LabelRequest,
    gt_request: LabelRequest,
    resample: bool = False,
    only_paired: bool = False,
) -> Evaluation:
    """Score two mask files, or two folders of them. Each request says how to read its labels.

    A reference with no prediction counts as empty, unless `only_paired` leaves it out.
    """

    def one(case: Match) -> Evaluation:
        truths = read_masks(case.truth, gt_request)
        preds = read_masks(case.pred, pred_request, truths.sides)
        sides = sorted(truths.sides)
        rows = [
            {"case": case.case, "side": side, "structure": gt_request.structure}
            | _score(preds.sides.get(side), truths.sides[side], resample)
            for side in sides
        ]
        notes = [f"{case.case}: {note}" for note in _notes(rows, preds.sides, truths.sides)]
        pred_readings, gt_readings = (
            {text: [case.case] for text in sorted(m.readings)} for m in (preds, truths)
        )
        references = [(truths.sides[side].path, side) for side in sides]
        return Evaluation(rows, notes, [], references, pred_readings, gt_readings)

    matches, unpaired, unreachable = match(pred, truth, gt_request.structure)
    total = Evaluation([], [f"{path}: {why}" for path, why in unreachable], unpaired, [], {}, {})
    with ThreadPoolExecutor(min(threads.available(), 8)) as pool:
        for result in pool.map(one, [case for case in matches if case.pred or not only_paired]):
            total.add(result)
    total.without_prediction = [case.case for case in matches if not case.pred]
    total.notes += _notes_on_missing(total, len(matches), only_paired)
    return total


def _notes_on_missing(result: Evaluation, references: int, only_paired: bool) -> list[str]:
    if not (missing := result.without_prediction):
        return []
    share = f"No prediction for {len(missing)} of {references} references"
    if only_paired:
        return [
            f"{share}, which are left out: {some_of(missing)}. If the tool failed on them, these "
            "scores flatter it"
        ]
    notes = [f"{some_of(missing)}: the prediction is missing, and counts as empty"]
    if 2 * len(missing) > references:
        absent = set(missing)
        dice = np.mean(per_case([row for row in result.rows if row["case"] not in absent], "dice"))
        notes.append(
            f"{share}, so these scores are mostly of empty masks. The pairs that exist have a mean "
            f"Dice of {dice:.3f}. Pass --only-paired to score those alone"
        )
    return notes


def _score(pred: Mask | None, truth: Mask, resample: bool) -> dict[str, Any]:
    """One side's metrics and status, in a box of the reference's grid round both masks."""
    grid = truth.image
    to_voxels = np.linalg.inv(grid.voxel_to_world)
    if pred and not resample:
        turned = Volume(pred.image.data, to_voxels @ pred.image.voxel_to_world).upright()
        gap = largest_gap_mm(turned.voxel_to_world, np.eye(4), grid.data.shape)
        if turned.data.shape != grid.data.shape or gap > SAME_GRID_VOXELS:
            raise HipposegError(
                f"lies on another grid than {truth.path}. Pass --resample if both share a space.",
                pred.path,
            )
    boxes = [mask.box for mask in (pred, truth) if mask and mask.box.data.size]
    # The box may overhang the reference's image, so that no predicted voxel goes uncounted.
    edges = [corners(to_voxels @ box.voxel_to_world, box.data.shape) for box in boxes]
    points = np.concatenate(edges or [np.zeros((1, 3))])
    low = np.floor(points.min(axis=0))
    shape = (np.ceil(points.max(axis=0)) - low + 1).astype(int).tolist()
    if pred and np.prod(shape, dtype=float) > max(MAX_BOX_VOXELS, 2 * grid.data.size):
        raise HipposegError(f"lies far from {truth.path}. Bring both into one space.", pred.path)
    to_world = grid.voxel_to_world @ translation(low)
    found, wanted, ignored = (
        Volume(box.data.view(np.uint8), box.voxel_to_world).on_grid(to_world, shape, int(resample))
        >= 0.5
        if box
        else np.zeros(shape, bool)
        for box in (pred.box if pred else None, truth.box, truth.ignored)
    )
    diagonal_mm = float(np.linalg.norm(grid.spacing_mm * grid.data.shape))
    outside = max(grid.data.size, int((found | wanted).sum())) - found.size
    status = "missing" if pred is None else "scored" if found.any() else "empty"
    return {**score(found & ~ignored, wanted, to_world, outside, diagonal_mm), "status": status}


def _notes(
    rows: list[dict[str, Any]], preds: dict[str, Mask], truths: dict[str, Mask]
) -> list[str]:
    notes = []
    for row in rows if preds else ():
        if not row["gt_mm3"]:
            notes.append(f"the reference has no {row['side']} label")
        elif row["status"] != "scored":
            notes.append(
                f"the {row['side']} prediction is {row['status']}, and counts against the score"
            )
    found, wanted = (
        {side: mask.centre_mm for side, mask in masks.items() if mask.box.data.any()}
        for masks in (preds, truths)
    )
    if len(wanted) == 2 and found:
        nearest = [
            min(wanted, key=lambda s: np.linalg.norm(wanted[s] - at)) for at in found.values()
        ]
        if all(near != side for near, side in zip(nearest, found, strict=True)):
            notes.append("left and right look swapped; check the order of the labels, LEFT,RIGHT")
    return notes
