"""Ages, dates and the like, as people and their programs write them."""

import datetime
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Literal

from hipposeg.core.acquisition import DAYS_A_YEAR, OLDEST_YEARS, Sex, names_agent, nominal_tesla
from hipposeg.core.errors import HipposegError
from hipposeg.io.tables import number

YEARS_IN = {
    "year": 1.0,
    "month": 1 / 12,
    "week": 7 / DAYS_A_YEAR,
    "day": 1 / DAYS_A_YEAR,
    "hour": 1 / (24 * DAYS_A_YEAR),
    "minute": 1 / (24 * 60 * DAYS_A_YEAR),
    "second": 1 / (24 * 3600 * DAYS_A_YEAR),
}
SHORT_UNITS = {
    **dict.fromkeys(("y", "yr", "yo", "a"), "year"),
    **dict.fromkeys(("m", "mo", "mon", "mth"), "month"),
    **{"w": "week", "wk": "week", "d": "day"},
}
SEXES: dict[str, Sex] = {"f": "F", "female": "F", "woman": "F", "m": "M", "male": "M", "man": "M"}
AMOUNT = re.compile(r"([+-]?[\d.,]+)\s*([a-z ]*)", re.IGNORECASE)
CAPPED_AGE = re.compile(r"\d+\s*\+|[>≥]=?\s*\d+")

CLOCK = re.compile(r"[T ,]+(\d\d?:\d\d\S*)(?: ?([AP]M))?$", re.IGNORECASE)
YEAR_LAST = re.compile(r"(\d\d?)([/.-]) ?(\d\d?)\2 ?(\d{4}|\d\d)")
CLEAR_FORMATS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%d%b%Y")
DateOrder = Literal["day", "month"] | None  # which comes first in 01/02/2024
Moment = tuple[datetime.date, datetime.time | None]


def unit_named(text: str) -> str | None:
    """The key of YEARS_IN for `Months`, `yrs` or `years old`; None for anything else."""
    word = text.strip().casefold().removesuffix(" old").removesuffix("(s)").removesuffix("s")
    return word if word in YEARS_IN else SHORT_UNITS.get(word)


def years_in(text: str, unit: str) -> tuple[float, bool] | None:
    """A span such as `67,5` or `072Y` in years, and whether it is a whole number of years.

    `unit` holds unless the text has its own.
    """
    match = AMOUNT.fullmatch(text)
    amount, own = (number(match[1]), match[2]) if match else (number(text), "")
    if amount is None or not (named := unit_named(own or unit)):
        return None
    return amount * YEARS_IN[named], named == "year" and amount.is_integer()


def age_in(text: str, unit: str) -> tuple[float, bool]:
    """As `years_in`, but it raises for what is nobody's exact age."""
    if CAPPED_AGE.fullmatch(text):
        raise HipposegError(f"The age is capped, as {text!r}. Give the true one.")
    if not unit_named(unit):
        raise HipposegError(f"The age's unit, {unit!r}, is not year, month, week or day.")
    if not (found := years_in(text, unit)):
        raise HipposegError(f"The age, {text!r}, is not a number.")
    if not 0 < found[0] <= OLDEST_YEARS:
        raise HipposegError(
            f"Nobody has the age {text} in {unit_named(unit)}s. Correct it, or give its unit."
        )
    return found


def sex_in(text: str) -> Sex | None:
    """Number codes are not read, since studies disagree on them."""
    return SEXES.get(text.strip().casefold())


def tesla_in(text: str) -> float | None:
    """From `3`, `1,5T` or `1.5 Tesla MRI`."""
    match = AMOUNT.fullmatch(text.strip())
    return nominal_tesla(number(match[1])) if match else None


def agent_in(text: str) -> bool | None:
    """Whether a contrast agent was given, from its name or a yes or no."""
    said = text.strip().casefold()
    return None if said in ("", "n/a", "unknown") else names_agent(said)


def date_order(column: Iterable[str]) -> DateOrder:
    """What a whole column shows: one 25/02/2024 settles 01/02/2024."""
    found = [match for text in column if (match := YEAR_LAST.match(text))]
    days, months = (any(int(match[place]) > 12 for match in found) for place in (1, 3))
    return None if days == months else "day" if days else "month"


def moment_in(text: str, order: DateOrder = None) -> Moment:
    """A date, and the time of day if there is one. It raises unless there is just one reading."""
    text = text.strip()
    with suppress(ValueError):
        moment = datetime.datetime.fromisoformat(text)
        return moment.date(), moment.timetz() if len(text) > len("YYYY-MM-DD") else None
    try:
        clock = CLOCK.search(text)
        return _date(text[: clock.start()] if clock else text, order), clock and _time(clock)
    except ValueError as error:
        raise HipposegError(f"{text!r} is not a date. Write it as YYYY-MM-DD.") from error


def _date(text: str, order: DateOrder) -> datetime.date:
    if match := YEAR_LAST.fullmatch(text):
        one, separator, other, year = match.groups()
        order = order or ("day" if separator == "." else date_order([text]))
        if not order and int(one) != int(other):
            raise HipposegError(f"The date {text} has two readings. Write it as YYYY-MM-DD.")
        day, month = (one, other) if order == "day" else (other, one)
        year_format = "%Y" if len(year) == 4 else "%y"
        return datetime.datetime.strptime(f"{day} {month} {year}", f"%d %m {year_format}").date()
    words = " ".join(re.findall(r"[^\W_]+", text))
    for pattern in CLEAR_FORMATS if words else ():
        with suppress(ValueError):
            return datetime.datetime.strptime(words, pattern).date()
    raise ValueError(text)


def _time(clock: re.Match[str]) -> datetime.time:
    time = datetime.time.fromisoformat(re.sub(r"^\d:", r"0\g<0>", clock[1]))
    if clock[2]:
        return time.replace(hour=time.hour % 12 + 12 * (clock[2].upper() == "PM"))
    return time
