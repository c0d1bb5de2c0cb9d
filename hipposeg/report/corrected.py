"""Put a mask that someone corrected in the place of the network's, for one person's page."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hipposeg.core.errors import HipposegError
from hipposeg.core.geometry import Volume, bounding_box
from hipposeg.core.measurement import Measurement
from hipposeg.core.structures import LABELS, SIDES
from hipposeg.io.read import read_image
from hipposeg.pipeline.result import Result
from hipposeg.store.edits import Fitted, measure_edited
from hipposeg.store.grids import grid_of, on_scan_grid


class Corrected(NamedTuple):
    result: Result  # in which no side fails that a person has drawn
    measurement: Measurement
    masks: dict[str, Volume]  # boolean, for each side that has a volume
    reasons: list[str]  # what the checks of an edited mask found


def with_mask(result: Result, path: Path) -> Corrected:
    """Check and measure the mask at `path`, as a cohort does. Raises if it is impossible."""
    labels = on_scan_grid(read_image(path, result.options.xform), grid_of(result.scan))
    if labels is None:
        raise HipposegError(
            "is on another grid than the scan. Save it with the scan as the reference image.", path
        )
    own = {side: labels.data == label for side, label in LABELS.items()}
    forced = replace(result, options=replace(result.options, force=True))
    structures = np.asarray(forced.structures().dataobj).reshape(labels.data.shape)
    changed = [
        side
        for side in SIDES
        if not own[side].any() or not np.array_equal(own[side], structures == LABELS[side])
    ]
    # A side that the network failed to draw is measured once a person has drawn it, but with care.
    findings = [
        finding._replace(status="warn") if finding.side in changed else finding
        for finding in result.findings
    ]
    drawn = replace(result, options=replace(result.options, partial=True), findings=findings)
    registration = result.registration
    fitted = Fitted(result.scan, result.scaled, registration) if registration else None
    measured, reasons, is_impossible = measure_edited(
        drawn.measurement(), labels, changed, fitted, structures
    )
    if is_impossible:
        raise HipposegError(reasons[0], path)
    masks = {
        side: Volume(inside, labels.voxel_to_world).part(bounding_box(inside, margin=2)).upright()
        for side, inside in own.items()
        if measured.volume_mm3(side)
    }
    return Corrected(drawn, measured, masks, reasons)
