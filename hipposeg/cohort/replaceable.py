"""Whether an image may be written at a path that the user names for a single scan."""

import os
from pathlib import Path

from hipposeg.cohort.entries import is_cohort
from hipposeg.cohort.records import Records
from hipposeg.cohort.sidecar import read_sidecar
from hipposeg.core.errors import HipposegError
from hipposeg.io.files import absolute, digest
from hipposeg.io.nifti import is_ours

PLACEHOLDER_BYTES = 32  # no image is this small, but the file that `mktemp` leaves is


def check_replaceable(path: Path, replace_edited: bool = False) -> None:
    """Refuse to replace an image that hipposeg did not write, or a mask that was since edited."""
    if not os.path.lexists(path) or (path.is_file() and path.stat().st_size < PLACEHOLDER_BYTES):
        return
    drawn = _drawn_digests(path) if path.is_file() else set()
    if not drawn and not is_ours(path):
        raise HipposegError(
            "is in the way, and hipposeg did not write it. Move it or choose another name.", path
        )
    if drawn and digest([path]) not in drawn and not replace_edited:
        raise HipposegError(
            "has been edited since hipposeg wrote it. Choose another name, or pass "
            "--replace-edited.",
            path,
        )


def _drawn_digests(mask: Path) -> set[str]:
    """What the mask's sidecar, and any cohort that holds it, remember of its file."""
    found = [(read_sidecar(mask) or {}).get("drawn_digest")]
    for folder in filter(is_cohort, absolute(mask).parents):
        record = Records(folder).on_disk(absolute(mask).relative_to(folder).as_posix())
        found.append(record and record.mask_digest)
    return set(filter(None, found))
