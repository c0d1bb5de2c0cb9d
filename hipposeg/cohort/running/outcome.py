"""Turn the pipeline's result for one scan into a row of the table, and into files' contents."""

from collections.abc import Collection

import nibabel as nib
import numpy as np

from hipposeg.cohort.edits import grid_of
from hipposeg.cohort.job import Outcome, Row
from hipposeg.core.structures import PARTS, SIDES
from hipposeg.io.formats.nifti import encode
from hipposeg.models.weights import Weights
from hipposeg.pipeline.result import Result
from hipposeg.pipeline.volumes import measure

THUMBNAIL_PIXELS = 190


def outcome_of(
    result: Result, weights: Weights, fingerprint: Row | None, extras: Collection[str]
) -> Outcome:
    """`extras` names the images wanted beside the mask: "parts" and "probabilities"."""
    from hipposeg.report.overlay import draw  # a single scan's row needs no Pillow

    mask = result.mask() if result.kept_sides else None
    row, sides = row_of(result, weights, mask)
    images = {"parts": result.parts, "probabilities": result.probabilities}
    return Outcome(
        row,
        fingerprint,
        encode(mask) if mask else None,
        draw(result, THUMBNAIL_PIXELS, "JPEG"),
        grid_of(result.scan),
        sides,
        {kind: encode(images[kind]()) for kind in extras if mask},
    )


def row_of(
    result: Result, weights: Weights, mask: nib.Nifti1Image | None
) -> tuple[Row, dict[str, str]]:
    """A scan's cells in the table, and a digest of each side of its mask, if it has one."""
    row: Row = {
        "status": result.status,
        **{f"{side}_status": result.side_status(side) for side in SIDES},
        "quality": round(result.score, 3),
        "contrast": result.contrast,
        "model": weights.digest,
        "model_name": weights.name,
        "message": " ".join([*result.reasons, *result.scan.notes]),
    }
    if mask is None:
        return row, {}
    labels = np.asarray(mask.dataobj).reshape(result.scan.data.shape)
    volumes, sides = measure(labels, result.scan.voxel_mm3, result.kept_sides)
    for side in result.kept_sides if result.has_parts else ():
        for number, part in enumerate(PARTS):
            row[f"{side}_{part}_mm3"] = round(result.volume_mm3(side, number), 1)
    if result.head_size_mm3:
        row["head_size_mm3"] = round(result.head_size_mm3)
    return row | volumes, sides
