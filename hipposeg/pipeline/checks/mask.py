"""Checks of one side's mask: its size, whether it is whole, and how sure the network is."""

from collections.abc import Iterator

import numpy as np

from hipposeg.core.crop_grid import SPACING_MM
from hipposeg.core.filters import dilated
from hipposeg.core.geometry import Array, transform, voxels_of
from hipposeg.core.structures import HIPPOCAMPUS_MM3
from hipposeg.core.verdict import Cause, Finding, Limits, verdict
from hipposeg.models.catalogue import WarningLevels
from hipposeg.pipeline.checks.atrophy import thinness
from hipposeg.pipeline.checks.place import thick_of
from hipposeg.pipeline.crop import CROP_TO_FRAME
from hipposeg.pipeline.segment import Hippocampus

LARGEST_MM3 = 7000
LEAST_EDGE_VOXELS = 10
BORDER_DOUBT = 0.72  # doubt at the border alone leaves even the thinnest mask this Dice
# A side fails below these, whatever the model. On T2 and FLAIR, a mask is wrong at a milder doubt.
UNUSABLE_CONFIDENCE = 0.6
UNUSABLE_AGREEMENT_OFF_T1 = 0.87


def of_volume(side: str, volume_mm3: float) -> Iterator[Finding]:
    """Only a volume that no hippocampus has counts against a side."""
    if volume_mm3 < HIPPOCAMPUS_MM3[0]:
        reason = f"No {side} hippocampus was found. Look for a resection, a lesion or a cut-off."
        yield Finding("failed", reason, side, Cause.LESION)
    elif volume_mm3 > LARGEST_MM3:
        reason = f"The {side} mask, {volume_mm3:.0f} mm³, is too large. Check the voxel size."
        yield Finding("warn", reason, side, Cause.HEADER)


def of_edges(side: str, found: Hippocampus) -> Iterator[Finding]:
    """Find a mask that is cut short by every crop, or by the scan's own edge."""
    if all(view.is_cut for view in found.views):
        reason = f"The {side} hippocampus runs past its crop, so its volume is too low."
        yield Finding("warn", reason, side, Cause.CUT_OFF)
    if len(edge := _at_edge(found)) > LEAST_EDGE_VOXELS:
        reason = f"The {side} hippocampus is cut off by the field of view or by blank voxels."
        edge_mm = transform(found.views[-1].frame @ CROP_TO_FRAME, edge)
        yield Finding("warn", reason, side, Cause.CUT_OFF, place_mm=thick_of(edge_mm))


def of_certainty(
    side: str, found: Hippocampus, levels: WarningLevels, contrast: str
) -> Iterator[Finding]:
    """Judge the network's doubt. `levels` are the model's own, and `contrast` is the scan's."""
    sure, steady = confidence(found), agreement(found)
    unusable = levels.unusable_agreement if contrast == "t1" else UNUSABLE_AGREEMENT_OFF_T1
    status = verdict(
        [
            Limits(levels.confidence, UNUSABLE_CONFIDENCE).status(sure),
            Limits(levels.agreement, unusable).status(steady),
        ]
    )
    if status != "ok":
        yield Finding(
            status,
            f"The network is unsure of the {side} hippocampus. Look for noise, motion or unusual "
            "anatomy.",
            side,
            Cause.UNSURE,
            f"confidence {sure:.2f}, limit {levels.confidence:g}; "
            f"agreement {steady:.2f}, limit {levels.agreement:g}",
        )


def confidence(found: Hippocampus) -> float:
    """The Dice that the network's own probabilities expect of its mask, had it a usual size."""
    expected = []
    for view in found.views:
        probability, mask = 1 - view.output.probabilities[0], view.mask
        doubted = probability[probability > 0.05].sum()
        expected.append(2 * probability[mask].sum() / max(doubted + mask.sum(), 1))
    return _at_usual_size(float(np.mean(expected)), found)


def agreement(found: Hippocampus) -> float:
    """The Dice between the masks of two views, had they a usual size."""
    return _at_usual_size(found.agreement, found)


def _at_usual_size(dice: float, found: Hippocampus) -> float:
    """The same doubt at the border costs a thin mask more Dice, and that is no fault of the mask.

    A mask that is doubtful throughout, not only at its border, gets no allowance.
    """
    mm3 = np.mean([view.mask.sum() for view in found.views]) * np.prod(SPACING_MM)
    return 1 - (1 - dice) / thinness(float(mm3)) if dice > BORDER_DOUBT else dice


def _at_edge(found: Hippocampus) -> Array:
    """The crop's voxels (N, 3) beside the mask that lie outside the scan, or in flat padding."""
    view = found.views[-1]
    rim = dilated(view.mask, 2)
    blank = ~dilated(view.image > 0)
    outside = np.isnan(view.image) | dilated(blank)
    # A stripped brain is blank beside its hippocampus too, but not straight across it.
    beyond = sum(
        np.expand_dims(outside.mean(axis=others) > 0.9, others)
        for others in ((1, 2), (0, 2), (0, 1))
    )
    return voxels_of(rim & (np.isnan(view.image) | (beyond > 0)))
