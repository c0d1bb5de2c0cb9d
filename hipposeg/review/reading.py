"""Read a cohort's scan and its mask for the review page, or say why they cannot be shown."""

from hipposeg.core.errors import HipposegError
from hipposeg.io.read import read_image
from hipposeg.review.blocks import Block, cut_block
from hipposeg.store.edits import grid_of, on_scan_grid
from hipposeg.store.entries import Entry


def read_block(entry: Entry, whole_head: bool) -> Block:
    """An edited mask is drawn on the very voxels that it is measured on."""
    found = entry.source.digest()
    if found is None:
        raise HipposegError("is out of reach, so its slices cannot be shown.", entry.source.path)
    # An edited mask is kept when its scan changes, and then its fit is just what needs a look.
    if entry.record.content not in (None, found) and not entry.edited:
        raise HipposegError(
            "has changed since it was segmented. Run predict or bids again.", entry.source.path
        )
    scan = entry.source.read()
    try:
        mask = read_image(entry.mask, entry.source.xform) if entry.mask else None
    except HipposegError:
        if not entry.problem:  # a problem is on the page already, and the scan is worth seeing
            raise
        mask = None
    placed = (on_scan_grid(mask, grid_of(scan)) or mask) if mask else None
    # Round a mask that was forced on a scan without a brain, there could be anything.
    return cut_block(scan, placed, whole_head, bool(entry.record.is_located or entry.edited))
