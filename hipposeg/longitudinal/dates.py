"""When each scan was taken, as years since the first."""

import datetime
import math
from collections.abc import Sequence
from pathlib import Path

from hipposeg.core.errors import HipposegError
from hipposeg.io.cases import name_key
from hipposeg.io.tables import read_table

DAYS_A_YEAR = 365.25
MAX_YEARS = 100
Date = datetime.date | str


def years_given(
    scans: int, dates: Sequence[Date] | None, years: Sequence[float] | None
) -> list[float] | None:
    """From the user's `dates`, one for each scan, or `years`, one for each scan after the first."""
    if dates and years:
        raise HipposegError("Both dates and years were given. Give only one of them.")
    if dates:
        if len(dates) != scans:
            raise HipposegError(f"There are {scans} scans. Give one date for each, in their order.")
        return years_between([_date(str(date)) for date in dates])
    if not years:
        return None
    if len(years) != scans - 1 or not all(0 < abs(year) < MAX_YEARS for year in years):
        raise HipposegError(
            f"Give the years from the first scan to each later one: {scans - 1} of them, "
            f"not 0 and under {MAX_YEARS}."
        )
    return [0.0, *map(float, years)]


def years_between(dates: Sequence[datetime.date | None]) -> list[float] | None:
    """None unless every date is known."""
    known = [date for date in dates if date]
    if len(known) < len(dates):
        return None
    return [(date - known[0]).days / DAYS_A_YEAR for date in known]


def years_in_bids(scans: Sequence[Path]) -> list[float] | None:
    """From the tables of the BIDS data set that the scans lie in; None if they do not say.

    `acq_time` is sought in the participant's sessions file, then in each session's scans file.
    Failing that, the sessions file's `age` will do, unless it is in whole years.
    """
    cells = [_bids_cells(scan) for scan in scans]
    if all("acq_time" in found for found in cells):
        return years_between([_date(*found["acq_time"]) for found in cells])
    try:
        ages = [float(found["age"][0]) for found in cells]
    except (KeyError, ValueError):  # such as "89+"
        return None
    if all(map(math.isfinite, ages)) and not all(age.is_integer() for age in ages):
        return [age - ages[0] for age in ages]
    return None


def bids_tables(scan: Path) -> tuple[Path, Path]:
    """Where the scans file and the sessions file would be, for a scan in sub-X/ses-Y/anat/."""
    session = scan.absolute().parent.parent
    subject = session.parent
    return (
        session / f"{subject.name}_{session.name}_scans.tsv",
        subject / f"{subject.name}_sessions.tsv",
    )


def _bids_cells(scan: Path) -> dict[str, tuple[str, Path]]:
    """The cells of the rows about this scan, each with the table that gave it."""
    scans, sessions = bids_tables(scan)
    found: dict[str, tuple[str, Path]] = {}
    for path, key, wanted in (
        (scans, "filename", f"anat/{scan.name}"),
        (sessions, "session_id", scans.parent.name.removeprefix("ses-")),
    ):
        if path.is_file():
            for row in read_table(path, {key: []}, {"acq_time": ["acq_date"], "age": []}).rows:
                if name_key(row.cells[key]).removeprefix("ses-") == name_key(wanted):
                    found |= {column: (text, path) for column, text in row.cells.items() if text}
    return found


def _date(text: str, path: Path | None = None) -> datetime.date:
    try:
        return datetime.datetime.fromisoformat(text.strip()).date()
    except ValueError as error:
        raise HipposegError(f"{text!r} is not a date. Write it as YYYY-MM-DD.", path) from error
