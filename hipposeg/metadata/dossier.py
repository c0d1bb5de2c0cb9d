"""All that has been said of one scan, while its account is being made."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from hipposeg.core.acquisition import Acquisition
from hipposeg.metadata.people import Line, People


class Match(NamedTuple):
    """A table's row about a scan."""

    table: People
    line: Line
    is_of_visit: bool  # or else it is of the person, at all their visits


@dataclass(eq=False)
class Dossier:
    """`participant` and `session` begin as the path gives them."""

    name: str  # as the table shows it
    path: Path  # absolute
    participant: str
    session: str
    own: Acquisition  # from its sidecar and its header
    place: str = ""  # the folders that tell it from a namesake's scans, if it has a namesake
    site: str | None = None  # that one of its folders names
    matches: list[Match] = field(default_factory=list)  # the one that wins comes first
    relatives: list[Line] = field(default_factory=list)  # all rows of its person, in that order
    doubts: list[str] = field(default_factory=list)

    @property
    def person(self) -> str:
        return f"{self.place}/{self.participant}" if self.place else self.participant


def grouped(scans: Iterable[Dossier], key: Callable[[Dossier], Hashable]) -> list[list[Dossier]]:
    groups = defaultdict(list)
    for scan in scans:
        groups[key(scan)].append(scan)
    return list(groups.values())
