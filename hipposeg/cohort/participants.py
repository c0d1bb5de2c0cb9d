"""Join the columns of a study's own tables, such as age and group, to a cohort's rows."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hipposeg.core.errors import HipposegError
from hipposeg.core.wording import some_of
from hipposeg.io.cases import name_key
from hipposeg.io.recognise import stem
from hipposeg.io.tables import Table, heading_key, read_table
from hipposeg.store.entries import Entry

ID, SESSION = "participant_id", "session_id"
ID_HEADINGS = ["participant", "subject", "subject_id", "id", "ptid", "sub", "case", "case_id"]
SESSION_HEADINGS = ["session", "ses"]


@dataclass(frozen=True)
class People:
    """The rows of one or more tables. Each has an ID, and a SESSION if it is about one visit."""

    source: str  # the file's name, for messages
    columns: list[str]  # other than those two
    rows: list[dict[str, str]]


@dataclass
class Joined:
    columns: list[str] = field(default_factory=list)
    cells: dict[str, dict[str, str]] = field(default_factory=dict)  # by the entry's name
    notes: list[str] = field(default_factory=list)


def read_people(path: Path) -> People:
    """A CSV or TSV with a column of ids, and perhaps one of sessions."""
    table = read_table(path, {ID: ID_HEADINGS}, {SESSION: SESSION_HEADINGS})
    return _people(path.name, [table], [row.cells for row in table.rows])


def read_bids_people(root: Path) -> tuple[list[People], list[str]]:
    """A BIDS data set's `participants.tsv`, then all its sessions files as one table.

    Nobody asked for these by name, so a faulty one stops nothing: it gets a message instead.
    """
    faults = []

    def read(paths: Iterable[Path], column: str, headings: list[str]) -> Iterator[Table]:
        for path in filter(os.path.lexists, paths):
            try:
                yield read_table(path, {column: headings})
            except HipposegError as error:
                faults.append(f"{error} Its columns are not joined.")

    found = [
        _people(table.path.name, [table], [row.cells for row in table.rows])
        for table in read([root / "participants.tsv"], ID, ID_HEADINGS)
    ]
    files = [folder / f"{folder.name}_sessions.tsv" for folder in sorted(root.glob("sub-*"))]
    if tables := list(read(files, SESSION, SESSION_HEADINGS)):
        rows = [row.cells | {ID: table.path.parent.name} for table in tables for row in table.rows]
        found.append(_people("the sessions files", tables, rows))
    return found, faults


def join(entries: Sequence[Entry], tables: Iterable[People], reserved: Collection[str]) -> Joined:
    """A later table's value wins, unless it is missing. A `reserved` heading gets a prefix."""
    joined = Joined(cells={entry.name: {} for entry in entries})
    ours, headings = set(map(heading_key, reserved)), dict[str, str]()
    for people in tables:
        names = {}
        for column in people.columns:
            name = f"participant_{column}" if heading_key(column) in ours else column
            names[column] = headings.setdefault(name_key(name).replace(" ", "_"), name)
        matched, notes = _match(entries, people)
        for name, row in matched.items():
            joined.cells[name] |= {names[c]: row[c] for c in people.columns if row.get(c)}
        joined.notes += notes
    joined.columns = list(headings.values())
    return joined


def _match(entries: Sequence[Entry], people: People) -> tuple[dict[str, dict[str, str]], list[str]]:
    """Each entry's row of the table, and messages about the ids that match nothing, or twice."""
    exact, loose = defaultdict(list), defaultdict(list)
    for row in people.rows:
        exact[_key(row[ID], "sub-")].append(row)
        loose[_loose(row[ID], "sub-")].append(row)
    owners = defaultdict(set)
    for entry in entries:
        owners[_loose(entry.row[ID], "sub-")].add(_key(entry.row[ID], "sub-"))
    matched, used, absent, twice = {}, set(), list[str](), list[str]()
    for entry in entries:
        person, visit = entry.row[ID], entry.row["session"] or ""
        names = (stem(entry.source.path), entry.source.path.name, entry.name, person)
        rows = next(filter(None, (exact.get(_key(name, "sub-")) for name in names)), [])
        if not rows and len(owners[_loose(person, "sub-")]) == 1:  # a spreadsheet turns 01 into 1
            rows = loose.get(_loose(person, "sub-"), [])
        used |= {row[ID] for row in rows}
        own = [r for r in rows if _loose(r.get(SESSION, ""), "ses-") == _loose(visit, "ses-")]
        if not own:  # a row for every visit; or the only row, for a scan that names no visit
            own = [row for row in rows if not (visit and row.get(SESSION))]
        if len(own) == 1:
            matched[entry.name] = own[0]
        else:
            (twice if own else absent).append(f"{person} {visit}" if rows and visit else person)
    unused = [row[ID] or "a row without an id" for row in people.rows if row[ID] not in used]
    faults = {
        "has no row for {}": absent,
        "has several rows for {}, so none is joined": twice,
        "lists {}, with no scan in this cohort": unused,
    }
    return matched, [
        f"{people.source}: {fault.format(some_of(list(dict.fromkeys(ids))))}."
        for fault, ids in faults.items()
        if ids
    ]


def _people(source: str, tables: Sequence[Table], rows: list[dict[str, str]]) -> People:
    columns = dict.fromkeys(column for table in tables for column in table.columns)
    return People(source, [column for column in columns if column not in (ID, SESSION)], rows)


def _key(label: str, prefix: str) -> str:
    return name_key(label).removeprefix(prefix)


def _loose(label: str, prefix: str) -> str:
    key = _key(label, prefix)
    return key.lstrip("0") or "0" if key.isdecimal() else key
