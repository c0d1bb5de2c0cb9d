"""Write one scan's images at paths that the user names, with the care that a cohort's get."""

from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np

from hipposeg.core.advice import tell
from hipposeg.core.errors import HipposegError
from hipposeg.io import dicom_seg
from hipposeg.io.cohort_folder import cohort_around
from hipposeg.io.files import digest_of
from hipposeg.io.formats import nifti
from hipposeg.io.recognise import name_fault_in_itk, stem
from hipposeg.pipeline.result import Result
from hipposeg.store.owned import Authorship, authorship_of, write_output
from hipposeg.store.records import Record, Records
from hipposeg.store.sidecar import drawn_digest, read_sidecar, sidecar_of, write_sidecar
from hipposeg.store.strays import strays_in
from hipposeg.store.tables import mark_unfinished

PLACEHOLDER_BYTES = 32  # no image is this small, but what a script makes to hold a name is


def check_replaceable(path: Path, replace_edited: bool = False) -> None:
    """Refuse to replace an image that hipposeg did not write, or that was since edited.

    One that began as hipposeg's, and of which no digest is known, passes. A copy of it is kept.
    """
    authorship = authorship_of(path, _drawn_digests(path))
    if authorship is Authorship.CHANGED and not replace_edited:
        raise HipposegError(
            "has been edited since hipposeg wrote it. Choose another name, or pass "
            "--replace-edited.",
            path,
        )
    is_signed = dicom_seg.is_signed if dicom_seg.is_segmentation_name(path) else nifti.is_signed
    if authorship is Authorship.UNKNOWN and not (
        path.is_file() and (path.stat().st_size < PLACEHOLDER_BYTES or is_signed(path))
    ):
        raise HipposegError(
            "is in the way, and hipposeg did not write it. Move it or choose another name.", path
        )


def save_image(image: nib.Nifti1Image, path: Path) -> None:
    """An image other than the mask, such as the parts."""
    write_output(path, _encoded(image, path), _drawn_digests(path))


def save_mask(result: Result, record: Record, path: Path, scan: Path | None) -> None:
    """Write the mask as a DICOM Segmentation, or as NIfTI with a sidecar that `record` fills."""
    if dicom_seg.is_segmentation_name(path):
        labels, model = np.asarray(result.mask().dataobj), str(record.model_name)
        content = dicom_seg.encode_segmentation(result.scan, labels, path, model, result.status)
        write_output(path, content)
        return
    content, written = _encoded(result.mask(), path), _drawn_digests(path)
    record = replace(record, mask_digest=digest_of(content))
    if (owner := _in_cohort(path)) and owner[1].mask_digest != record.mask_digest:
        with owner[0].locked():
            mark_unfinished(owner[0].output, {owner[1].mask})
    can_vouch = read_sidecar(path) is not None or not sidecar_of(path).exists()
    write_output(path, content, written, stamp=not can_vouch)
    write_sidecar(path, record)
    for name in strays_in(path.parent, [path.name]):
        other = path.with_name(name)
        is_alike = stem(other).removesuffix(".seg") == stem(path) and not (
            scan and scan.name == name
        )
        if is_alike and authorship_of(other, _drawn_digests(other)) is not Authorship.OURS:
            tell(f"{other} may be a correction of {path.name}. It is not measured here.")


def _encoded(image: nib.Nifti1Image, path: Path) -> bytes:
    nifti.check_image_name(path)
    if fault := name_fault_in_itk(path):
        tell(fault)
    return nifti.encode(image, compressed=path.suffix.lower() == ".gz")


def _drawn_digests(mask: Path) -> list[str | None]:
    """What the mask's sidecar, and a cohort that holds it, remember of its file."""
    owner = _in_cohort(mask)
    return [drawn_digest(mask), owner[1].mask_digest if owner else None]


def _in_cohort(mask: Path) -> tuple[Records, Record] | None:
    if not (around := cohort_around(mask)):
        return None
    records = Records(around[0])
    return (records, record) if (record := records.on_disk(around[1])) else None
