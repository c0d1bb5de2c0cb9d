"""The order of one person's visits, and the time between them."""

import datetime
from collections.abc import Sequence

from hipposeg.core.acquisition import DAYS_A_YEAR, Acquisition

LONGEST_YEARS = 60  # more than MRI has been in use: some of the dates were shifted, and some not
AGE_SLACK_YEARS = 1.5  # ages are often rounded down, and noted some time before the scan
STATED = ("exact", "whole")  # the bases of an age that was given for its own visit


def years_between(visits: Sequence[Acquisition]) -> list[float] | None:
    """Each visit's years since `visits[0]`; None unless one kind of statement gives them all.

    Ages will do unless all are in whole years, where 70 and 71 may be a day or two years apart.
    """
    times = _clock(visits)
    if not times or max(times) - min(times) > LONGEST_YEARS:
        return None
    if not _dates(visits) and not _elapsed(visits) and {v.age_basis for v in visits} == {"whole"}:
        return None
    return [time - times[0] for time in times]


def times_of(visits: Sequence[Acquisition]) -> list[tuple[float, float]] | None:
    """Keys that sort the visits, and are equal where their order is unknown; or None.

    The time of day counts, and so do ages that are too coarse for `years_between`.
    """
    if not (times := _clock(visits)):
        return None
    if not _dates(visits):
        return [(time, 0) for time in times]
    moments = [datetime.datetime.combine(v.date, v.time) for v in visits if v.date and v.time]
    if len(moments) == len(visits) and all(moment.tzinfo for moment in moments):
        return [((moment - moments[0]).total_seconds(), 0) for moment in moments]
    untimed = {visit.date for visit in visits if not visit.time}
    return [
        (time, hours_of(visit.time) if visit.time and visit.date not in untimed else 0)
        for time, visit in zip(times, visits, strict=True)
    ]


def ages_fit_dates(visits: Sequence[Acquisition]) -> bool:
    """Whether those that have both an age and a date could be of one person."""
    born = [
        v.date.toordinal() / DAYS_A_YEAR - v.age_years for v in visits if v.date and v.age_years
    ]
    return max(born, default=0) - min(born, default=0) <= AGE_SLACK_YEARS


def hours_of(time: datetime.time) -> float:
    return time.hour + time.minute / 60 + time.second / 3600


def _clock(visits: Sequence[Acquisition]) -> list[float] | None:
    """Years from any start, by the best kind of statement that every visit has."""
    ages = [v.age_years for v in visits if v.age_years and v.age_basis in STATED]
    return _dates(visits) or _elapsed(visits) or (ages if len(ages) == len(visits) else None)


def _dates(visits: Sequence[Acquisition]) -> list[float] | None:
    dates = [visit.date for visit in visits if visit.date]
    return [(d - dates[0]).days / DAYS_A_YEAR for d in dates] if len(dates) == len(visits) else None


def _elapsed(visits: Sequence[Acquisition]) -> list[float] | None:
    years = [visit.elapsed_years for visit in visits if visit.elapsed_years is not None]
    return years if len(years) == len(visits) else None
