"""Where scans were made, and so whose controls they may be compared with."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from hipposeg.core.errors import HipposegError
from hipposeg.core.wording import some_of
from hipposeg.norms.curve import StudyCurve
from hipposeg.norms.person import Row, comparable, text_in

SITE = "site"
# The columns that shift volumes, from the widest to the narrowest, and their names in a sentence.
PLACES = {SITE: "site", "scanner": "scanner", "field_strength": "field strength"}
LEAST_AT_SITE = 3  # controls

# The values that some controls have in columns of PLACES. "" stands for those without one.
Origin = dict[str, list[str]]


@dataclass(frozen=True)
class Site:
    """The norms of the people who agree in each column that the norms are fitted by."""

    cells: list[str]  # what they have in those columns
    controls: int
    sides: dict[str, StudyCurve]  # the shared curve, with this site's level and spread
    asymmetry_mean: float
    asymmetry_sd: float
    origin: Origin

    @property
    def name(self) -> str:
        return short_name(self.cells)


def cells_in(row: Row, by: Sequence[str]) -> list[str]:
    """What a row has in the columns `by`. Raises if it has nothing in any of them."""
    cells = [text_in(row, column) for column in by]
    if by and not any(cells):
        raise HipposegError(f"The {in_words(by[0])} is missing.")
    return cells


def site_key(cells: Iterable[str]) -> tuple[object, ...]:
    return tuple(map(comparable, cells))


def short_name(cells: Iterable[str]) -> str:
    """Such as `Leeds`, or `Leeds, GE Signa`."""
    return ", ".join(filter(None, cells))


def site_name(by: Sequence[str], cells: Sequence[str]) -> str:
    """Such as `site Leeds`, or `site Leeds with scanner GE Signa`."""
    named = zip(by, cells, strict=True)
    return " with ".join(f"{in_words(column)} {cell or 'unknown'}" for column, cell in named)


def in_words(column: str) -> str:
    return PLACES.get(column, column)


def values_of(rows: Iterable[Row], column: str) -> list[str]:
    """The distinct values in a column, each as it is first spelt."""
    found: dict[object, str] = {}
    for row in rows:
        text = text_in(row, column)
        found.setdefault(comparable(text), text)
    return sorted(found.values())


def varies(rows: Iterable[Row], column: str) -> bool:
    """Whether two rows are known to differ in this column."""
    return sum(map(bool, values_of(rows, column))) > 1


def origin_of(rows: Sequence[Row], columns: Iterable[str]) -> Origin:
    """A column that no row has a value in is left out."""
    found = {column: values_of(rows, column) for column in columns}
    return {column: values for column, values in found.items() if any(values)}


def check_origin(origin: Origin, row: Row) -> None:
    """Refuse a row that is known to come from elsewhere than the controls."""
    for column, values in origin.items():
        own = text_in(row, column)
        if own and comparable(own) not in map(comparable, values):
            raise HipposegError(
                f"The {in_words(column)}, {own}, has no controls in these norms. Theirs is "
                f"{some_of([*filter(None, values)])}."
            )
