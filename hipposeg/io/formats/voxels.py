"""Read the block of voxels in a NIfTI or MGH file, compressed or not."""

import gzip
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hipposeg.core.errors import HipposegError
from hipposeg.core.geometry import Array
from hipposeg.io.packing import open_unpacked
from hipposeg.io.scan import damaged

FAR_BYTES = 1 << 40  # past the end of any scan, and not past what can be sought


def not_the_format(name: str, start: bytes, path: Path) -> HipposegError:
    """The refusal of a file whose first bytes, `start`, are not those of the format `name`."""
    if start.startswith((b"version https://git-lfs", b"/annex/objects/")):
        return HipposegError(
            "is a placeholder for a file that was never fetched. Run git lfs pull or datalad get.",
            path,
        )
    return HipposegError(
        f"does not start with a whole {name} header: it is truncated, damaged or not what its "
        "name says. Copy or convert it again.",
        path,
    )


def read_voxels(path: Path, offset: int, shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
    """The (x, y, z) array that starts `offset` bytes in, x fastest, in native byte order."""
    with open_unpacked(path) as file:
        data = np.empty(shape[2::-1], dtype.newbyteorder("="))
        file.seek(min(offset, FAR_BYTES))
        for plane in data:  # a plane at a time, so that the file is never held twice
            content = file.read(plane.nbytes)
            if len(content) < plane.nbytes:
                raise damaged("it ends before its last voxel", path)
            plane[:] = np.frombuffer(content, dtype).reshape(plane.shape)
        try:
            file.read(1 << 20)  # gzip checks its CRC only on reaching the end
        except gzip.BadGzipFile as error:
            if "Not a gzipped file" not in str(error):  # other bytes may follow a sound stream
                raise
    return data.T
