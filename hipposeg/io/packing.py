"""Files that gzip or bzip2 has packed. That is told from their first bytes, since names lie."""

import bz2
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO, cast

from zlib_ng import zlib_ng

from hipposeg.core.errors import HipposegError

CHUNK_BYTES = 1 << 18
GZIP_START, GZIP_WBITS = b"\x1f\x8b\x08", 31
PACKED = re.compile(r"\.(gz|bz2)$", re.IGNORECASE)
# Archives and ways of packing that are not read.
NOT_UNPACKED = re.compile(
    r"\.(tar(\.\w+)?|t[gx]z|tbz2?|7z|rar|iso|xz|lzma|lz4|zstd?|z)$", re.IGNORECASE
)


def unpacked(file: BinaryIO) -> BinaryIO:
    """The content of a file that is open at its start. The caller still has to close `file`."""
    start = file.read(10)
    file.seek(0)
    if start.startswith(GZIP_START):
        return cast(BinaryIO, gzip.open(file))
    if start[:3] == b"BZh" and start[4:] == b"1AY&SY":
        return cast(BinaryIO, bz2.open(file))
    return file


@contextmanager
def open_unpacked(path: Path) -> Iterator[BinaryIO]:
    with path.open("rb") as file, unpacked(file) as content:
        yield content


def chunks_of(file: BinaryIO) -> Iterator[bytes]:
    """The content, a piece at a time. zlib-ng unpacks a scan in under half of gzip's time.

    Its own reader is not used, since that loses the last piece if other bytes follow the stream.
    """
    packed = file.read(CHUNK_BYTES)
    if not packed.startswith(GZIP_START):
        file.seek(0)
        yield from iter(partial(unpacked(file).read, CHUNK_BYTES), b"")
        return
    while packed.startswith(GZIP_START):  # a file may hold several streams
        stream = zlib_ng.decompressobj(GZIP_WBITS)
        while not stream.eof:
            if not (packed := packed or file.read(CHUNK_BYTES)):
                raise EOFError
            try:
                yield stream.decompress(packed, CHUNK_BYTES)
            except zlib_ng.error as error:  # type: ignore[misc]
                raise zlib.error(error) from error
            packed = stream.unconsumed_tail
        packed = stream.unused_data.lstrip(b"\0")  # zeros may lie between them
        while len(packed) < len(GZIP_START) and (more := file.read(CHUNK_BYTES)):
            packed = (packed + more).lstrip(b"\0")


def start_of(file: BinaryIO, size: int) -> bytes:
    """The content's first bytes, or none if they cannot be unpacked."""
    content = unpacked(file)
    try:
        return content.read(size)
    except (EOFError, zlib.error, OSError) as error:
        if content is file or getattr(error, "errno", None):  # the fault of a zip or a disk
            raise
        return b""


def seekable(file: BinaryIO, path: Path, most_gb: float) -> BinaryIO:
    """The content, for a reader that goes back and forth. Unpacking it all checks its checksum."""
    if (content := unpacked(file)) is file:
        return file
    whole = io.BytesIO()
    while chunk := content.read(CHUNK_BYTES):
        whole.write(chunk)
        if whole.tell() > most_gb * 1e9:
            raise HipposegError(f"unpacks past the limit of {most_gb} GB. Unpack it.", path)
    whole.seek(0)
    return whole
