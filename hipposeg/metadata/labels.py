"""What a visit's label says: which visit it is, where it comes, and perhaps when it was."""

import re
from functools import lru_cache

from hipposeg.io.cases import name_key
from hipposeg.metadata.cells import YEARS_IN, unit_named

FIRST_WORDS = re.compile(r"(ses-)?(scr|sc\b|base|bl\b|pre|init|before|test\b)", re.IGNORECASE)
SYNONYMS = {"fu": "followup", "sc": "screening", **dict.fromkeys(("bl", "base", "m0"), "baseline")}
NO_SPAN = re.compile(r"m[12]|[aw]\d+|\d+[ad]")  # perhaps a measurement, a wave or a numbered part
REPEAT = re.compile(r"(re)?(test|scan)\d?|repeat\d?")
# The rest are patterns for a `label_key`.
SPAN = re.compile(r"(?:followup|fu)?([a-z]*)(\d{1,4})([a-z]*?)(?:followup|fu)?")
YEAR = re.compile(r"(19|20)\d\d")
NUMBER = re.compile(r"\d\d?")
LATER = re.compile(r"(followup|fu|post|after).*|[2-9]|[1-9]\d")


@lru_cache(maxsize=4096)
def label_key(label: str) -> str:
    """What is compared of a visit's label: `ses-02`, `Visit 2` and `2.0` have one key."""
    key = re.sub(r"[\W_]", "", _bare(label).removesuffix(".0"))
    key = re.sub(r"^(session|ses|visit|v|timepoint|time|tp|wave|scan|mr)(?=\d+$)", "", key)
    key = re.sub(r"(?<!\d)0+(?=\d)", "", key)
    return SYNONYMS.get(key, key)


@lru_cache(maxsize=4096)
def label_order(label: str) -> tuple[bool, float, tuple[str | int, ...]]:
    """A key that puts a baseline first, 6m before 1y, and ses-2 before ses-10."""
    parts = (int(p) if p.isdecimal() else p for p in re.split(r"(\d+)", label.casefold()))
    is_later = bool(label) and not FIRST_WORDS.match(label)
    return is_later, _planned_years(label) or 0, tuple(parts)


def years_from_baseline(label: str) -> float | None:
    """1 for `m12`; None for a label such as `followup`, which only says later; 0 for any other."""
    years = _planned_years(label)
    return years if years is not None else None if LATER.fullmatch(label_key(label)) else 0.0


def years_apart(first: str, second: str) -> float | None:
    """What two labels give, such as `bl` and `m12`, or `2019` and `2021`: too rough for a rate."""
    keys = label_key(first), label_key(second)
    if all(map(YEAR.fullmatch, keys)):
        return int(keys[1]) - int(keys[0])
    start, end = _planned_years(first or "baseline"), _planned_years(second)
    return None if start is None or end is None else end - start


def are_two_visits(one: str, other: str) -> bool:
    """Whether two labels cannot be two names for one visit, as `visit2` and `m12` can."""
    keys = label_key(one), label_key(other)
    if not all(keys) or keys[0] == keys[1]:
        return False
    starts = [years_from_baseline(label) == 0 for label in (one, other)]
    is_after_baseline = "baseline" in keys and not all(starts)
    return bool(years_apart(one, other)) or is_after_baseline or all(map(NUMBER.fullmatch, keys))


def may_be_soon(label: str) -> bool:
    """Whether a later session may well be within days, as in a study of `ses-1` and `ses-2`."""
    return bool(NUMBER.fullmatch(_bare(label)) or REPEAT.fullmatch(_bare(label)))


def _bare(label: str) -> str:
    return name_key(label).removeprefix("ses-")


@lru_cache(maxsize=4096)
def _planned_years(label: str) -> float | None:
    if (key := label_key(label)) in ("baseline", "screening"):
        return 0.0
    span = SPAN.fullmatch(key)
    if not span or (span[1] and span[3]) or NO_SPAN.fullmatch(_bare(label)):
        return None
    unit = unit_named(span[1] or span[3])
    is_whole = not re.search(r"\d[.,]\d*[1-9]", label)  # the key of 1.5y is 15y
    return int(span[2]) * YEARS_IN[unit] if unit and is_whole else None
