"""Where a scan comes from, and the files that it is read from."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from hipposeg.core.acquisition import Acquisition
from hipposeg.core.errors import HipposegError
from hipposeg.io.files import digest
from hipposeg.io.formats.text_header import metaimage_header, nrrd_header
from hipposeg.io.recognise import (
    beside,
    format_suffix,
    is_dicom,
    is_dicomdir,
    is_image,
    is_zip,
    packed_copies,
    pair_member,
)
from hipposeg.io.walk import visible_files

if TYPE_CHECKING:
    from hipposeg.io.scan import Scan


@dataclass(frozen=True)
class Source:
    """All that it takes to open one scan, and to get the same voxels each time.

    `series` and `contrast` pick among a DICOM study's series, and `xform` picks a NIfTI's
    transform. See `read_image`.
    """

    path: Path
    series: str | None = None
    contrast: str = "t1"
    xform: str | None = None

    def read(self) -> "Scan":
        from hipposeg.io.read import read_image  # it brings NumPy, which planning does without

        return read_image(self.path, self.xform, self.series, self.contrast)

    def header(self) -> Acquisition | None:
        """What a DICOM header says of the scan, or None if it cannot be read."""
        try:
            return Acquisition() if format_suffix(self.path) else self.read().acquisition
        except HipposegError:
            return None

    def files(self) -> list[Path]:
        return source_files(self.path, self.series)

    def digest(self) -> str | None:
        """The digest of the scan's files, or None if they are out of reach."""
        try:
            files = self.files()
            return digest(files) if files else None
        except (OSError, HipposegError):
            return None


def is_same_series(one: Source, other: Source) -> bool:
    """Whether two ways of asking, such as `7` and `auto`, pick the same series of `one.path`."""
    path = one.path
    if is_image(path) or one.series == other.series != "auto" or replace(other, path=path) == one:
        return True
    from hipposeg.io.dicom.choice import choose
    from hipposeg.io.dicom.files import list_zip
    from hipposeg.io.dicom.series import sort_files, sort_paths
    from hipposeg.io.quiet import quiet

    try:
        with quiet():
            if is_zip(path):
                with list_zip(path) as listing:
                    found = sort_files(listing).series
            else:
                found = sort_paths(visible_files(path)).series
            chosen = [choose(found, path, s.series, s.contrast)[0] for s in (one, other) if found]
    except (HipposegError, OSError):
        return False
    return bool(chosen) and chosen[0] is chosen[1]


def name_with_series(path: Path, series: str | None) -> str:
    """How a scan is named in a cohort's table."""
    return f"{path} (series {series})" if series else str(path)


def source_files(path: Path, series: str | int | None = None) -> list[Path]:
    """Every file that the image at `path` is read from. `series` is as for `read_image`.

    Stored cohorts and runs hold a digest of these files, so their choice and order must not change.
    """
    if path.is_dir():
        return _dicom_files(path, None if series is None else str(series))
    if not path.is_file():
        return [path]
    if is_dicomdir(path):
        return list(dict.fromkeys([*source_files(path.parent, series), path]))
    suffix, files = format_suffix(path), [path]
    if path.suffix.lower() in (".hdr", ".img", ".nhdr"):
        files = beside(path, path.stem, r"n?hdr|img|raw(\.gz)?")
    with suppress(HipposegError, OSError):  # reading the image will say what is wrong
        if suffix in ("hdr", "img"):
            files += [pair_member(path, "hdr"), pair_member(path, "img")]
        elif suffix in ("nrrd", "nhdr"):
            files += nrrd_header(path).data_files
        elif suffix in ("mha", "mhd"):
            files += metaimage_header(path).data_files
    return list(dict.fromkeys(files))


def _dicom_files(folder: Path, series: str | None) -> list[Path]:
    """A folder's own DICOM files, then those of its subfolders that a reader would consider."""
    files, visible = [], visible_files(folder)
    copies = packed_copies(visible)
    for file in visible:
        with suppress(OSError):
            if file not in copies and is_dicom(file):
                files.append(file)
    own = [file for file in files if file.parent == folder and not is_dicomdir(file)]
    below = [file for file in files if file.parent != folder]
    if not own or not below:
        return own or files
    from hipposeg.io.dicom.choice import candidates
    from hipposeg.io.dicom.series import sort_paths

    considered = candidates(sort_paths(own + below).series, folder, series)
    needed = {frame.file.path for one in considered for frame in one.frames}
    return own + [file for file in below if file in needed]
