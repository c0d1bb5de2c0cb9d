"""Which files are images, and which other files belong to one. Nothing here loads pixels."""

import re
from contextlib import suppress
from pathlib import Path

from hipposeg.core.errors import HipposegError
from hipposeg.io.recognise import (
    FORMATS,
    PAIRED,
    SUFFIX,
    format_suffix,
    is_dicom,
    is_dicomdir,
    is_image,
    is_zip,
)
from hipposeg.io.text_header import metaimage_header, nrrd_header
from hipposeg.io.walk import visible_files

__all__ = ["FORMATS", "is_dicom", "is_image", "is_zip", "pair_member", "source_files", "stem"]


def stem(path: Path) -> str:
    """The name without its format's suffix."""
    name = SUFFIX.sub("", path.name)
    return re.sub(r"\.(dcm|zip|img(\.gz|\.bz2)?)$", "", name, flags=re.IGNORECASE)


def pair_member(path: Path, suffix: str) -> Path:
    """The "hdr" or the "img" of the pair that `path` is one of, in any case or compression."""
    if format_suffix(path) == suffix:
        return path
    found = _beside(path, PAIRED.sub("", path.name), rf"{suffix}(\.gz|\.bz2)?")
    if not found:
        raise HipposegError(f"has no .{suffix} file beside it. Copy that file too.", path)
    return found[0]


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
        files = _beside(path, path.stem, r"n?hdr|img|raw(\.gz)?")
    with suppress(HipposegError, OSError):  # reading the image will say what is wrong
        if suffix in ("hdr", "img"):
            files += [pair_member(path, "hdr"), pair_member(path, "img")]
        elif suffix in ("nrrd", "nhdr"):
            files += nrrd_header(path).data_files
        elif suffix in ("mha", "mhd"):
            files += metaimage_header(path).data_files
    return list(dict.fromkeys(files))


def _beside(path: Path, name: str, suffixes: str) -> list[Path]:
    pattern = re.compile(rf"{re.escape(name)}\.(?i:{suffixes})")
    return sorted(file for file in path.parent.iterdir() if pattern.fullmatch(file.name))


def _dicom_files(folder: Path, series: str | None) -> list[Path]:
    """A folder's own DICOM files, then those of its subfolders that a reader would consider."""
    files = []
    for file in visible_files(folder):
        with suppress(OSError):
            if is_dicom(file):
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
