"""Text tables: read as people and spreadsheets save them, and written safe to open in one."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from hipposeg.core.errors import HipposegError

SEPARATORS = ",\t;|"
HEADER_SEARCH_LINES = 100
MISSING = re.compile(r"(?i:#?n/a)|NA|NaN|nan")  # as BIDS, Excel, R and NumPy write it
FORMULA = re.compile(r"'*[=+\-@\t\r]")  # how a cell starts that a spreadsheet would run
NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)

Headings = Mapping[str, Sequence[str]]  # our name for a column, and its other usual headings


@dataclass(frozen=True)
class Row:
    """`cells` has text for every column, "" where it is missing. `line` counts from 1."""

    line: int
    cells: dict[str, str]


@dataclass(frozen=True)
class Table:
    """`columns` are in the file's order: known ones under our names, the rest as they are spelt.

    One that has cells but no heading is named by its place, as in `column 4`.
    """

    path: Path
    columns: list[str]
    rows: list[Row]


def read_table(path: Path, required: Headings, optional: Headings | None = None) -> Table:
    """Read a UTF-8 table whose cells are separated by commas, tabs, semicolons or bars.

    `required` and `optional` name the columns that the caller knows, each with its other headings,
    as in `{"participant_id": ["subject", "id"], "age": []}`. Headings match whatever their letter
    case, spaces and punctuation. Titles above the header, empty rows and repeats of the header are
    passed over. Cells are trimmed, `n/a` becomes "", and `table_text`'s formula guard is undone.
    """
    known = {**required, **(optional or {})}
    try:
        lines = io.StringIO(path.read_text(encoding="utf-8-sig")).readlines()
    except OSError as error:
        raise HipposegError(f"cannot be read ({error.strerror}). Check the path.", path) from error
    except UnicodeDecodeError as error:
        raise HipposegError("is not UTF-8 text. Save it as 'CSV UTF-8'.", path) from error
    start, separator = _find_header(lines, required, known, path)
    records = _records(lines, start, separator, path)
    _, header = next(records)
    names = _column_names(header, known, path)
    rows = []
    for line, record in records:
        if any(record[len(header) :]):
            raise HipposegError(
                f"line {line} has more cells than the header. Put quotes round a cell that holds "
                f"{separator!r}, or add a heading.",
                path,
            )
        padded = record + [""] * (len(header) - len(record))
        if any(record) and padded[: len(header)] != header:
            rows.append(Row(line, dict(zip(names, map(_value, padded), strict=False))))
    columns = [
        name
        for name, heading in zip(names, header, strict=True)
        if heading or any(row.cells[name] for row in rows)
    ]
    kept = [Row(row.line, {name: row.cells[name] for name in columns}) for row in rows]
    return Table(path, columns, kept)


def number(cell: object) -> float | None:
    """The finite number in a cell, with a decimal point or comma; None if there is none."""
    text = str(cell).strip().replace(",", ".")
    return float(text) if NUMBER.fullmatch(text) and math.isfinite(float(text)) else None


def heading_key(heading: str) -> str:
    """What is compared of a heading: `Participant ID` and `participant_id` have one key."""
    return re.sub(r"[\W_]", "", heading.casefold())


def _find_header(
    lines: list[str], required: Headings, known: Headings, path: Path
) -> tuple[int, str]:
    """The index and the separator of the first line that has the most known headings."""
    keys = {name: {*map(heading_key, (name, *others))} for name, others in known.items()}
    candidates = []
    for index, line in enumerate(lines[:HEADER_SEARCH_LINES]):
        for separator in SEPARATORS:
            cells = {heading_key(cell) for cell in line.split(separator)} - {""}
            named = {name for name in known if keys[name] & cells}
            if named >= required.keys():
                # A title such as "Subject" can pass for a heading, but has none beside it.
                candidates.append(((len(named), len(cells) > 1, -index), index, separator))
    if not candidates:
        raise HipposegError(
            f"has no header row with {' and '.join(required)}. Add one, and separate the columns "
            "by commas, tabs or semicolons.",
            path,
        )
    return max(candidates, key=lambda candidate: candidate[0])[1:]


def _records(
    lines: list[str], start: int, separator: str, path: Path
) -> Iterator[tuple[int, list[str]]]:
    """From `lines[start]` on, each record's first line number and its trimmed cells."""
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)
    line = start + 1
    try:
        for record in reader:
            yield line, [cell.strip() for cell in record]
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise HipposegError(
            f"line {line} cannot be split into cells ({error}). Check its quotation marks.", path
        ) from error


def _column_names(header: list[str], known: Headings, path: Path) -> list[str]:
    """A column headed by our own name is preferred to one with another heading for it."""
    names = [_unguarded(heading) or f"column {i}" for i, heading in enumerate(header, 1)]
    for name, others in known.items():
        own, other = (
            [i for i, heading in enumerate(header) if heading_key(heading) in keys]
            for keys in ({heading_key(name)}, {*map(heading_key, others)})
        )
        for place in own or other:
            names[place] = name
    for name, count in Counter(names).items():
        if count > 1:
            rivals = " and ".join(f"'{h}'" for h, n in zip(header, names, strict=True) if n == name)
            raise HipposegError(f"has two columns for {name}: {rivals}. Rename one.", path)
    return names


def as_read_back(text: str) -> str:
    """What `read_table` gives for a cell that `table_text` wrote with this text."""
    written = str(_cell(text)).encode(errors="replace").decode()
    return _value(re.sub(r"\r\n?", "\n", written).strip())


def _value(cell: str) -> str:
    return "" if MISSING.fullmatch(cell) else _unguarded(cell)


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def table_text(
    columns: Sequence[str], rows: Iterable[Mapping[str, object]], delimiter: str = ","
) -> str:
    """A header and the rows. Text that a spreadsheet would run as a formula gets a `'`."""
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator="\n")
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return round(float(value), 6)
    if isinstance(value, str) and FORMULA.match(value) and not NUMBER.fullmatch(value):
        return f"'{value}"
    return value
