"""The names of the files in a cohort's folder."""

from hipposeg.core.structures import EXTRAS
from hipposeg.io.cohort_folder import RECORDS

TABLE, DICTIONARY, REPORT, DECISIONS = "volumes.csv", "volumes.json", "report.html", "review.csv"
CHANGE_TABLE, SESSIONS_TABLE = CHANGE_TABLES = "change.csv", "change_sessions.csv"
CHANGE_RECORDS = f"{RECORDS}/change"  # a folder, which is there once change has been measured
COLOURS = "colours"
OWN_NAMES = (TABLE, DICTIONARY, REPORT, DECISIONS, *CHANGE_TABLES, COLOURS, *EXTRAS)
SUFFIX = ".nii.gz"


def extra_name(mask: str, kind: str) -> str:
    """The path, within the cohort's folder, of one of a mask's EXTRAS."""
    return f"{kind}/{mask.removesuffix(SUFFIX)}_{kind}{SUFFIX}"
