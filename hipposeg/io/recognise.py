"""Tell what kind of file something is, from its name or its first bytes."""

import re
from pathlib import Path

from hipposeg.core.errors import HipposegError

FORMATS = "NIfTI, MGZ, MINC, NRRD, MetaImage or DICOM"
SUFFIX = re.compile(
    r"\.(?:(nii|hdr|mgh|mnc)(?:\.gz|\.bz2)?|(mgz|nrrd|nhdr|mha|mhd))$", re.IGNORECASE
)
PAIRED = re.compile(r"\.(hdr|img)(\.gz|\.bz2)?$", re.IGNORECASE)
# Documents, tables, code and pictures: whatever their state, no scan is lost with them.
NO_SCAN = re.compile(
    r"(\.(txt|md|rst|log|json|[ct]sv|xlsx?|ods|docx?|pptx?|pdf|html?|xml|ya?ml|toml|ini|inf|cfg|db"
    r"|py|ipynb|sh|m|r|js|css|exe|dll|jar|png|jpe?g|gif|bmp|svg|ico|bvals?|bvecs?|lta|xfm|tfm"
    r"|mp[34]|mov|avi|sav|dta|rds|pkl|gii|lock|safetensors)(\.gz)?|^(readme|changes|licen[cs]e))$",
    re.IGNORECASE,
)
DICOM_START_BYTES = 132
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


def starts_as_dicom(start: bytes, path: Path) -> bool:
    """Whether a file's first 132 bytes are DICOM's. PS3.10 puts "DICM" after a preamble."""
    if start[128:] == b"DICM":
        return True
    is_voxels = PAIRED.search(path.name) or path.suffix.lower() == ".raw"
    return bool(BARE_DICOM.match(start)) and not is_voxels


def is_dicom(path: Path) -> bool:
    """DICOM files have any name, so this reads the file's start. It may raise OSError."""
    if is_image(path) or not path.is_file():
        return False
    with path.open("rb") as file:
        return starts_as_dicom(file.read(DICOM_START_BYTES), path)


def is_dicomdir(path: Path) -> bool:
    """Whether this is the index of a disc or an export, which stands for its folder."""
    return path.name.upper() == "DICOMDIR" and not path.is_dir()


def stem(path: Path) -> str:
    """The name without its format's suffix."""
    name = SUFFIX.sub("", path.name)
    return re.sub(r"\.(dcm|zip|img(\.gz|\.bz2)?)$", "", name, flags=re.IGNORECASE)


def pair_member(path: Path, suffix: str) -> Path:
    """The "hdr" or the "img" of the pair that `path` is one of, in any case or compression."""
    if format_suffix(path) == suffix:
        return path
    found = beside(path, PAIRED.sub("", path.name), rf"{suffix}(\.gz|\.bz2)?")
    if not found:
        raise HipposegError(f"has no .{suffix} file beside it. Copy that file too.", path)
    return found[0]


def beside(path: Path, name: str, suffixes: str) -> list[Path]:
    pattern = re.compile(rf"{re.escape(name)}\.(?i:{suffixes})")
    return sorted(file for file in path.parent.iterdir() if pattern.fullmatch(file.name))
