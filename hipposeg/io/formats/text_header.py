"""The text headers of NRRD and MetaImage: their fields, and the files that hold their voxels."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from hipposeg.core.errors import HipposegError

MAX_HEADER_BYTES = 4 << 20
MAX_DATA_FILES = 10_000
NUMBERED = re.compile(r"(\S*%\d*d\S*)\s+(-?\d+)\s+(-?\d+)\s+(-?[1-9]\d*)(?:\s+\d)?")
Number = TypeVar("Number", bound=float)


@dataclass
class TextHeader:
    """Names in `fields` are in lower case, with no spaces: "spaceorigin"."""

    fields: dict[str, str] = field(default_factory=dict)
    pairs: dict[str, str] = field(default_factory=dict)  # NRRD's free `key:=value` lines
    data_files: list[Path] = field(default_factory=list)  # none if the voxels follow the header
    size: int = 0  # of a MetaImage header, in bytes


def nrrd_header(path: Path) -> TextHeader:
    """The header ends at the first empty line. It has no fields if the file is not NRRD."""
    header = TextHeader()
    lines = _lines(path)
    if not lines or not lines[0].startswith(b"NRRD"):
        return header
    listed: list[str] | None = None
    for raw in lines:
        line = os.fsdecode(raw).rstrip("\r\n")
        if not line.strip():
            break
        if listed is not None:
            listed.append(line)
        elif found := re.fullmatch(r"([^#].*?):(=?)(.*)", line):
            name, is_pair, value = found.groups()
            if is_pair:
                header.pairs[name] = value
                continue
            name = name.lower().replace(" ", "")
            header.fields[name] = value.strip()
            if name == "datafile" and re.fullmatch(r"LIST(\s+\d)?", value.strip()):
                listed = []
    named = header.fields.get("datafile", "")
    if numbered := NUMBERED.fullmatch(named):
        first, last, step = map(int, numbered.group(2, 3, 4))
        places = range(first, last + (1 if step > 0 else -1), step)
        if places[MAX_DATA_FILES:]:
            raise HipposegError(f"names over {MAX_DATA_FILES:,} data files. Convert it.", path)
        listed = [numbered[1] % n for n in places]
    header.data_files = [path.parent / name for name in listed or [named] if name]
    return header


def metaimage_header(path: Path) -> TextHeader:
    """The header ends at its ElementDataFile line."""
    header = TextHeader()
    for raw in _lines(path):
        header.size += len(raw)
        name, _, value = os.fsdecode(raw).partition("=")
        name, value = name.strip().lower(), value.strip()
        header.fields[name] = value
        if name == "elementdatafile":
            header.data_files = [] if value.upper() == "LOCAL" else [path.parent / value]
            break
    return header


def numbers(
    text: str, kind: type[Number], name: str, path: Path, count: int | None = None
) -> list[Number]:
    """The numbers in the header's field `name`."""
    with suppress(ValueError):
        found = [kind(part) for part in text.split()]
        if found and count in (None, len(found)):
            return found
    wanted = f"{count or ''} {'whole' * (kind is int)} number{'s' * (count != 1)}"
    raise HipposegError(f"the header's {name} should be {wanted}. Convert the scan again.", path)


def check_data_files(header: TextHeader, path: Path) -> None:
    for file in header.data_files:
        if not file.is_file():
            raise HipposegError(f"its data file {file} is missing. Copy that file too.", path)


def _lines(path: Path) -> list[bytes]:
    """The file's first lines: the header, and perhaps some voxels."""
    with path.open("rb") as file:
        return file.read(MAX_HEADER_BYTES).splitlines(keepends=True)
