"""Which files are images, and which other files belong to one. Nothing here loads pixels."""

import re
from pathlib import Path

from hipposeg.io.walk import visible_files

SUFFIX = re.compile(r"\.(nii(\.gz|\.bz2)?|hdr|mgz|mgh|mnc(\.gz)?|nrrd|nhdr)$", re.IGNORECASE)


def is_image(path: Path) -> bool:
    """Whether the name is that of an image in a format other than DICOM."""
    return bool(SUFFIX.search(path.name))


def is_dicom(path: Path) -> bool:
    """DICOM files have any name; PS3.10 puts "DICM" after a preamble of 128 bytes."""
    if is_image(path) or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"


def stem(path: Path) -> str:
    """The name without its format's suffix."""
    return re.sub(r"\.(dcm|img)$", "", SUFFIX.sub("", path.name), flags=re.IGNORECASE)


def source_files(path: Path, series: str | int | None = None) -> list[Path]:
    """Every file that the image at `path` is read from."""
    if path.is_dir():  # a folder's own slices come before those of its subfolders
        own = [file for file in sorted(path.iterdir()) if file.name[0] != "." and is_dicom(file)]
        own = [file for file in own if file.name.upper() != "DICOMDIR"]
        return own or [file for file in visible_files(path) if is_dicom(file)]
    if path.suffix.lower() in (".hdr", ".img", ".nhdr") and path.exists():
        paired = re.compile(re.escape(path.stem) + r"\.(?i:n?hdr|img|raw(\.gz)?)")
        return sorted(file for file in path.parent.iterdir() if paired.fullmatch(file.name))
    return [path]
