"""What a NIfTI header means: its fields as nifti1_io reads them, and which transform to trust."""

from pathlib import Path
from typing import NamedTuple

import nibabel as nib
import numpy as np

from hipposeg.core.errors import HipposegError
from hipposeg.core.geometry import Array, largest_gap_mm
from hipposeg.io.scan import check_transform, is_invertible, no_orientation

MM_PER_UNIT_CODE = {1: 1000.0, 3: 0.001}  # the low three bits of xyzt_units: metres and microns
AGREEMENT_MM = 0.5  # a float32 quaternion alone can move a corner by 0.2 mm
SAME_SCALE = 0.02  # forms may differ by this share of a voxel's volume
SCANNER, TEMPLATES = 1, (3, 4, 5)  # form codes; the last are Talairach, MNI and any other template
QUATERNION = ("quatern_b", "quatern_c", "quatern_d")
NEVER_RAISE = 100  # above the level of every problem that nibabel reports


class Placement(NamedTuple):
    voxel_to_world: Array  # to RAS, in mm
    in_template_space: bool
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def repair(header: nib.Nifti1Header) -> bool:
    """Put legal oddities in the form that nibabel expects. Says whether the qform has a meaning."""
    header["dim"][4:][header["dim"][4:] == 0] = 1
    header["pixdim"][0] = -1 if header["pixdim"][0] < 0 else 1  # only its sign counts
    length = np.linalg.norm([float(header[name]) for name in QUATERNION])
    if length**2 > 1 + 3 * np.finfo(header["quatern_b"].dtype).eps:
        for name in QUATERNION:
            header[name] = header[name] / length
    has_sizes = header["pixdim"][1:4].all()  # nibabel is about to replace a size of 0 with 1
    header.check_fix(error_level=NEVER_RAISE)
    return bool(has_sizes and length < 1.01)


def place(header: nib.Nifti1Header, path: Path | None, xform: str | None) -> Placement:
    """Repair `header` and choose between its forms. `xform` is the user's choice, if any."""
    sound_qform = repair(header)
    to_mm = np.diag([*[MM_PER_UNIT_CODE.get(int(header["xyzt_units"]) & 7, 1.0)] * 3, 1.0])
    codes = {name: int(header[f"{name}_code"]) for name in ("sform", "qform")}
    forms = {"sform": to_mm @ header.get_sform()} if codes["sform"] else {}
    if codes["qform"] and sound_qform and is_invertible(qform := to_mm @ header.get_qform()):
        forms["qform"] = qform
    elif codes["qform"] and (xform == "qform" or not forms):
        raise HipposegError(
            "the header's qform has a voxel size of 0, or a rotation that is impossible or not a "
            "number. Convert the scan again from its DICOM files.",
            path,
        )
    if not forms:
        raise no_orientation("the header sets neither an sform nor a qform", path)
    if len(forms) == 2 and xform not in forms:
        return _reconcile(forms, codes, header.get_data_shape()[:3], path)
    chosen = xform if xform in forms else next(iter(forms))
    check_transform(forms[chosen], path)
    if "sform" in forms and not is_invertible(forms["sform"]):
        header.set_sform(np.eye(4), 0)  # or no program could open the mask
    return Placement(forms[chosen], codes[chosen] in TEMPLATES)


def _reconcile(
    forms: dict[str, Array], codes: dict[str, int], shape: tuple[int, ...], path: Path | None
) -> Placement:
    """Follow the sform, unless the forms disagree on something that changes a volume or a side."""
    sform, qform = forms["sform"], forms["qform"]
    choose = "Find out which is true, then pass --xform sform or --xform qform."
    if not is_invertible(sform):
        raise HipposegError(
            "the header's sform is singular or not a number. Pass --xform qform to use its qform.",
            path,
        )
    between = sform @ np.linalg.inv(qform)
    scale = np.linalg.det(between)
    if scale < 0 or between[0, 0] < -0.5:
        raise HipposegError(f"the sform and the qform disagree on left and right. {choose}", path)
    # A qform cannot hold the shear of a tilted gantry, so it is compared by its voxels' edges too.
    edges = nib.affines.voxel_sizes(sform) / nib.affines.voxel_sizes(qform)
    if abs(scale - 1) > SAME_SCALE and abs(edges.prod() - 1) > SAME_SCALE:
        if codes["qform"] == SCANNER and codes["sform"] in TEMPLATES:
            note = (
                f"The sform scales volumes by {scale:.2f} to fit a template, so the scanner's "
                "qform was followed and the volumes are native."
            )
            return Placement(qform, False, notes=(note,))
        raise HipposegError(
            f"the sform and the qform disagree on the voxels' size: the sform scales volumes by "
            f"{scale:.2f} against the qform. {choose}",
            path,
        )
    gap = largest_gap_mm(sform, qform, shape)
    warning = (
        f"The sform and the qform differ by up to {gap:.1f} mm; the sform was followed. "
        "Pass --xform to choose."
    )
    return Placement(sform, codes["sform"] in TEMPLATES, (warning,) if gap >= AGREEMENT_MM else ())
