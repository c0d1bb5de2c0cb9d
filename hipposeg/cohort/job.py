"""One scan of a cohort as a job, what comes of it, and the fingerprint of what it depends on."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from hipposeg import __version__
from hipposeg.core.errors import HipposegError
from hipposeg.io.files import digest
from hipposeg.io.source import source_files
from hipposeg.pipeline.options import Options

Row = dict[str, Any]
# The options that can change a result, with the values that a record without them implies.
OPTION_DEFAULTS = {
    "tta": False,
    "force": False,
    "xform": None,
    "series": None,
    "contrast": "t1",
    "partial": False,
}


@dataclass(frozen=True)
class Job:
    scan: Path  # absolute
    name: str  # the scan as the user gave it
    mask: str  # a path within the output folder
    series: str | None = None  # singles out a DICOM series, where `scan` holds several
    problem: str | None = None  # why there is nothing to segment; it still gets a failed row
    folders: int | None = None  # how many of the scan's folders its mask keeps; None in BIDS

    def options(self, given: Options) -> Options:
        return replace(given, series=self.series or given.series)


@dataclass(frozen=True)
class Outcome:
    row: Row
    fingerprint: Row | None = None  # None if there was no verdict, so that a rerun tries again
    mask: bytes | None = None  # a .nii.gz file
    picture: bytes | None = None  # a JPEG file
    grid: Row | None = None  # see `edits.grid_of`
    sides: dict[str, str] = field(default_factory=dict)  # a digest of each side's voxels
    extras: dict[str, bytes] = field(default_factory=dict)  # "parts", "probabilities": .nii.gz


def with_series(path: Path, series: str | None) -> str:
    """How a scan is named in the table."""
    return f"{path} (series {series})" if series else str(path)


def failure(message: str) -> Outcome:
    sides = {"left_status": "failed", "right_status": "failed"}
    return Outcome({"status": "failed", "quality": 0.0, "message": message} | sides)


def scan_digest(scan: Path, series: str | None = None) -> str | None:
    """The digest of the files that a scan is read from; None if they are out of reach."""
    try:
        files = source_files(scan, series)
        return digest(files) if files else None
    except (OSError, HipposegError):
        return None


def fingerprint(content: str | None, options: Options, model: str) -> Row | None:
    """Everything that a result depends on. `content` and `model` are digests."""
    return {"scan": content, "model": model, **settings_of(options)} if content else None


def settings_of(options: Options) -> Row:
    return {"hipposeg": __version__} | {name: getattr(options, name) for name in OPTION_DEFAULTS}
