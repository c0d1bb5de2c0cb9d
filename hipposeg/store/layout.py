"""The names of the files in a cohort's folder."""

import os
from pathlib import Path

from hipposeg.core.structures import EXTRAS
from hipposeg.io.files import absolute

RECORDS = ".hipposeg"
TABLE, DICTIONARY, REPORT, DECISIONS = "volumes.csv", "volumes.json", "report.html", "review.csv"
CHANGE_TABLE, SESSIONS_TABLE = CHANGE_TABLES = "change.csv", "change_sessions.csv"
CHANGE_RECORDS = f"{RECORDS}/change"  # a folder, which is there once change has been measured
COLOURS = "colours"
OWN_NAMES = (TABLE, DICTIONARY, REPORT, DECISIONS, *CHANGE_TABLES, COLOURS, *EXTRAS)
SUFFIX = ".nii.gz"


def extra_name(mask: str, kind: str) -> str:
    """The path, within the cohort's folder, of one of a mask's EXTRAS."""
    return f"{kind}/{mask.removesuffix(SUFFIX)}_{kind}{SUFFIX}"


def is_cohort(folder: Path) -> bool:
    return os.path.isdir(folder / RECORDS)  # noqa: PTH112 - unlike Path's, it never raises


def cohort_around(file: Path) -> tuple[Path, str] | None:
    """The nearest cohort's folder that holds a file, and the file's path within it."""
    file = Path(os.path.realpath(absolute(file).parent), file.name)
    folder = next(filter(is_cohort, file.parents), None)
    return (folder, file.relative_to(folder).as_posix()) if folder else None
