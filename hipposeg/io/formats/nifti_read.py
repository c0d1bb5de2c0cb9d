"""Read NIfTI-1 and NIfTI-2, as one file or as a header and an image, and nibabel's images."""

import math
from pathlib import Path

import nibabel as nib
import numpy as np
from nibabel.arrayproxy import ArrayProxy
from nibabel.spatialimages import SpatialImage

from hipposeg.core.errors import HipposegError
from hipposeg.core.geometry import Array
from hipposeg.io.formats.nifti_header import Placement, place
from hipposeg.io.formats.voxels import not_the_format, read_voxels
from hipposeg.io.packing import open_unpacked
from hipposeg.io.recognise import PAIRED, pair_member
from hipposeg.io.scan import Scan, check_shape, damaged, in_colour, no_orientation, unsupported

ANALYZE = "is an Analyze image, which stores no orientation"
COLOUR_TYPES = (128, 2304)
EXTENSION_FLAG_BYTES = 4


def read_nifti(path: Path, xform: str | None) -> Scan:
    """`path` is a .nii, or either file of a .hdr and .img pair; any may be compressed."""
    header_file = data_file = path
    if PAIRED.search(path.name):
        header_file, data_file = pair_member(path, "hdr"), pair_member(path, "img")
    header, has_extensions = _header(header_file, path)
    if header["datatype"] in COLOUR_TYPES:
        raise in_colour(path)
    code = int(header["datatype"])
    if code not in nib.nifti1.data_type_codes.value_set() or not header.get_data_dtype().itemsize:
        raise unsupported(f"has voxels of NIfTI data type {code}", path)
    offset = float(header["vox_offset"])
    first = header.single_vox_offset if header_file == data_file else 0
    if not offset >= first and has_extensions and first:
        raise damaged("its header has extensions, and does not say where the voxels start", path)
    placement = _place(header, path, xform)
    start = int(offset) if offset > first else first  # nifti1.h: less than 352 means 352
    data = read_voxels(data_file, start, header.get_data_shape(), header.get_data_dtype())
    slope, intercept = (float(header[name]) for name in ("scl_slope", "scl_inter"))
    if slope and math.isfinite(slope):
        intercept = intercept if math.isfinite(intercept) else 0.0
        if (slope, intercept) != (1, 0):
            data = data.astype(np.result_type(data.dtype, np.float32), copy=False)
            data *= slope
            data += intercept
    return _scan(data, header, placement)


def from_nibabel(image: SpatialImage, xform: str | None) -> Scan:
    """The scan that `image` would be once saved. `image` itself is left as it is."""
    if not isinstance(image, nib.Nifti1Pair):
        check_shape(image.shape, None)
        if isinstance(image, nib.AnalyzeImage):
            raise no_orientation(ANALYZE, None)
        if image.affine is None:
            raise no_orientation("The image has no affine", None)
        return Scan(_values(image.dataobj), np.array(image.affine, float))
    header = image.header.copy()
    header.set_data_shape(image.shape)
    if image.affine is not None and not np.allclose(image.affine, header.get_best_affine()):
        header.set_sform(image.affine, "aligned")
        header.set_qform(image.affine, "unknown")
    values = image.dataobj
    if header.is_single and isinstance(values, ArrayProxy) and not values.offset:
        spec = (values.shape, values.dtype, header.single_vox_offset, values.slope, values.inter)
        values = ArrayProxy(values.file_like, spec)  # nibabel would read the header as voxels
    placement = _place(header, None, xform)
    return _scan(_values(values), header, placement)


def _header(header_file: Path, path: Path) -> tuple[nib.Nifti1Header, bool]:
    """The header, unchecked, and whether extensions follow it. They are never parsed."""
    with open_unpacked(header_file) as file:
        start = file.read(nib.Nifti2Header.single_vox_offset)
    for kind in (nib.Nifti1Header, nib.Nifti2Header):
        if kind.may_contain_header(start):
            flag = start[kind.sizeof_hdr :][:EXTENSION_FLAG_BYTES]
            return kind(start[: kind.sizeof_hdr], check=False), flag == b"\1\0\0\0"
    if nib.AnalyzeHeader.may_contain_header(start):
        raise no_orientation(ANALYZE, path)
    raise not_the_format("NIfTI", start, path)


def _place(header: nib.Nifti1Header, path: Path | None, xform: str | None) -> Placement:
    if not 1 <= header["dim"][0] <= 7:
        raise HipposegError("the header gives an impossible size. Export it again.", path)
    shape = header["dim"][1 : header["dim"][0] + 1].tolist()
    check_shape([*shape[:3], *(size or 1 for size in shape[3:])], path)
    return place(header, path, xform)


def _values(stored: object) -> Array:
    data = np.asarray(stored)
    return data.reshape(data.shape[:3]).astype(data.dtype.newbyteorder("="), copy=False)


def _scan(data: Array, header: nib.Nifti1Header, placement: Placement) -> Scan:
    return Scan(data, header=header, **placement._asdict())
