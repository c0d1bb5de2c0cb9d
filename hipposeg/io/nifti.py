"""NIfTI geometry: which transform to trust, and masks that keep a scan's own."""

import gzip
from pathlib import Path

import nibabel as nib
import numpy as np

from hipposeg.core.errors import HipposegError
from hipposeg.core.geometry import Array, largest_gap_mm
from hipposeg.io.files import write_atomic
from hipposeg.io.scan import Scan, check_transform, no_orientation

MM_PER_UNIT = {1: 1000.0, 3: 0.001}  # the low three bits of xyzt_units: metres and microns
AGREEMENT_MM = 0.5  # a float32 quaternion alone can move a corner by 0.2 mm
SIGNATURE = b"hipposeg"
GEOMETRY_FIELDS = (
    *("dim", "pixdim", "xyzt_units", "qform_code", "sform_code", "srow_x", "srow_y", "srow_z"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)


def placement(
    header: nib.Nifti1Header, path: Path, xform: str | None
) -> tuple[Array, tuple[str, ...]]:
    """The voxel-to-world transform in mm, and any warning. `xform` is the user's pick."""
    to_mm = np.diag([*[MM_PER_UNIT.get(int(header["xyzt_units"]) & 7, 1.0)] * 3, 1.0])
    getters = {"sform": header.get_sform, "qform": header.get_qform}
    present = [name for name in getters if header[f"{name}_code"] > 0]
    if not present:
        raise no_orientation("the header sets neither an sform nor a qform", path)
    forms = [to_mm @ getters[name]() for name in ([xform] if xform in present else present)]
    check_transform(forms[0], path)
    if len(forms) == 1 or not np.isfinite(forms[1]).all():
        return forms[0], ()
    sform, qform = forms
    between = sform @ np.linalg.inv(qform)
    if np.linalg.det(between) < 0 or between[0, 0] < -0.5:
        raise HipposegError(
            "the sform and the qform disagree on left and right. Find out which is true, then pass "
            "--xform sform or --xform qform.",
            path,
        )
    gap = largest_gap_mm(sform, qform, header.get_data_shape()[:3])
    if gap < AGREEMENT_MM:
        return sform, ()
    return sform, (
        f"The sform and the qform differ by up to {gap:.1f} mm; the sform was followed. "
        "Pass --xform to choose.",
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


def is_ours(path: Path) -> bool:
    """Whether hipposeg wrote this image, and so may replace it."""
    try:
        return bool(nib.load(path).header["descrip"] == SIGNATURE)  # type: ignore[index]
    except Exception:  # whatever it is, it is not ours
        return False


def encode(image: nib.Nifti1Image, compressed: bool = True) -> bytes:
    content = image.to_bytes()
    return gzip.compress(content, 1, mtime=0) if compressed else content


def check_image_name(path: Path) -> None:
    if not is_nifti_name(path):
        raise HipposegError("images are written as NIfTI. End the name in .nii.gz or .nii.", path)


def write_image(image: nib.Nifti1Image, path: Path) -> None:
    check_image_name(path)
    write_atomic(path, encode(image, compressed=path.suffix.lower() == ".gz"))
