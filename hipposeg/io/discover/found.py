"""What a search for scans returns."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from hipposeg.io.walk import Skipped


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

    def add(self, other: "Search") -> None:
        self.scans += other.scans
        self.unusable += other.unusable
        self.left_out += other.left_out
