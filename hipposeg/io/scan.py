"""What every reader returns, and the checks that they share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import nibabel as nib
import numpy as np

from hipposeg.core.acquisition import Acquisition
from hipposeg.core.errors import HipposegError
from hipposeg.core.geometry import Array, Volume

if TYPE_CHECKING:
    from pydicom import Dataset

MAX_VOXELS = 600_000_000  # a whole head at 0.25 mm has about 500 million
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
MM_PER_UNIT = {"": 1.0, "mm": 1.0, "cm": 10.0, "m": 1000.0, "um": 0.001, "microns": 0.001}


class SourceSlice(NamedTuple):
    """Where one slice came from: a DICOM file's whole header, and a frame of it, from 0."""

    header: "Dataset"
    frame: int


@dataclass(frozen=True)
class Scan(Volume):
    """An image in its stored axis order, with what its header says."""

    header: nib.Nifti1Header | None = None  # a NIfTI input's own
    warnings: tuple[str, ...] = ()  # any of these makes the verdict `warn`
    notes: tuple[str, ...] = ()  # choices to tell the user of, such as which series was read
    acquisition: Acquisition = field(default_factory=Acquisition)  # what a DICOM header says
    in_template_space: bool = False  # the header names Talairach, MNI or another template's space
    # One for each step along the last axis. They name the patient: only `dicom_seg` may use them.
    dicom_slices: tuple[SourceSlice, ...] = field(default=(), repr=False)


class Segment(NamedTuple):
    """A structure that a 3D Slicer segmentation names: the voxels of `layer` equal to `value`."""

    name: str
    layer: int
    value: int


class Layers(NamedTuple):
    """A label image as volumes on one grid. Only a Slicer file has several, or any segments."""

    volumes: list[Scan]
    segments: list[Segment]


def check_shape(shape: Sequence[int], path: Path | None) -> None:
    """Refuse, from the header alone, whatever is not one 3D volume of a possible size."""
    size = " × ".join(map(str, shape))
    if min(shape, default=0) < 1:
        raise HipposegError(f"the header gives an impossible size, {size}. Export it again.", path)
    if len(shape) < 3 or min(shape[:3]) == 1:
        raise HipposegError(f"is a 2D image ({size}). Give the whole 3D volume.", path)
    if math.prod(shape[3:]) > 1:
        raise HipposegError(
            f"is a 4D series ({size}), such as a diffusion scan. Give one 3D T1 volume.",
            path,
        )
    if math.prod(map(int, shape)) > MAX_VOXELS:
        raise HipposegError(
            f"the header declares {size} voxels, past the limit of {MAX_VOXELS:,}. "
            "Check the header, or downsample the scan.",
            path,
        )


def is_invertible(voxel_to_world: Array) -> bool:
    finite = np.isfinite(voxel_to_world).all()
    return bool(finite and np.linalg.matrix_rank(voxel_to_world[:3, :3], rtol=1e-4) == 3)


def check_transform(voxel_to_world: Array, path: Path | None) -> None:
    if not is_invertible(voxel_to_world):
        raise HipposegError(
            "the header's voxel-to-world matrix is singular or not a number. "
            "Convert the scan again from its DICOM files.",
            path,
        )


def no_orientation(why: str, path: Path | None) -> HipposegError:
    return HipposegError(
        f"{why}, so left and right are unknown. Convert it again from DICOM (dcm2niix), or save it "
        "as NIfTI with an sform that you know to be right (nibabel's set_sform).",
        path,
    )


def mm_per_unit(unit: str, path: Path) -> float:
    """The millimetres in a unit of length that a header names. No name means millimetres."""
    if unit.lower() not in MM_PER_UNIT:
        raise HipposegError(f"has lengths in an unknown unit, '{unit}'. Save it in mm.", path)
    return MM_PER_UNIT[unit.lower()]


def damaged(how: str, path: Path | None) -> HipposegError:
    """For a file that is known to be broken. Whatever may be sound is `unsupported`."""
    return HipposegError(f"is truncated or damaged: {how}. Copy or convert it again.", path)


def unsupported(what: str, path: Path | None) -> HipposegError:
    return HipposegError(f"{what}, which hipposeg does not read. Convert it to NIfTI.", path)


def in_colour(path: Path | None) -> HipposegError:
    return HipposegError("holds colours, not intensities. Give the original scan.", path)
