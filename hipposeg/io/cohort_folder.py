"""Tell a cohort's folder from any other. Searches for scans and labels need this too."""

import os
from pathlib import Path

from hipposeg.io.files import absolute

RECORDS = ".hipposeg"


def is_cohort(folder: Path) -> bool:
    return os.path.isdir(folder / RECORDS)  # noqa: PTH112 - unlike Path's, it never raises


def cohort_around(file: Path) -> tuple[Path, str] | None:
    """The nearest cohort's folder that holds a file, and the file's path within it."""
    file = Path(os.path.realpath(absolute(file).parent), file.name)
    folder = next(filter(is_cohort, file.parents), None)
    return (folder, file.relative_to(folder).as_posix()) if folder else None
