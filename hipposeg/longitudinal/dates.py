"""The times of the scans, as the user gives them."""

import datetime
from collections.abc import Sequence

from hipposeg.core.acquisition import Acquisition
from hipposeg.core.errors import HipposegError
from hipposeg.metadata.cells import date_order, moment_in
from hipposeg.metadata.timeline import LONGEST_YEARS, years_between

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
        written = [str(date).strip() for date in dates]
        days = [moment_in(text, date_order(written))[0] for text in written]
        if not (between := years_between([Acquisition(date=day) for day in days])):
            raise HipposegError(f"The dates span over {LONGEST_YEARS} years. Check them.")
        return between
    if not years:
        return None
    if len(years) != scans - 1 or not all(0 < abs(year) < LONGEST_YEARS for year in years):
        raise HipposegError(
            f"Give the years from the first scan to each later one: {scans - 1} of them, "
            f"not 0 and under {LONGEST_YEARS}, with a decimal point."
        )
    return [0.0, *map(float, years)]
