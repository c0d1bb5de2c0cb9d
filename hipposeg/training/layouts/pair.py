"""What a layout finds."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from hipposeg.io.cases import side_of


@dataclass(frozen=True)
class Pair:
    """A scan and its labels: one file for both sides (side None), or a file for each side."""

    case: str
    subject: str
    scan: Path
    labels: dict[str | None, Path]

    @property
    def files(self) -> list[Path]:
        return [self.scan, *self.labels.values()]


@dataclass(frozen=True)
class Skipped:
    path: Path
    reason: str

    @property
    def files(self) -> list[Path]:
        return [self.path]


Found = Iterator[Pair | Skipped]


def pair_up(case: str, subject: str, scans: list[Path], labels: list[Path]) -> Found:
    """One pair from the files of one case, unless a part is missing or there is a choice."""
    by_side = {side_of(label)[1]: label for label in labels}
    if not labels:
        reason = "it has no label"
    elif not scans:
        reason = "it has no scan"
    elif len(scans) > 1 or len(by_side) < len(labels) or (None in by_side and len(labels) > 1):
        reason = f"case {case} has several scans or labels; list the ones to use in a manifest"
    else:
        yield Pair(case, subject, scans[0], by_side)
        return
    yield from (Skipped(file, reason) for file in (*scans, *labels))
