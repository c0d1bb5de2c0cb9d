"""Open an image of any supported format, or say in one line why not."""

import logging
import math
import warnings
from dataclasses import replace
from pathlib import Path
from typing import cast

import nibabel as nib
import numpy as np
from nibabel.arrayproxy import ArrayProxy
from nibabel.openers import ImageOpener
from nibabel.spatialimages import SpatialImage

from hipposeg.core.errors import HipposegError
from hipposeg.core.geometry import Array
from hipposeg.io import nifti
from hipposeg.io.formats import is_dicom, is_image, source_files
from hipposeg.io.scan import Scan, check_shape, check_transform, no_orientation

FORMATS = "NIfTI, MGZ, MINC, NRRD or DICOM"
MAX_DEFLATE_RATIO = 1032

# These libraries remark on each header that they repair, and pydicom quotes its fields.
logging.getLogger("nibabel.global").setLevel(logging.CRITICAL)
warnings.filterwarnings("ignore", module="pydicom|nibabel")


def read_image(
    path: Path, xform: str | None = None, series: str | int | None = None, contrast: str = "t1"
) -> Scan:
    """Read one 3D image. `xform` picks a NIfTI's sform or qform, and `series` a DICOM series."""
    if not path.exists():
        raise HipposegError("no such file. Check the path.", path)
    try:
        scan = _read(path, xform, None if series is None else str(series))
    except HipposegError:
        raise
    except PermissionError as error:
        raise HipposegError("may not be read. Check its permissions.", path) from error
    except MemoryError as error:
        raise HipposegError("does not fit in memory. Use a larger machine.", path) from error
    except Exception as error:  # the libraries raise a dozen types for a damaged file
        raise HipposegError(
            f"is truncated, damaged or not what its name says ({type(error).__name__}). "
            "Copy or convert it again.",
            path,
        ) from error
    check_transform(scan.voxel_to_world, path)
    if scan.data.dtype.kind not in "uifc":
        raise HipposegError("holds colours, not intensities. Give the original T1 scan.", path)
    return replace(scan, data=np.abs(scan.data)) if scan.data.dtype.kind == "c" else scan


def _read(path: Path, xform: str | None, series: str | None) -> Scan:
    if path.is_dir() or is_dicom(path):
        from hipposeg.io.dicom import read_dicom

        return read_dicom(source_files(path), path, series)
    if path.suffix.lower() in (".nrrd", ".nhdr"):
        from hipposeg.io.nrrd import read_nrrd

        return read_nrrd(path)
    if not is_image(path) and path.suffix.lower() != ".img":
        raise HipposegError(f"is not in a format that hipposeg reads. Give {FORMATS}.", path)
    image = cast(SpatialImage, nib.load(path))
    check_shape(image.shape, path)
    if isinstance(image, nib.Nifti1Pair):
        voxel_to_world, doubts = nifti.placement(image.header, path, xform)
        form = xform if xform and image.header[f"{xform}_code"] else "sform"
        code = image.header[f"{form}_code"] or image.header["qform_code"]
        return Scan(
            _voxels(image), voxel_to_world, image.header, doubts, in_template_space=bool(code > 2)
        )
    if isinstance(image, nib.AnalyzeImage):
        raise no_orientation("is an Analyze file, which stores no orientation", path)
    if isinstance(image, nib.MGHImage):
        with ImageOpener(str(path)) as file:  # nibabel hides an unset goodRASFlag behind a default
            if int.from_bytes(file.read(30)[28:], signed=True) <= 0:
                raise no_orientation("its header marks the orientation as unset", path)
        return Scan(_voxels(image), image.affine)
    return Scan(np.asarray(image.dataobj).reshape(image.shape[:3]), image.affine)


def _voxels(image: SpatialImage) -> Array:
    """The scaled values, in the stored type where no scaling applies."""
    proxy = cast(ArrayProxy, image.dataobj)
    file_name = str(proxy.file_like)
    needed = math.prod(proxy.shape) * proxy.dtype.itemsize
    ratio = {".gz": MAX_DEFLATE_RATIO, ".mgz": MAX_DEFLATE_RATIO, ".bz2": needed}
    if Path(file_name).stat().st_size * ratio.get(Path(file_name).suffix.lower(), 1) < needed:
        raise EOFError
    data = np.empty(proxy.shape[2::-1], proxy.dtype)
    with ImageOpener(file_name) as file:
        file.seek(proxy.offset)
        for plane in data:  # a plane at a time, so that the file is never held twice
            plane[:] = np.frombuffer(file.read(plane.nbytes), proxy.dtype).reshape(plane.shape)
        file.read(1 << 20)  # gzip checks its CRC only on reaching the end
    if (proxy.slope, proxy.inter) != (1, 0):
        data = data.astype(np.result_type(data.dtype, np.float32))
        data *= proxy.slope
        data += proxy.inter
    return data.astype(data.dtype.newbyteorder("="), copy=False).T
