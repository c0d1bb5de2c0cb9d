"""Words for an error that nobody foresaw, where it must not stop a cohort."""

import traceback
from pathlib import Path

PACKAGE = Path(__file__).parent.parent
LONGEST_CAUSE = 200


def where_raised(error: Exception) -> str:
    """The last of hipposeg's lines that an error came through: `in crop (pipeline/crop.py:9)`."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if (file := Path(frame.filename)).is_relative_to(PACKAGE):
            return f"in {frame.name} ({file.relative_to(PACKAGE).as_posix()}:{frame.lineno})"
    return "outside hipposeg"


def unforeseen(error: Exception) -> str:
    """The place and the error's own words, for a report of the fault."""
    said = " ".join(traceback.format_exception_only(error)[0].split())
    return f"{where_raised(error)} with {said[:LONGEST_CAUSE].rstrip('.')}"
