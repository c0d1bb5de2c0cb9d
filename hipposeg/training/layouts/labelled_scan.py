"""What a layout finds: pairs of a scan and its labels, and files that it cannot use."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from hipposeg.io.cases import side_of
from hipposeg.io.source import Source
from hipposeg.io.walk import Skipped

OWN_PREDICTION = (
    "it is hipposeg's own prediction; to train on those that were reviewed, give their output "
    "folder as --data"
)


@dataclass(frozen=True)
class LabelledScan:
    """A scan and its labels: one file for both sides (side None), or a file for each side."""

    case: str
    subject: str
    scan: Path
    labels: dict[str | None, Path]
    is_subject_given: bool = False  # by the user; otherwise it is read from the case's name
    is_reviewed: bool = False  # a person has seen this label on this scan
    may_be_reoriented: bool = False  # its data set is known to store labels in another axis order
    series: str | None = None  # this and the next two are those of its `source`
    xform: str | None = None
    contrast: str = "t1"
    sides_left_out: tuple[str, ...] = ()  # its labels draw them, but no reviewer vouches for them

    @property
    def source(self) -> Source:
        return Source(self.scan, self.series, self.contrast, self.xform)

    @property
    def files(self) -> list[Path]:
        return [self.scan, *self.labels.values()]


Found = Iterator[LabelledScan | Skipped]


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
        yield LabelledScan(case, subject, scans[0], by_side)
        return
    yield from (Skipped(file, reason) for file in (*scans, *labels))
