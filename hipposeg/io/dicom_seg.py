"""Encode a mask as a DICOM Segmentation: the one output that carries the patient's identity."""

import io
from pathlib import Path

from hipposeg import __version__
from hipposeg.core.errors import HipposegError
from hipposeg.core.geometry import Array
from hipposeg.core.structures import LABELS
from hipposeg.io.quiet import quiet
from hipposeg.io.recognise import is_dicom, is_zip
from hipposeg.io.scan import Scan

MAKER = "hipposeg"
NOT_DICOM = (
    "is not DICOM, so there is no study for a DICOM Segmentation to belong to. "
    "Give the scan's DICOM folder or zip, or end the mask's name in .nii.gz."
)


def is_segmentation_name(path: Path) -> bool:
    return path.suffix.lower() == ".dcm"


def check_source(scan: Path) -> None:
    """Refuse a file that is not DICOM, without reading it. Other faults are left to the reader."""
    try:
        if scan.is_file() and not is_zip(scan) and not is_dicom(scan):
            raise HipposegError(NOT_DICOM, scan)
    except OSError:
        return


def is_signed(path: Path) -> bool:
    """Whether this file began as a Segmentation of hipposeg's."""
    import pydicom

    try:
        with quiet():
            header = pydicom.dcmread(path, stop_before_pixels=True)
            return bool(header.Modality == "SEG" and header.Manufacturer == MAKER)
    except Exception:  # whatever it is, it is not ours
        return False


def encode_segmentation(scan: Scan, mask: Array, path: Path, model: str, status: str = "") -> bytes:
    """The bytes of the file for `path`.

    `mask` is on the scan's grid, with 17 left and 53 right. `status` is the scan's verdict.
    """
    from hipposeg.io.dicom.segmentation import segmentation

    if not scan.dicom_slices:
        raise HipposegError(f"The scan {NOT_DICOM}")
    sides = {side: mask == label for side, label in LABELS.items() if label in mask}
    if not sides:
        raise HipposegError("was not written: the mask is empty.", path)
    content = io.BytesIO()
    with quiet():
        dataset = segmentation(scan, sides, MAKER, __version__, model, status)
        dataset.save_as(content, enforce_file_format=True)
    return content.getvalue()
