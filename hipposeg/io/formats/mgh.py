"""Read FreeSurfer's MGH and MGZ."""

from pathlib import Path

from nibabel.freesurfer import mghformat

from hipposeg.io.formats.voxels import not_the_format, read_voxels
from hipposeg.io.packing import open_unpacked
from hipposeg.io.scan import Scan, check_shape, no_orientation, unsupported

GOOD_RAS_FLAG = slice(28, 30)  # read here, since nibabel hides an unset one behind a default


def read_mgh(path: Path) -> Scan:
    with open_unpacked(path) as file:
        start = file.read(mghformat.DATA_OFFSET)
    # The version's low byte is 1. FreeSurfer keeps the file's intent, such as labels, above it.
    if len(start) < mghformat.DATA_OFFSET or start[0] not in (0, 255) or start[3] != 1:
        raise not_the_format("MGH", start, path)
    header = mghformat.MGHHeader(start, check=False)
    shape = header["dims"].tolist()
    check_shape(shape, path)
    if int(header["type"]) not in mghformat.data_type_codes.value_set():
        raise unsupported(f"has voxels of MGH data type {header['type']}", path)
    if int.from_bytes(start[GOOD_RAS_FLAG], signed=True) <= 0:
        raise no_orientation("its header marks the orientation as unset", path)
    data = read_voxels(path, mghformat.DATA_OFFSET, shape, header.get_data_dtype())
    return Scan(data, header.get_affine())
