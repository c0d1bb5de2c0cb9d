"""Make NIfTI images that lie on a scan's own grid."""

import gzip
from pathlib import Path

import nibabel as nib

from hipposeg.core.errors import HipposegError
from hipposeg.core.geometry import Array, largest_gap_mm
from hipposeg.io.formats.nifti_header import AGREEMENT_MM
from hipposeg.io.quiet import quiet
from hipposeg.io.scan import Scan

SIGNATURE = b"hipposeg"
GEOMETRY_FIELDS = (
    *("dim", "pixdim", "xyzt_units", "qform_code", "sform_code", "srow_x", "srow_y", "srow_z"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)


def image_like(scan: Scan, data: Array) -> nib.Nifti1Image:
    """`data` with the scan's geometry. No other header field is copied: they can name a patient."""
    if scan.header is None:
        image = nib.Nifti1Image(data, scan.voxel_to_world)
        image.set_sform(scan.voxel_to_world, "scanner")
        image.set_qform(scan.voxel_to_world, "scanner")
        if largest_gap_mm(image.get_qform(), scan.voxel_to_world, data.shape) >= AGREEMENT_MM:
            image.set_qform(None, "unknown")  # a qform cannot hold shear
        image.header.set_xyzt_units("mm")
        image.header["descrip"] = SIGNATURE
        return image
    kind = nib.Nifti2Image if isinstance(scan.header, nib.Nifti2Header) else nib.Nifti1Image
    header = kind.header_class()
    header.set_data_dtype(data.dtype)
    header["descrip"] = SIGNATURE
    for field in GEOMETRY_FIELDS:
        header[field] = scan.header[field]
    return kind(data.reshape(header.get_data_shape()), header.get_best_affine(), header)


def is_nifti_name(path: Path) -> bool:
    return path.name.lower().endswith((".nii", ".nii.gz"))


def is_signed(path: Path) -> bool:
    """Whether this image began as hipposeg's. An editor may have changed it and kept the header."""
    try:
        with quiet():
            return bool(nib.load(path).header["descrip"] == SIGNATURE)  # type: ignore[index]
    except Exception:  # whatever it is, it is not ours
        return False


def encode(image: nib.Nifti1Image, compressed: bool = True) -> bytes:
    """The bytes of a .nii.gz or .nii file. The same image always gives the same bytes."""
    content = image.to_bytes()
    return gzip.compress(content, 1, mtime=0) if compressed else content


def check_image_name(path: Path) -> None:
    if not is_nifti_name(path):
        raise HipposegError("images are written as NIfTI. End the name in .nii.gz or .nii.", path)
