"""Read the block of voxels in a NIfTI or MGH file, compressed or not."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hipposeg.core.errors import HipposegError
from hipposeg.core.geometry import Array
from hipposeg.io.packing import chunks_of
from hipposeg.io.scan import damaged

MOST_AFTER_BYTES = 1 << 20  # are read past the last voxel, since a checksum comes at the very end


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
    data = np.empty(shape[2::-1], dtype)
    content, at = data.reshape(-1).view(np.uint8), -offset
    with path.open("rb") as file:
        for chunk in chunks_of(file):  # so that the file is never held twice
            wanted = np.frombuffer(chunk, np.uint8)[max(-at, 0) : max(len(content) - at, 0)]
            content[max(at, 0) :][: len(wanted)] = wanted
            at += len(chunk)
            if at > len(content) + MOST_AFTER_BYTES:
                break
    if at < len(content):
        raise damaged("it ends before its last voxel", path)
    if not dtype.isnative:
        data = data.byteswap(inplace=True).view(dtype.newbyteorder("="))
    return data.T
