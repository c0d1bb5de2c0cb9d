"""What norms need to know of a person, read from a row of a cohort's table."""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from hipposeg.core.acquisition import ADULT_YEARS
from hipposeg.core.errors import HipposegError
from hipposeg.io.cases import name_key
from hipposeg.io.tables import MISSING, heading_key, number
from hipposeg.metadata.cells import sex_in

Row = Mapping[str, object]
COVERED_YEARS = (float(ADULT_YEARS), 105.0)
# The columns by which norms can allow for the size of the head, and their names in a sentence.
ICV, HEAD_SIZE = "icv_mm3", "head_size_mm3"
HEAD_MEASURES = {ICV: "intracranial volume", HEAD_SIZE: "head size"}

_key = cache(heading_key)  # every row has the same few dozen headings


class Person(NamedTuple):
    """An age in years, a sex ("F" or "M") and the head's size in mm³, by the norms' measure.

    None stands for what is typical of the controls, and is meant for drawing curves.
    """

    age: float
    sex: str | None = None
    head_mm3: float | None = None


def person_in(row: Row, adjusted_by: str) -> Person:
    """The person in a row of a table, with one of HEAD_MEASURES.

    A `HipposegError` says what is missing or unclear.
    """
    if (age := number(row.get("age_at_scan"))) is None:
        raise HipposegError(f"The age is missing. {text_in(row, 'metadata_message')}")
    if not COVERED_YEARS[0] <= age <= COVERED_YEARS[1]:
        raise HipposegError(
            f"The age, {age:g}, is outside the {COVERED_YEARS[0]:g} to {COVERED_YEARS[1]:g} years "
            "that norms can cover."
        )
    if not (written := text_in(row, "sex")):
        raise HipposegError("The sex is missing.")
    if not (sex := sex_in(written)):
        raise HipposegError(f"The sex, {written!r}, is neither F nor M.")
    return Person(age, sex, head_in(row, adjusted_by))


def head_in(row: Row, adjusted_by: str) -> float:
    """The head's size by one of HEAD_MEASURES, in mm³."""
    if (head_mm3 := size_in(row, adjusted_by)) is None:
        raise HipposegError(f"The {HEAD_MEASURES[adjusted_by]} is unknown.")
    return head_mm3


def is_child(row: Row) -> bool:
    age = number(row.get("age_at_scan"))
    return age is not None and age < ADULT_YEARS


def person_key(row: Row) -> str:
    """What all of one person's rows share, and no namesake at another site."""
    return name_key(text_in(row, "person_key") or text_in(row, "participant_id"))


def size_in(row: Row, column: str) -> float | None:
    """The volume in a column; None unless it is above zero."""
    value = number(row.get(column))
    return value if value and value > 0 else None


def text_in(row: Row, heading: str) -> str:
    """The cell under this heading, however the row spells that."""
    if heading in row:
        cell = row[heading]
    else:
        cell = next((cell for name, cell in row.items() if _key(name) == _key(heading)), None)
    text = "" if cell is None else str(cell).strip()
    return "" if MISSING.fullmatch(text) else text


def comparable(cell: object) -> object:
    """What to compare of a cell. A spreadsheet may write the group 0 as 0.0."""
    return " ".join(name_key(str(cell)).split()) if number(cell) is None else number(cell)
