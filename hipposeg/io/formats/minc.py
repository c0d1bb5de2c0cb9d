"""Read MINC 1 (netCDF) and MINC 2 (HDF5) through nibabel, with the defaults that it lacks."""

import io
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO

import numpy as np
from nibabel.externals.netcdf import netcdf_file
from nibabel.minc1 import Minc1File, MincError
from nibabel.minc2 import Minc2File

from hipposeg.io.formats.voxels import not_the_format
from hipposeg.io.packing import open_unpacked
from hipposeg.io.scan import Scan, check_shape, damaged, mm_per_unit, no_orientation, unsupported

SPACES = ("xspace", "yspace", "zspace")
STEREOTAXIC = "talairach_"  # the spacetype that MINC gives to MNI space too
REAL_RANGE = {"image-min": 0.0, "image-max": 1.0}  # where a file gives none


def read_minc(path: Path) -> Scan:
    with open_unpacked(path) as file:
        start = file.read(64)
        if not start.startswith((b"CDF", b"\x89HDF")):
            raise not_the_format("MINC", start, path)
        file.seek(0)
        if start.startswith(b"CDF"):
            return _minc1(file, path)
        return _minc2(io.BytesIO(file.read()), path)  # HDF5 seeks to and fro, which gzip cannot


def _minc1(file: BinaryIO, path: Path) -> Scan:
    try:
        content = netcdf_file(file, mmap=False)
        image = content.variables["image"]
    except (ValueError, LookupError, TypeError) as error:
        raise damaged("its netCDF structure is incomplete", path) from error
    variables = content.variables
    for name in image.dimensions:
        axis = variables.setdefault(name, SimpleNamespace())
        _check_spacing(getattr(axis, "spacing", b""), path)
        axis.spacing = b"regular__"
    for name, value in REAL_RANGE.items():
        variables.setdefault(name, SimpleNamespace(dimensions=(), getValue=value.__float__))
    if getattr(image, "signtype", None) not in (b"signed__", b"unsigned"):
        image.signtype = b"unsigned" if image.itemsize() == 1 else b"signed__"
    if hasattr(image, "valid_range"):
        image.valid_range = np.sort(image.valid_range)  # either order is legal
    axes = {name: vars(variables[name]) for name in image.dimensions}
    return _scan(Minc1File(content), axes, path)


def _minc2(file: io.BytesIO, path: Path) -> Scan:
    import h5py

    try:
        content = h5py.File(file, "r+")  # only the copy in memory is changed
    except OSError as error:
        raise damaged("its HDF5 structure is incomplete", path) from error
    with content:
        if "minc-2.0/image/0/image" not in content:
            raise unsupported("is HDF5 that holds no MINC image", path)
        level = content["minc-2.0/image/0"]
        for name, value in REAL_RANGE.items():
            if name not in level:
                level[name] = value
        for variable in level.values():  # nibabel takes strings of fixed length only
            if isinstance(order := variable.attrs.get("dimorder"), str):
                variable.attrs["dimorder"] = np.bytes_(order)
        image = level["image"].attrs
        if "valid_range" in image:
            image["valid_range"] = np.sort(image["valid_range"])
        names = image["dimorder"].decode().split(",")[: level["image"].ndim]
        axes = {name: content["minc-2.0/dimensions"][name].attrs for name in names}
        for axis in axes.values():
            _check_spacing(axis.get("spacing", b""), path)
        return _scan(Minc2File(content), axes, path)


def _check_spacing(spacing: bytes | str, path: Path) -> None:
    if np.bytes_(spacing) == b"irregular":
        raise unsupported("is MINC with irregular spacing", path)


def _scan(minc: Minc1File, axes: dict[str, Any], path: Path) -> Scan:
    """`axes` gives each dimension's attributes, in the order of the array's axes."""
    sizes = dict(zip(axes, minc.get_data_shape(), strict=True))
    spaces = [name for name in axes if name in SPACES]
    if len(spaces) < 3 <= len(sizes):
        raise no_orientation("its dimensions are not xspace, yspace and zspace", path)
    shape = [sizes.pop(name) for name in spaces]
    check_shape([*shape, *sizes.values()], path)
    to_mm = mm_per_unit(_text(axes[spaces[0]], "units"), path)
    try:
        data = minc.get_scaled_data()
    except (MincError, ValueError) as error:
        raise unsupported(f"is MINC with a rare scaling ({error})", path) from error
    data = data.reshape(shape).astype(data.dtype.newbyteorder("="), copy=False)
    return Scan(
        data,
        np.diag([to_mm] * 3 + [1]) @ minc.get_affine(),
        in_template_space=any(_text(axes[name], "spacetype") == STEREOTAXIC for name in spaces),
    )


def _text(attributes: Mapping[str, Any], name: str) -> str:
    return np.bytes_(attributes.get(name, b"")).decode("latin-1")
