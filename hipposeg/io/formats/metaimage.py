"""Read MetaImage, .mha or .mhd with its data file, through SimpleITK.

MetaIO prints its errors, and fills in for compressed data that it cannot unpack, so a file is
checked before MetaIO sees it.
"""

import math
import re
import zlib
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from hipposeg.core.geometry import affine
from hipposeg.io.formats.itk import cause_of, itk_reader
from hipposeg.io.formats.text_header import TextHeader, check_data_files, metaimage_header, numbers
from hipposeg.io.formats.voxels import not_the_format
from hipposeg.io.scan import (
    LPS_TO_RAS,
    Scan,
    check_shape,
    check_transform,
    damaged,
    mm_per_unit,
    no_orientation,
    unsupported,
)

VALUE_BYTES = {"CHAR": 1, "SHORT": 2, "INT": 4, "LONG": 4, "LONG_LONG": 8, "FLOAT": 4, "DOUBLE": 8}
MATRIX_FIELDS = ("TransformMatrix", "Orientation", "Rotation")  # three names for one thing
ZLIB_OR_GZIP = 47  # zlib's `wbits` that takes either wrapper


def read_metaimage(path: Path) -> Scan:
    header = metaimage_header(path)
    fields = header.fields
    if not {"ndims", "dimsize", "elementtype", "elementdatafile"} <= set(fields):
        with path.open("rb") as file:
            raise not_the_format("MetaImage", file.read(64), path)
    sizes = numbers(fields["dimsize"], int, "DimSize", path)
    if fields["ndims"] != str(len(sizes)):
        raise damaged("its header's NDims and DimSize disagree", path)
    _check_numbers(fields, len(sizes), path)
    check_shape([*sizes, int(fields.get("elementnumberofchannels", 1))], path)
    _check_orientation(fields, len(sizes), path)
    _check_data(header, math.prod(sizes), path)
    try:
        with itk_reader(path, "Meta") as reader:
            image = reader.Execute()
    except RuntimeError as error:
        raise unsupported(
            f"is MetaImage in a form that ITK rejects ({cause_of(error)})", path
        ) from error
    directions = np.reshape(image.GetDirection(), (len(sizes), -1)) * image.GetSpacing()
    to_mm = mm_per_unit(fields.get("distanceunits", "").strip("?"), path)
    voxel_to_lps = affine(to_mm * directions[:3, :3], np.multiply(to_mm, image.GetOrigin()[:3]))
    return Scan(sitk.GetArrayFromImage(image).T.reshape(sizes[:3]), LPS_TO_RAS @ voxel_to_lps)


def _check_numbers(fields: dict[str, str], axes: int, path: Path) -> None:
    """MetaIO would take a field's missing numbers from the next line, or leave them at 0."""
    expected: list[tuple[tuple[str, ...], type[float], int]] = [
        (MATRIX_FIELDS, float, axes**2),
        (("Offset", "Origin", "Position", "ElementSpacing", "ElementSize"), float, axes),
        (("ElementNumberOfChannels", "HeaderSize", "CompressedDataSize"), int, 1),
    ]
    for names, kind, count in expected:
        for name in names:
            if name.lower() in fields:
                numbers(fields[name.lower()], kind, name, path, count)


def _check_orientation(fields: dict[str, str], axes: int, path: Path) -> None:
    """ITK follows the matrix alone, and assumes one where there is none."""
    written = next((fields[name] for name in map(str.lower, MATRIX_FIELDS) if name in fields), None)
    if written is None or not {"elementspacing", "elementsize"} & set(fields):
        raise no_orientation("the header lacks a TransformMatrix or an ElementSpacing", path)
    matrix = np.array(written.split(), float).reshape(axes, axes)
    check_transform(affine(matrix[:3, :3]), path)
    letters = fields.get("anatomicalorientation", "RAI").upper()
    if axes == 3 and letters != "RAI" and np.array_equal(matrix, np.eye(3)):  # RAI is the identity
        raise no_orientation(
            f"its AnatomicalOrientation, {letters}, does not bear out its TransformMatrix", path
        )


def _check_data(header: TextHeader, voxels: int, path: Path) -> None:
    fields = header.fields
    if re.match(r"LIST\b|.*%\d*d", fields["elementdatafile"]):
        raise unsupported("is MetaImage whose ElementDataFile names a file for each slice", path)
    if not _is_true(fields.get("binarydata", "True")):
        raise unsupported("is MetaImage with its voxels as text", path)
    value_bytes = VALUE_BYTES.get(re.sub("^MET_U?", "", fields["elementtype"]))
    if not value_bytes:
        raise unsupported(f"has voxels of type {fields['elementtype']}", path)
    check_data_files(header, path)
    file, start = (header.data_files[0], 0) if header.data_files else (path, header.size)
    start = max(start, int(fields.get("headersize", 0)))
    held, needed = file.stat().st_size - start, voxels * value_bytes
    if _is_true(fields.get("compresseddata", "False")):
        if start and "compresseddatasize" not in fields:
            raise unsupported("is compressed MetaImage with no CompressedDataSize", path)
        unpacker = zlib.decompressobj(ZLIB_OR_GZIP)
        packed = file.read_bytes()[start:][: int(fields.get("compresseddatasize", held))]
        held = len(unpacker.decompress(packed, needed + 1)) if packed else 0
        held *= unpacker.eof
    if held < needed:
        raise damaged("it does not hold the voxels that it declares", path)


def _is_true(value: str) -> bool:
    return value[:1] in ("T", "t", "1")
