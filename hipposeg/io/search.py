"""Sort a folder tree into scans, what might hold a scan but cannot be used, and the rest."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from hipposeg.io.formats import is_dicom, is_image
from hipposeg.io.walk import Skipped, walk, why_unreachable


class Found(NamedTuple):
    """One scan. `series`, if set, is what `read_image` needs to single it out within `path`."""

    path: Path
    series: str | None = None


@dataclass
class Search:
    """Everything below a folder. Paths start with the folder as it was given."""

    scans: list[Found] = field(default_factory=list)
    unusable: list[Skipped] = field(default_factory=list)  # might hold a scan
    left_out: list[Skipped] = field(default_factory=list)  # holds none, or was not asked for


def find_scans(
    folder: Path, skip: Path | None = None, series: str | None = None, contrast: str = "t1"
) -> Search:
    """Account for everything below `folder`, outside the folder `skip`."""
    tree = walk(folder, skip)
    search = Search([], tree.unreachable, tree.ignored)
    for file in tree.files:
        try:
            if is_image(file):
                search.scans.append(Found(file))
            elif file.name.upper() == "DICOMDIR" or not is_dicom(file):
                search.left_out.append(Skipped(file, "is not an image"))
            elif Found(file.parent) not in search.scans:
                search.scans.append(Found(file.parent))
        except OSError as error:
            search.left_out.append(Skipped(file, why_unreachable(file, error)))
    return search
