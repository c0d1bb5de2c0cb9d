"""Read a cohort's scan and its masks for the review page, or say why they cannot be shown."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from hipposeg.core.errors import HipposegError
from hipposeg.core.geometry import Volume, transform
from hipposeg.core.structures import SIDES
from hipposeg.io.read import read_image
from hipposeg.io.scan import Scan
from hipposeg.pipeline.cranium import measure_cranium
from hipposeg.pipeline.intensity import prepare
from hipposeg.pipeline.registration import Registration, register
from hipposeg.pipeline.template import HIPPOCAMPUS_MM
from hipposeg.review.blocks import Block, cut_block
from hipposeg.store.entries import Entry
from hipposeg.store.grids import grid_of, on_scan_grid
from hipposeg.store.records import DRAWN_VOXELS, Records
from hipposeg.store.voxels import unpack

SAME_CRANIUM = 0.005  # of its volume
SCAN_CHANGED = "The scan has changed since it was segmented, so its mask cannot be painted on."
OFF_GRID = "The mask's file is not on the scan's grid, so it cannot be painted on."
TOO_FINE = "This view leaves out voxels, so it cannot be painted on."


def read_block(output: Path, entry: Entry, part: str) -> tuple[Block, dict[str, Any]]:
    """The block and its layout, for the `part` "hippocampi", "head", or "cranium" in the head.

    An edited mask is drawn on the very voxels that it is measured on. The layer `drawn` has the
    network's own structures. The layout's `locked` says why the block cannot be painted on.
    """
    found = entry.source.digest()
    if found is None:
        raise HipposegError("is out of reach, so its slices cannot be shown.", entry.source.path)
    is_same_scan = entry.record.content in (None, found)
    # An edited mask is kept when its scan changes, and then its fit is just what needs a look.
    if not is_same_scan and not entry.edited:
        raise HipposegError(
            "has changed since it was segmented. Run predict or bids again.", entry.source.path
        )
    scan, mask = entry.source.read(), _mask(entry)
    placed, drawn = mask and on_scan_grid(mask, grid_of(scan)), _drawn(output, entry)
    # Round a mask that was forced on a scan without a brain, there could be anything.
    is_located = bool(entry.record.is_located or entry.edited)
    expected = {}
    if entry.record.is_located and not (mask and any(entry.row[f"{s}_mm3"] for s in SIDES)):
        fits = _registration(entry, scan).sides
        expected = {s: transform(fits[s].template_to_world, HIPPOCAMPUS_MM[s]) for s in SIDES}
    block = cut_block(scan, placed or mask, part != "hippocampi", is_located, expected)
    if drawn and is_same_scan:
        block.add("drawn", drawn)
    remark = _add_cranium(block, entry, scan) if part == "cranium" else None
    layout = block.layout()
    reasons = [
        (not is_same_scan, SCAN_CHANGED),
        (entry.mask and not placed, OFF_GRID),
        (max(layout["steps"]) > 1, TOO_FINE),
    ]
    locked = next((reason for holds, reason in reasons if holds), None)
    return block, layout | {
        "locked": locked,
        "remark": remark,
        "mask_digest": entry.mask_digest,
    }


def _mask(entry: Entry) -> Scan | None:
    try:
        return read_image(entry.mask, entry.source.xform) if entry.mask else None
    except HipposegError:
        if not entry.problem:  # a problem is on the page already, and the scan is worth seeing
            raise
        return None


def _drawn(output: Path, entry: Entry) -> Volume | None:
    packed, grid = Records(output).file(entry.record.mask, DRAWN_VOXELS), entry.record.grid
    if not (grid and packed.exists()):
        return None
    return Volume(unpack(packed, tuple(grid["shape"])), np.array(grid["transforms"][0]))


def _registration(entry: Entry, scan: Scan) -> Registration:
    return register(prepare(scan, entry.source.path), entry.source.contrast)


def _add_cranium(block: Block, entry: Entry, scan: Scan) -> str | None:
    """No cohort stores the cavity, so it is drawn again. Returns what the reviewer should know."""
    if not entry.row["icv_mm3"]:
        return f"There is no intracranial outline. {entry.row['icv_message'] or ''}".strip()
    cranium = measure_cranium(_registration(entry, scan))
    if not math.isclose(cranium.mm3 or 0, entry.row["icv_mm3"], rel_tol=SAME_CRANIUM):
        return "Another version measured this intracranial volume, so its outline cannot be shown."
    block.layers["cranium"] = cranium.mask_on(block.grid, block.layers["grey"].shape).view(np.uint8)
    return None
