"""Find the images that lie beside a mask, and that may be corrections saved under another name."""

import os
import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from hipposeg.io.recognise import is_image, stem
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
        for stray, owners in strays_in(records.home / folder, names).items():
            if records.home / folder / stray not in scans:
                for owner in owners:
                    found[prefix + owner].append(stray)
                if not owners:
                    found[NOBODYS].append(prefix + stray)
    return found


def strays_in(folder: Path, masks: Collection[str]) -> dict[str, list[str]]:
    """The other images in a folder, each with the mask whose name begins its own, if one does.

    Editors save `a.nii.gz` as `a.seg.nrrd`, `a-label.nrrd` or `a (1).nii.gz`, and people as
    `a_fixed.mgz`.
    """
    try:
        names = sorted({*os.listdir(folder)} - {*masks})  # noqa: PTH208
    except OSError:
        return {}
    names = [name for name in names if not name.endswith(".json") and not name.startswith(".")]
    images = [name for name in names if is_image(Path(name)) or name.lower().endswith(".dcm")]
    owners = {stem(Path(mask)).casefold(): mask for mask in masks} if images else {}
    found = {}
    for name in images:
        starts = [name[: gap.start()].casefold() for gap in re.finditer(r"[\W_]", name)]
        found[name] = [owners[start] for start in starts if start in owners][-1:]
    return found
