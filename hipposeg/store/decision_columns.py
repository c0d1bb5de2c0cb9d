"""The headings of `review.csv`, and which of them gives the side that a row is about.

Versions that decided whole scans kept any further column. So a study may have a `side` of its own,
such as that of the seizures. It limits no row, and ours is then headed `decided_side`.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from hipposeg.core.measurement import Row as Remembered
from hipposeg.io.tables import Headings, Row, Table, heading_key, read_table, table_text

REQUIRED: Headings = {"scan": [], "decision": []}
NOTE: Headings = {"note": ["notes"]}
SIDE_HEADINGS = ("side", "sides", "hemisphere", "hemi")
DECIDED_SIDE = "decided_side"
OWN = "\0"  # starts our name for such a column of the study's, so that `side` always means ours


def read_decisions(path: Path, remembered: Sequence[Remembered]) -> Table:
    table = read_table(path, REQUIRED, {**NOTE, DECIDED_SIDE: []})
    alike = [column for column in table.columns if heading_key(column) in SIDE_HEADINGS]
    if DECIDED_SIDE not in table.columns and not any(_is_own(c, table, remembered) for c in alike):
        return read_table(path, REQUIRED, {**NOTE, "side": SIDE_HEADINGS}) if alike else table
    names = {c: "side" if c == DECIDED_SIDE else as_own(c) for c in table.columns}
    rows = [Row(row.line, {names[c]: text for c, text in row.cells.items()}) for row in table.rows]
    return Table(path, [*names.values()], rows)


def decisions_text(columns: Sequence[str], lines: Sequence[dict[str, str]]) -> str:
    headings = {column: column.removeprefix(OWN) for column in columns}
    if "side" in columns and any(column.startswith(OWN) for column in columns):
        headings["side"] = DECIDED_SIDE
    rows = ({headings[column]: text for column, text in line.items()} for line in lines)
    return table_text([*headings.values()], rows)


def column_doubts(table: Table) -> Iterator[str]:
    """A column may also have been added to older rows, to decide their sides."""
    for column in table.columns if "side" not in table.columns else ():
        if column.startswith(OWN):
            yield (
                f"{table.path}: the column {column.removeprefix(OWN)} is taken as the study's own, "
                "so each decision holds for both sides. If it gives the side that is decided, "
                f"rename it {DECIDED_SIDE}; if not, add an empty column of that name."
            )


def as_own(column: str) -> str:
    """Our name for a column of the study's."""
    return OWN + column if heading_key(column) in SIDE_HEADINGS else column


def _is_own(column: str, table: Table, remembered: Sequence[Remembered]) -> bool:
    """Whether it was so before, or is filled in a row that a release read without it."""
    if any(OWN + column in row["cells"] and row.get("is_listed") for row in remembered):
        return True
    # A release remembered only these three cells, and tied no row to a mask's name.
    released = {_said(row["cells"]) for row in remembered if "mask" not in row}
    return any(row.cells[column] and _said(row.cells) in released for row in table.rows)


def _said(cells: dict[str, str]) -> tuple[str, str, str]:
    return cells["scan"], cells["decision"].lower(), cells.get("note", "")
