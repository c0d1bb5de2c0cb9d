"""A reviewer's decisions: `review.csv`, which the review page and people both write.

The file has only `scan`, `decision` and `note`, so `.hipposeg/review/` remembers which mask each
decision was about. A row written by hand is tied to its mask when hipposeg first reads it.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from hipposeg.cohort.entries import Entry
from hipposeg.core.errors import HipposegError
from hipposeg.core.wording import some_of
from hipposeg.io.cases import name_key
from hipposeg.io.files import digest, exclusive, read_json, write_atomic, write_json
from hipposeg.io.recognise import stem
from hipposeg.io.tables import Row, Table, read_table, write_table

REVIEW_FILE = "review.csv"
FORMAT_VERSION = 1
COLUMNS = ["scan", "decision", "note"]
CHOICES = {"accept": "accept", "accepted": "accept", "reject": "reject", "rejected": "reject"}
EARLIER_MASK = "earlier"  # stands for the digest of a mask that was edited before we saw the row


class Decision(NamedTuple):
    choice: str = ""  # accept, reject, or "" beside a note alone
    note: str = ""
    stale: bool = False  # the mask has changed since the choice was made

    @property
    def in_force(self) -> str:
        """A stale acceptance lapses. A stale rejection stands, as the scan may be at fault."""
        return "" if self.stale and self.choice == "accept" else self.choice


class Review(NamedTuple):
    decisions: dict[str, Decision]  # by the entry's name
    problems: list[str]  # for the user: rows that are stale, or of no use as they stand


def decide(output: Path, entries: Sequence[Entry]) -> tuple[dict[str, str], list[str]]:
    """The choice in force for each entry that has one, by its name, and messages for the user.

    Call this before replacing any mask too, so that new rows are tied to the masks they were about.
    """
    decisions, problems = ReviewFile(output, entries).read()
    return {name: d.in_force for name, d in decisions.items() if d.in_force}, problems


@dataclass(frozen=True)
class ReviewFile:
    """A cohort's `review.csv`. Any number of threads and processes may read and save at once."""

    output: Path
    entries: Sequence[Entry]

    @property
    def path(self) -> Path:
        return self.output / REVIEW_FILE

    @property
    def _folder(self) -> Path:
        return self.output / ".hipposeg" / "review"

    def read(self) -> Review:
        """Raises if the file is no table of decisions, since to ignore it would undo rejections."""
        table, memory = self._load()
        if self._ties(table, memory) != memory["rows"]:
            # A folder that may only be read is still read, and its rows are tied afresh each time.
            with suppress(HipposegError, OSError), exclusive(self._folder / "lock", wait=True):
                table, memory = self._load()
                self._remember(memory | {"rows": self._ties(table, memory)})
        return self._review(table, self._ties(table, memory))

    def save(
        self, entry: Entry, mask_digest: str | None, choice: str | None, note: str | None
    ) -> None:
        """Change one scan's choice ("" withdraws it) or note; None leaves either as it is.

        `mask_digest` is that of the mask that the reviewer saw. Every other row and column stays.
        """
        with exclusive(self._folder / "lock", wait=True):
            table, memory = self._load()
            ties = self._ties(table, memory)
            if self.path.exists() and (found := digest([self.path])) != memory["written"]:
                write_atomic(self._folder / f"by-hand-{found}.csv", self.path.read_bytes())
            own = [row for row in table.rows if self._is_about(row, entry)]
            ruling = _ruling(own) if own else Row(0, {"decision": "", "note": ""})
            cells = ruling.cells | {"scan": entry.name}
            if note is not None:
                cells["note"] = note
            if choice is None:
                mask_digest = ties.get(_signature(ruling.cells))
            else:
                cells["decision"] = choice
            rows = [row.cells for row in table.rows if row not in own]
            if any(text for column, text in cells.items() if column != "scan"):
                rows.insert(table.rows.index(own[0]) if own else len(rows), cells)
            write_table(self.path, list(dict.fromkeys([*table.columns, *COLUMNS])), rows)
            # The row is read back, so that it is remembered just as it will be read from now on.
            for row in self._table().rows:
                if self._is_about(row, entry):
                    ties[_signature(row.cells)] = mask_digest
            self._remember(memory | {"rows": ties, "written": digest([self.path])})

    def _table(self) -> Table:
        if not self.path.exists() or not self.path.stat().st_size:
            return Table(self.path, COLUMNS, [])
        return read_table(self.path, {"scan": [], "decision": []}, {"note": ["notes"]})

    def _load(self) -> tuple[Table, dict[str, Any]]:
        """The table, and our memory of it: the digests of its rows' masks, and of our last save."""
        file = self._folder / "masks.json"
        blank: dict[str, Any] = {"format_version": FORMAT_VERSION, "written": None, "rows": {}}
        return self._table(), read_json(file, FORMAT_VERSION) if file.exists() else blank

    def _remember(self, memory: dict[str, Any]) -> None:
        write_json(self._folder / "masks.json", memory)

    def _ties(self, table: Table, memory: dict[str, Any]) -> dict[str, str | None]:
        """The digest of the mask that each decision is about, by the row's signature."""
        ties = {}
        for row in filter(_choice, table.rows):
            signature = _signature(row.cells)
            if signature in memory["rows"]:
                ties[signature] = memory["rows"][signature]
            elif len(matches := self._matches(row)) == 1:
                ties[signature] = self._mask_when_written(matches[0])
        return ties

    def _mask_when_written(self, entry: Entry) -> str | None:
        """Dates are consulted for edited masks alone, since copying a study changes them all."""
        if entry.edited and entry.mask and entry.mask.stat().st_mtime > self.path.stat().st_mtime:
            return EARLIER_MASK
        return entry.mask_digest

    def _review(self, table: Table, ties: dict[str, str | None]) -> Review:
        faults, rows_of = defaultdict(list), defaultdict(list)
        for row in table.rows:
            matches, where = self._matches(row), f"line {row.line} ({row.cells['scan']})"
            if len(matches) != 1:
                faults["several scans match" if matches else "no scan matches"].append(where)
                continue
            rows_of[matches[0].name].append(row)
            if row.cells["decision"] and not _choice(row):
                faults["the decision is neither accept nor reject on"].append(where)
        decisions = {}
        for entry in self.entries:
            if rows := rows_of.get(entry.name):
                row = _ruling(rows)
                stale = bool(_choice(row)) and ties[_signature(row.cells)] != entry.mask_digest
                decisions[entry.name] = Decision(_choice(row), row.cells.get("note", ""), stale)
                if {*map(_choice, rows)} >= {"accept", "reject"}:
                    faults["rows disagree, so reject holds, for"].append(entry.name)
                if stale:
                    faults["the decision is stale, as the mask has changed, for"].append(entry.name)
        problems = [f"{self.path}: {fault} {some_of(names)}." for fault, names in faults.items()]
        return Review(decisions, problems)

    def _is_about(self, row: Row, entry: Entry) -> bool:
        return [match.name for match in self._matches(row)] == [entry.name]

    def _matches(self, row: Row) -> list[Entry]:
        """The entries that a row may mean: by the table's name for it, or else by a shorter one."""
        name = row.cells["scan"]
        return self._by_name.get(name) or self._by_other_name.get(_loosely(name), [])

    @cached_property
    def _by_name(self) -> dict[str, list[Entry]]:
        """Each under its name as that reads back from a table."""
        found = defaultdict(list)
        for entry in self.entries:
            found[entry.name.strip().encode(errors="replace").decode()].append(entry)
        return found

    @cached_property
    def _by_other_name(self) -> dict[str, list[Entry]]:
        paths, short = defaultdict(list), defaultdict(list)
        for entry in self.entries:
            for name in {*map(_loosely, [*entry.names, str(entry.scan)])}:
                paths[name].append(entry)
            others = [entry.row.get(column) for column in ("mask", "participant_id")]
            for name in {
                *map(_loosely, filter(None, [entry.scan.name, stem(entry.scan), *others]))
            }:
                short[name].append(entry)
        return short | paths


def _choice(row: Row) -> str:
    return CHOICES.get(row.cells["decision"].lower(), "")


def _ruling(rows: list[Row]) -> Row:
    """Of one scan's rows, the last that rejects; else the last that accepts; else the last."""
    return max(reversed(rows), key=lambda row: ("", "accept", "reject").index(_choice(row)))


def _signature(cells: dict[str, str]) -> str:
    """A row counts as the same decision for as long as this is unchanged."""
    return "\n".join([cells.get("scan", ""), cells["decision"].lower(), cells.get("note", "")])


def _loosely(name: str) -> str:
    return name_key(str(PurePosixPath(name.replace("\\", "/"))))
