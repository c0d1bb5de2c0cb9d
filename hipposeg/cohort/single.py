"""Write one scan's mask at a path that the user names, with the care that a cohort's masks get."""

import os
from pathlib import Path

import numpy as np

from hipposeg.cohort.entries import completed, is_cohort
from hipposeg.cohort.job import Row, settings_of
from hipposeg.cohort.records import Records
from hipposeg.cohort.running.outcome import row_of
from hipposeg.cohort.sidecar import describe, drawn_digest, write_sidecar
from hipposeg.core.errors import HipposegError
from hipposeg.io import dicom_seg
from hipposeg.io.files import absolute, digest
from hipposeg.io.formats.nifti import is_ours, write_image
from hipposeg.models.weights import open_weights
from hipposeg.pipeline.result import Result

PLACEHOLDER_BYTES = 32  # no image is this small, but the file that `mktemp` leaves is


def check_replaceable(path: Path, replace_edited: bool = False) -> None:
    """Refuse to replace an image that hipposeg did not write, or a mask that was since edited."""
    if not os.path.lexists(path) or (path.is_file() and path.stat().st_size < PLACEHOLDER_BYTES):
        return
    drawn = _drawn_digests(path) if path.is_file() else set()
    is_signed = dicom_seg.is_our_segmentation if dicom_seg.is_segmentation_name(path) else is_ours
    if not drawn and not is_signed(path):
        raise HipposegError(
            "is in the way, and hipposeg did not write it. Move it or choose another name.", path
        )
    if drawn and digest([path]) not in drawn and not replace_edited:
        raise HipposegError(
            "has been edited since hipposeg wrote it. Choose another name, or pass "
            "--replace-edited.",
            path,
        )


def save_mask(result: Result, scan: Path, path: Path) -> Row:
    """Write the mask, if the scan gets one: as a DICOM Segmentation, or as NIfTI with a sidecar.

    Returns the sidecar's content, with the paths of the scan and the mask.
    """
    mask, weights = result.mask() if result.kept_sides else None, open_weights(result.options.model)
    settings = settings_of(result.options)
    row = completed(row_of(result, weights, mask)[0], absolute(scan), settings)
    if mask and dicom_seg.is_segmentation_name(path):
        labels = np.asarray(mask.dataobj)
        dicom_seg.write_segmentation(result.scan, labels, path, weights.name, result.status)
    elif mask:
        write_image(mask, path)
        write_sidecar(path, describe(row, settings), digest([path]))
    return {"scan": str(scan), "mask": str(path) if mask else None} | describe(row, settings)


def _drawn_digests(mask: Path) -> set[str]:
    """What the mask's sidecar, and any cohort that holds it, remember of its file."""
    found = [drawn_digest(mask)]
    for folder in filter(is_cohort, absolute(mask).parents):
        record = Records(folder).on_disk(absolute(mask).relative_to(folder).as_posix())
        found.append(record.mask_digest if record else None)
    return set(filter(None, found))
