"""The DICOM files in a folder or a zip. A zip is read in place: none of it is written to disk."""

import io
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast

import pydicom

from hipposeg.core.errors import HipposegError
from hipposeg.io.packing import seekable
from hipposeg.io.recognise import NO_SCAN, is_dicom, is_image, packed_copies, starts_as_dicom
from hipposeg.io.walk import Skipped, why_unreachable

MAX_ZIP_MEMBERS = 50_000
MAX_ZIP_GB = 8  # all members, unpacked
MAX_MEMBER_GB = 2  # and any packed file, since each is unpacked into memory
METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)


class File(NamedTuple):
    """A DICOM file. For a zip's member, `path` is only a name: the zip's, then the member's."""

    path: Path
    open: Callable[[], BinaryIO]

    def read(self, pixels: bool = False) -> pydicom.Dataset:
        with self.open() as stream:
            content = seekable(stream, self.path, MAX_MEMBER_GB)
            return pydicom.dcmread(content, force=True, stop_before_pixels=not pixels)


@dataclass
class Listing:
    """DICOM files, files that may be DICOM but could not be read, and all other files."""

    files: list[File] = field(default_factory=list)
    unreadable: list[Skipped] = field(default_factory=list)
    others: list[Path] = field(default_factory=list)


def list_paths(paths: Sequence[Path]) -> Listing:
    listing, copies = Listing(), packed_copies(paths)
    for path in paths:
        try:
            if path not in copies and is_dicom(path):
                listing.files.append(File(path, partial(_open, path)))
            else:
                listing.others.append(path)
        except OSError as error:
            if not NO_SCAN.search(path.name):
                listing.unreadable.append(Skipped(path, why_unreachable(path, error)))
    return listing


def _open(path: Path) -> BinaryIO:
    return path.open("rb")


@contextmanager
def list_zip(path: Path) -> Iterator[Listing]:
    """The zip's members, which can be read until the block ends."""
    with _unzipping(path):
        archive = zipfile.ZipFile(path)
    with archive:
        _check_limits(archive.infolist(), path)
        listing = Listing()
        members = [
            (path / member.filename.replace("\\", "/").lstrip("/"), member)
            for member in sorted(archive.infolist(), key=lambda member: member.filename)
            if not member.filename.endswith(("/", "\\"))
        ]
        copies = packed_copies(name for name, _ in members)
        for name, member in members:
            if name.name.startswith(".") or name in copies:
                continue
            with _unzipping(path), archive.open(member) as stream:
                holds_dicom = not is_image(name) and starts_as_dicom(cast(BinaryIO, stream), name)
            if holds_dicom:
                listing.files.append(File(name, partial(_unzip, archive, member, path)))
            else:
                listing.others.append(name)
        yield listing


def _check_limits(members: list[zipfile.ZipInfo], path: Path) -> None:
    """From the zip's index alone. zipfile never gives more of a member than the index declares."""
    sizes_gb = [member.file_size / 1e9 for member in members]
    if len(members) > MAX_ZIP_MEMBERS:
        fault = f"has {len(members):,} members, past the limit of {MAX_ZIP_MEMBERS:,}"
    elif sum(sizes_gb) > MAX_ZIP_GB:
        fault = f"unpacks to {sum(sizes_gb):.1f} GB, past the limit of {MAX_ZIP_GB} GB"
    elif max(sizes_gb, default=0) > MAX_MEMBER_GB:
        fault = f"has a member of {max(sizes_gb):.1f} GB, past the limit of {MAX_MEMBER_GB} GB"
    elif any(member.flag_bits & 1 for member in members):
        fault = "is encrypted with a password"
    elif any(member.compress_type not in METHODS for member in members):
        fault = "is compressed by a method that Python lacks, such as Deflate64"
    else:
        return
    raise HipposegError(f"{fault}. Unpack it, and give the folder.", path)


def _unzip(archive: zipfile.ZipFile, member: zipfile.ZipInfo, path: Path) -> BinaryIO:
    with _unzipping(path), archive.open(member) as stream:
        return io.BytesIO(stream.read(member.file_size))


@contextmanager
def _unzipping(path: Path) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # each decompressor has an error of its own
        if isinstance(error, OSError) and error.filename:
            raise HipposegError(why_unreachable(path, error), path) from error
        raise HipposegError("is truncated, damaged or not a zip. Copy it again.", path) from error
