"""Make NIfTI images that lie on a scan's own grid."""

import gzip
from pathlib import Path

import nibabel as nib
import numpy as np

from hipposeg.core.errors import HipposegError
from hipposeg.core.geometry import Array, affine, largest_gap_mm
from hipposeg.io.formats.nifti_header import AGREEMENT_MM
from hipposeg.io.quiet import quiet
from hipposeg.io.scan import Scan

SIGNATURE = b"hipposeg"
ITK_RIGHT_ANGLE = 1e-4  # ITK refuses an sform whose axes miss a right angle by more
GEOMETRY_FIELDS = (
    *("dim", "pixdim", "xyzt_units", "qform_code", "sform_code", "srow_x", "srow_y", "srow_z"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)


def image_like(scan: Scan, data: Array) -> nib.Nifti1Image:
    header = header_like(scan)
    header.set_data_dtype(data.dtype)
    return nib.Nifti1Image(data.reshape(header.get_data_shape()), header.get_best_affine(), header)


def header_like(scan: Scan) -> nib.Nifti1Header:
    """The scan's geometry. No other field is copied: they can name a patient.

    It is NIfTI-1 even for a NIfTI-2 scan, which ITK does not read.
    """
    header = nib.Nifti1Header()
    header["descrip"] = SIGNATURE
    if scan.header is not None:
        for field in GEOMETRY_FIELDS:
            header[field] = scan.header[field]
        return header
    header.set_data_shape(scan.data.shape)
    header.set_sform(scan.voxel_to_world, "scanner")
    header.set_qform(_without_shear(scan.voxel_to_world), "scanner")
    header.set_xyzt_units("mm")
    return header


def notes_on_itk(scan: Scan) -> tuple[str, ...]:
    """What ITK, which knows no shear, will not get right of an image on this scan's grid."""
    if scan.header is None:
        shown = _without_shear(scan.voxel_to_world)
        if (gap := largest_gap_mm(shown, scan.voxel_to_world, scan.data.shape)) >= AGREEMENT_MM:
            return (
                "The grid is sheared, as by a tilted gantry. The volumes and the mask allow for "
                f"that, but ITK-SNAP and 3D Slicer ignore it, and move voxels up to {gap:.1f} mm.",
            )
    elif not scan.header["qform_code"]:
        directions = scan.voxel_to_world[:3, :3] / scan.spacing_mm
        if np.abs(directions @ directions.T - np.eye(3)).max() > ITK_RIGHT_ANGLE:
            return (
                "The sform is sheared and there is no qform, so ITK, ITK-SNAP and 3D Slicer open "
                "neither the scan nor its mask. To use them, give the scan a qform (nibabel's "
                "set_qform) and segment it again.",
            )
    return ()


def _without_shear(voxel_to_world: Array) -> Array:
    """The slices stacked straight behind the first, which is how ITK reads a tilted series."""
    turn, rest = np.linalg.qr(voxel_to_world[:3, :3])
    steps = np.sign(rest.diagonal()) * nib.affines.voxel_sizes(voxel_to_world)
    return affine(turn * steps, voxel_to_world[:3, 3])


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
