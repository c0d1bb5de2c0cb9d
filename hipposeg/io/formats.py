"""Which files are images, and which other files belong to one. Nothing here loads pixels."""

import re
from contextlib import suppress
from pathlib import Path

from hipposeg.core.errors import HipposegError
from hipposeg.io.text_header import metaimage_header, nrrd_header
from hipposeg.io.walk import visible_files

FORMATS = "NIfTI, MGZ, MINC, NRRD, MetaImage or DICOM"
SUFFIX = re.compile(
    r"\.(?:(nii|hdr|mgh|mnc)(?:\.gz|\.bz2)?|(mgz|nrrd|nhdr|mha|mhd))$", re.IGNORECASE
)
PAIRED = re.compile(r"\.(hdr|img)(\.gz|\.bz2)?$", re.IGNORECASE)
# Documents, tables, code and pictures: whatever their state, no scan is lost with them.
NO_SCAN = re.compile(
    r"(\.(txt|md|rst|log|json|[ct]sv|xlsx?|ods|docx?|pptx?|pdf|html?|xml|ya?ml|toml|ini|inf|cfg|db"
    r"|py|ipynb|sh|m|r|js|css|exe|dll|jar|png|jpe?g|gif|bmp|svg|ico|bvals?|bvecs?|lta|xfm|tfm"
    r"|lock|safetensors)(\.gz)?|^(readme|changes|licen[cs]e))$",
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
