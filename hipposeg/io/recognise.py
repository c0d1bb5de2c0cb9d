"""Tell what kind of file something is, from its name or its first bytes."""

import functools
import re
import time
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

from hipposeg.core.errors import HipposegError
from hipposeg.io.packing import NOT_UNPACKED, PACKED, start_of

FORMATS = "NIfTI, MGZ, MINC, NRRD, MetaImage or DICOM"
SUFFIX = re.compile(
    r"\.(?:(nii|hdr|mgh|mnc)(?:\.gz|\.bz2)?|(mgz|nrrd|nhdr|mha|mhd))$", re.IGNORECASE
)
PAIRED = re.compile(r"\.(hdr|img)(\.gz|\.bz2)?$", re.IGNORECASE)
VOXELS = re.compile(r"\.(hdr|img|z?raw)(\.gz|\.bz2)?$", re.IGNORECASE)  # may start with anything
# Documents, tables, code and pictures: whatever their state, no scan is lost with them.
NO_SCAN = re.compile(
    r"(\.(txt|md|rst|log|json|[ct]sv|xlsx?|ods|docx?|pptx?|pdf|html?|xml|ya?ml|toml|ini|inf|cfg|db"
    r"|py|ipynb|sh|m|r|js|css|exe|dll|jar|png|jpe?g|gif|bmp|svg|ico|bvals?|bvecs?|lta|xfm|tfm"
    r"|mp[34]|mov|avi|sav|dta|rds|pkl|gii|lock|safetensors)(\.gz)?|^(readme|changes|licen[cs]e))$",
    re.IGNORECASE,
)
DICOM_START_BYTES = 132
SETTLED_SECONDS = 2  # FAT and some shares keep a folder's time no more finely
# With no preamble, a file opens on an early tag of group 2 or 8, then its type or a short length.
BARE_DICOM = re.compile(rb"[\x02\x08]\0[\0-\x60]\0(UL|OB|CS|UI|DA|TM|.\0\0\0)", re.DOTALL)


def is_image(path: Path) -> bool:
    """Whether the name is that of an image in a format other than DICOM."""
    return bool(SUFFIX.search(path.name))


def format_suffix(path: Path) -> str:
    """The suffix that tells the format, in lower case and less any compression: "nii", or ""."""
    found = SUFFIX.search(path.name) or PAIRED.search(path.name)
    return (found[1] or found[2]).lower() if found else ""


def is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and not path.is_dir()


def starts_as_dicom(file: BinaryIO, path: Path) -> bool:
    """Whether a file, packed or not, starts as DICOM does. PS3.10 puts "DICM" after a preamble."""
    start = start_of(file, DICOM_START_BYTES)
    if start[128:] == b"DICM":
        return True
    return bool(BARE_DICOM.match(start)) and not VOXELS.search(path.name)


def is_dicom(path: Path) -> bool:
    """DICOM files have any name, so this reads the file's start. It may raise OSError."""
    if is_image(path) or not path.is_file():
        return False
    with path.open("rb") as file:
        return starts_as_dicom(file, path)


def packed_copies(files: Iterable[Path]) -> set[Path]:
    """Those that lie beside their unpacked original, as `gunzip --keep` leaves them."""
    every = set(files)
    return {file for file in every if PACKED.search(file.name) and file.with_suffix("") in every}


def why_unknown(path: Path) -> str:
    """The cause and the fix, for a file in none of the formats."""
    if NOT_UNPACKED.search(path.name) or PACKED.sub("", path.name).lower().endswith(".zip"):
        return "is packed in a way that hipposeg does not read. Unpack it."
    return f"is not in a format that hipposeg reads. Give {FORMATS}."


def is_dicomdir(path: Path) -> bool:
    """Whether this is the index of a disc or an export, which stands for its folder."""
    return path.name.upper() == "DICOMDIR" and not path.is_dir()


def name_fault_in_itk(path: Path) -> str:
    """What a NIfTI's name does to ITK, with the fix; empty if it does no harm."""
    if not path.name.endswith((".nii", ".nii.gz", ".NII", ".NII.GZ")):
        return f"ITK-SNAP and 3D Slicer will not open {path}. Put its ending in lower case."
    if path.suffix.lower() == ".gz" and (unpacked := path.with_suffix("")).is_file():
        return f"ITK-SNAP and 3D Slicer will show {unpacked} when asked for {path}. Rename one."
    return ""


def stem(path: Path) -> str:
    """The name without its format's suffix."""
    name = SUFFIX.sub("", path.name)
    return re.sub(r"\.(zip|(dcm|img)(\.gz|\.bz2)?)$", "", name, flags=re.IGNORECASE)


def pair_member(path: Path, suffix: str) -> Path:
    """The "hdr" or the "img" of the pair that `path` is one of, in any case or compression."""
    if format_suffix(path) == suffix:
        return path
    found = beside(path, PAIRED.sub("", path.name), rf"{suffix}(\.gz|\.bz2)?")
    if not found:
        raise HipposegError(f"has no .{suffix} file beside it. Copy that file too.", path)
    return found[0]


def beside(path: Path, name: str, suffixes: str) -> list[Path]:
    """The files in `path`'s folder that have this name and a suffix that the pattern matches."""
    pattern = re.compile(rf"{re.escape(name)}\.(?i:{suffixes})")
    state = path.parent.stat()
    # A folder that is still changing could change again and keep its time.
    is_settled = abs(time.time() - state.st_mtime) > SETTLED_SECONDS
    listing = _names_by_stem if is_settled else _names_by_stem.__wrapped__
    alike = listing(path.parent, (state.st_dev, state.st_ino, state.st_mtime_ns)).get(name, ())
    return [path.with_name(other) for other in sorted(alike) if pattern.fullmatch(other)]


@functools.lru_cache(maxsize=4)
def _names_by_stem(folder: Path, version: tuple[int, ...]) -> dict[str, list[str]]:
    """The names in one `version` of a folder, by their stem. Its scans all share this listing."""
    names = defaultdict(list)
    for file in folder.iterdir():
        names[PACKED.sub("", file.name).rpartition(".")[0]].append(file.name)
    return names
