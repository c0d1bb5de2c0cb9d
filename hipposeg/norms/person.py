"""What norms need to know of a person, read from a row of a table as people write it."""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from hipposeg.core.errors import HipposegError
from hipposeg.io.cases import name_key
from hipposeg.io.tables import MISSING, heading_key, number

Row = Mapping[str, object]
ADULT_YEARS = (18.0, 105.0)
# Headings are compared in lower case and without punctuation, and the first found is used.
AGE_HEADINGS = ("age_at_scan", "age")
SEX_HEADINGS = ("sex", "gender", "ptgender")
SEXES = {"f": "F", "female": "F", "woman": "F", "m": "M", "male": "M", "man": "M"}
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
    age_text, sex_text = text_in(row, *AGE_HEADINGS), text_in(row, *SEX_HEADINGS)
    if not age_text:
        raise HipposegError("The age is missing.")
    if (age := number(age_text)) is None:
        raise HipposegError(f"The age, {age_text!r}, is not a number of years.")
    if not ADULT_YEARS[0] <= age <= ADULT_YEARS[1]:
        raise HipposegError(
            f"The age, {age:g}, is outside the {ADULT_YEARS[0]:g} to {ADULT_YEARS[1]:g} years "
            "that norms can cover."
        )
    if not sex_text:
        raise HipposegError("The sex is missing.")
    if sex_text.lower() not in SEXES:  # studies disagree on what 0, 1 and 2 stand for
        raise HipposegError(f"The sex, {sex_text!r}, is neither F nor M.")
    return Person(age, SEXES[sex_text.lower()], head_in(row, adjusted_by))


def head_in(row: Row, adjusted_by: str) -> float:
    """The head's size by one of HEAD_MEASURES, in mm³."""
    if (head_mm3 := size_in(row, adjusted_by)) is None:
        raise HipposegError(f"The {HEAD_MEASURES[adjusted_by]} is unknown.")
    return head_mm3


def is_child(row: Row) -> bool:
    age = number(text_in(row, *AGE_HEADINGS))
    return age is not None and age < ADULT_YEARS[0]


def size_in(row: Row, column: str) -> float | None:
    """The volume in a column; None unless it is above zero."""
    value = number(row.get(column))
    return value if value and value > 0 else None


def text_in(row: Row, *headings: str) -> str:
    """The cell under the first of these headings that the row has, however it spells it."""
    if headings[0] in row:
        cell = row[headings[0]]
    else:
        cells = {_key(name): cell for name, cell in row.items()}
        cell = next((cells[key] for key in map(_key, headings) if key in cells), None)
    text = "" if cell is None else str(cell).strip()
    return "" if MISSING.fullmatch(text) else text


def comparable(cell: object) -> object:
    """What to compare of a cell. A spreadsheet may write the group 0 as 0.0."""
    return name_key(str(cell)) if number(cell) is None else number(cell)
