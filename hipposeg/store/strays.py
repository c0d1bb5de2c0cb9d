"""Find the images that lie beside a mask, and that may be corrections saved under another name."""

import os
import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from hipposeg.io.recognise import NO_SCAN, is_dicom, is_image, stem
from hipposeg.store.owned import COPY_SUFFIX
from hipposeg.store.records import Records

NOBODYS = ""  # stands for the mask of an image whose name begins as no mask's does


def find_strays(records: Records) -> dict[str, list[str]]:
    """The strays' names, by the mask that each is named after; those of NOBODYS are paths."""
    by_folder, found = defaultdict(list), defaultdict(list)
    for mask in records.by_mask:
        folder, _, name = mask.rpartition("/")
        by_folder[folder].append(name)
    scans = {records.source_of(record).path for record in records.by_mask.values()}
    for folder, names in by_folder.items():
        prefix = f"{folder}/" if folder else ""
        for stray, owner in strays_in(records.home / folder, names).items():
            if records.home / folder / stray in scans:
                continue
            record = records.by_mask[prefix + owner] if owner else None
            # A scan whose mask was deleted has no row in which to name it.
            if record and (not record.mask_digest or os.path.lexists(records.home / record.mask)):
                found[record.mask].append(stray)
            else:
                found[NOBODYS].append(prefix + stray)
    return found


def strays_in(folder: Path, masks: Collection[str]) -> dict[str, str]:
    """The other images in a folder, each with the mask whose name begins its own, or NOBODYS.

    Editors save `a.nii.gz` as `a.seg.nrrd`, `a-label.nrrd` or `a (1).nii.gz`, and people as
    `a_fixed.mgz`.
    """
    try:
        names = sorted({*os.listdir(folder)} - {*masks})  # noqa: PTH208
    except OSError:
        return {}
    names = [name for name in names if not (name.startswith(".") or NO_SCAN.search(name))]
    names = [name for name in names if not name.endswith(COPY_SUFFIX)]
    images = [name for name in names if _may_be_image(folder / name)]
    owners = {stem(Path(mask)).casefold(): mask for mask in masks} if images else {}
    found = {}
    for name in images:
        starts = [name[: gap.start()].casefold() for gap in re.finditer(r"[\W_]", name)]
        found[name] = next((owners[start] for start in starts[::-1] if start in owners), NOBODYS)
    return found


def _may_be_image(path: Path) -> bool:
    """DICOM files have any name, and a viewer may export them as an archive."""
    try:
        return is_image(path) or path.suffix.lower() in (".dcm", ".zip") or is_dicom(path)
    except OSError:
        return False
