"""Write a mask that was corrected on the review page. From then on it is an edit like any other."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from hipposeg.core.errors import HipposegError
from hipposeg.core.geometry import Array, Volume
from hipposeg.core.structures import LABELS
from hipposeg.io.files import digest, write_atomic
from hipposeg.io.formats.nifti import encode, image_like
from hipposeg.io.read import read_image
from hipposeg.io.scan import Scan
from hipposeg.store.entries import Entry, refresh
from hipposeg.store.grids import grid_of, on_scan_grid
from hipposeg.store.owned import remove_output, write_output
from hipposeg.store.records import DRAWN_VOXELS, Records
from hipposeg.store.sidecar import remove_sidecar
from hipposeg.store.voxels import pack, unpack

# The voxels that get each label: 0, 17 or 53. They are counted in the upright scan, x fastest.
Strokes = Mapping[int, Sequence[int]]


class MaskChangedError(HipposegError):
    """The mask on the disk is not the one that the reviewer worked on."""

    def __init__(self, mask: Path) -> None:
        super().__init__("has changed on the disk meanwhile, so nothing was written.", mask)


def save_strokes(
    output: Path, entry: Entry, seen: str | None, strokes: Strokes, is_whole: bool = False
) -> None:
    """Paint on the mask whose `Entry.mask_digest` is `seen`.

    Every other voxel stays as it is, and so do the file's grid and axis order. With `is_whole`,
    the strokes are all of a new mask, and a copy is kept of an edit that this replaces.
    """
    scan, records, path = _same_scan(entry), Records(output), output / entry.record.mask
    with records.locked():
        file_digest = digest([path]) if path.exists() else None
        entry = refresh(output, entry)
        if entry.mask_digest != seen:
            raise MaskChangedError(path)
        found = _blank(scan) if is_whole or not entry.mask else _editable(entry, scan)
        if not found:
            raise HipposegError("is unreadable or on another grid, so nothing was written.", path)
        image, data, labels = found
        _paint(labels.upright().data, strokes)
        _remember_drawn(records, entry, scan)
        narrow = data.astype(np.uint8) if np.isin(data[data != 0], range(256)).all() else data
        replaceable = entry.record.mask_digest if is_whole else file_digest
        # No stamp: it would call the correction hipposeg's own, to be replaced without a copy.
        write_output(path, encode(image_like(image, narrow)), [replaceable], stamp=False)


def restore_drawn(output: Path, entry: Entry, seen: str | None) -> None:
    """Put back what the network drew, which may be no mask. A copy of the edit is kept."""
    scan, records, path = _same_scan(entry), Records(output), output / entry.record.mask
    with records.locked():
        entry = refresh(output, entry)
        if entry.mask_digest != seen:
            raise MaskChangedError(path)
        packed = records.file(entry.record.mask, DRAWN_VOXELS)
        if entry.record.mask_digest and not packed.exists():
            raise HipposegError(
                "was drawn by a release that kept no copy. Draw it again with --replace-edited.",
                path,
            )
        if not entry.record.mask_digest:
            remove_output(path)
            remove_sidecar(path, entry.record)
            return
        structures = unpack(packed, scan.data.shape)
        structures[~np.isin(structures, list(LABELS.values()))] = 0
        content = encode(image_like(scan, structures))
        write_output(path, content, [entry.record.mask_digest], stamp=False)


def _same_scan(entry: Entry) -> Scan:
    found = entry.source.digest()
    if found is None or entry.record.content not in (None, found):
        why = "has changed since it was segmented" if found else "is out of reach"
        raise HipposegError(f"{why}, so its mask cannot be saved.", entry.source.path)
    return entry.source.read()


def _blank(scan: Scan) -> tuple[Scan, Array, Volume]:
    data = np.zeros(scan.data.shape, np.uint8)
    return scan, data, Volume(data, scan.voxel_to_world)


def _editable(entry: Entry, scan: Scan) -> tuple[Scan, Array, Volume] | None:
    """The mask's image, a copy of its values, and a view of that copy on the scan's grid."""
    with suppress(HipposegError):
        if entry.mask:
            image = read_image(entry.mask, entry.source.xform)
            data = np.array(image.data)
            if labels := on_scan_grid(Volume(data, image.voxel_to_world), grid_of(scan)):
                return image, data, labels
    return None


def _paint(upright: Array, strokes: Strokes) -> None:
    for label, voxels in strokes.items():
        if not all(0 <= voxel < upright.size for voxel in voxels):
            raise HipposegError("A stroke lies outside the scan. Load the page again.")
        upright[np.unravel_index(np.array(voxels, np.int64), upright.shape, order="F")] = label


def _remember_drawn(records: Records, entry: Entry, scan: Scan) -> None:
    """Before an older release's mask is first painted on, so that there is a way back."""
    packed = records.file(entry.record.mask, DRAWN_VOXELS)
    if not (entry.edited or packed.exists()) and (found := _editable(entry, scan)):
        write_atomic(packed, pack(found[2].data.astype(np.uint8)))
