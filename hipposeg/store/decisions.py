"""A reviewer's decisions: `review.csv`, which the review page and people both write.

`.hipposeg/review/` remembers each of its rows, and what that was about. See `decision_merge`.
"""

import logging
import os
import re
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import NamedTuple

from hipposeg.core.errors import HipposegError
from hipposeg.core.measurement import Row
from hipposeg.core.wording import some_of
from hipposeg.io.files import digest_of, exclusive, read_json, write_json
from hipposeg.io.tables import Table, as_read_back, read_table, table_text
from hipposeg.store import migrations
from hipposeg.store.decision_merge import (
    COLUMNS,
    Merge,
    ScanIndex,
    TiedRow,
    content_of,
    name_in_table,
)
from hipposeg.store.entries import Entry
from hipposeg.store.layout import DECISIONS, RECORDS
from hipposeg.store.owned import write_output

FORMAT_VERSION = 2
EARLIER_MASK = "earlier"  # stands for the digest of a mask that was edited before we saw the row
log = logging.getLogger(__name__)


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


class ReviewFile:
    """A cohort's `review.csv`. Any number of threads and processes may read and save at once."""

    def __init__(self, output: Path, entries: Sequence[Entry]) -> None:
        self.path, self._entries, self._index = output / DECISIONS, entries, ScanIndex(entries)
        self._memory = output / RECORDS / "review" / "masks.json"

    def read(self) -> Review:
        """Read the file, tie its new rows to their scans, and mend it if it has lost anything.

        It raises if the file is no table of decisions, since to ignore it would undo rejections.
        """
        table, memory, merge = self._load()
        if _lines(merge) != _cells(table) or [*map(vars, merge.rows)] != memory["rows"]:
            # A folder that may only be read is still read, and is merged afresh each time.
            with suppress(HipposegError, OSError), self._locked():
                table, memory, merge = self._load()
                with suppress(HipposegError):  # a spreadsheet can keep others from its file
                    self._write_file(table, memory, merge)
                self._remember(memory, merge)
        self._tell(merge)
        return self._review(merge)

    def tie(self) -> None:
        """Tie new rows to their scans, before masks or names change. The file stays as it is."""
        with self._locked():
            _, memory, merge = self._load()
            self._remember(memory, merge)

    def save(
        self, entry: Entry, mask_digest: str | None, choice: str | None, note: str | None
    ) -> None:
        """Change one scan's choice ("" withdraws it) or note; None leaves either as it is.

        `mask_digest` is that of the mask that the reviewer saw. Every other row and column stays.
        """
        with self._locked():
            table, memory, merge = self._load()
            own = merge.rows_of().get(entry.name, [])
            old = _deciding(own) if own else TiedRow(dict.fromkeys(COLUMNS, ""), mask_digest)
            cells = old.cells | {"scan": name_in_table(entry)}
            cells |= {} if choice is None else {"decision": choice}
            cells |= {} if note is None else {"note": as_read_back(note)}
            judged = old.mask_digest if choice is None else mask_digest
            row = self._index.tie(TiedRow(cells, judged, from_page=True), entry)
            row.is_listed = not row.is_blank
            at = merge.lines.index(own[0]) if own else len(merge.lines)
            merge.lines[at:] = [row] * row.is_listed + [x for x in merge.lines[at:] if x not in own]
            for replaced in own:
                replaced.reword({})
            for replaced in [r for r, owner in merge.owners.items() if owner.name == entry.name]:
                merge.retire(replaced, row)
            merge.rows.append(row)
            self._write_file(table, memory, merge)
            self._remember(memory, merge)
        self._tell(merge)

    def _locked(self) -> AbstractContextManager[None]:
        return exclusive(self._memory.with_name("lock"), wait=True)

    def _load(self) -> tuple[Table, Row, Merge]:
        memory: Row = {"format_version": FORMAT_VERSION, "written": None, "rows": []}
        if self._memory.exists():
            memory = read_json(self._memory, FORMAT_VERSION, {1: migrations.decisions_1})
        table = Table(self.path, [], [])
        if self.path.exists() and re.search(rb"\w", self.path.read_bytes()):
            table = read_table(self.path, {"scan": [], "decision": []}, {"note": ["notes"]})
        rows = [TiedRow(**row | {"replaced": [*row.get("replaced", ())]}) for row in memory["rows"]]
        return table, memory, Merge(table.rows, rows, self._index, self._judged_mask)

    def _write_file(self, table: Table, memory: Row, merge: Merge) -> None:
        if (lines := _lines(merge)) != _cells(table):
            columns = dict.fromkeys([*table.columns, *COLUMNS, *(c for x in lines for c in x)])
            content = table_text(list(columns), lines).encode(errors="replace")
            write_output(self.path, content, [memory["written"]], stamp=False)
            memory["written"] = digest_of(content)

    def _remember(self, memory: Row, merge: Merge) -> None:
        write_json(self._memory, memory | {"rows": [*map(vars, merge.rows)]})

    def _judged_mask(self, entry: Entry) -> str | None:
        """Dates are consulted for edited masks alone, since copying a study changes them all."""
        if entry.edited and entry.mask and entry.mask.stat().st_mtime > self.path.stat().st_mtime:
            return EARLIER_MASK
        return entry.mask_digest

    def _tell(self, merge: Merge) -> None:
        for event, names in merge.events.items():
            log.warning("%s: %s %s.", self.path, event, some_of(names))

    def _review(self, merge: Merge) -> Review:
        decisions, rows_of, faults = {}, merge.rows_of(), merge.faults
        for entry in self._entries:
            if rows := rows_of.get(entry.name):
                row = _deciding(rows)
                stale = bool(row.choice) and row.mask_digest != entry.mask_digest
                decisions[entry.name] = Decision(*row.saying, stale)
                if {row.choice for row in rows} >= {"accept", "reject"}:
                    faults["rows disagree, so reject holds, for"].append(entry.name)
                if stale:
                    faults["the decision is stale, as the mask has changed, for"].append(entry.name)
        inherited, undecided = set[str](), set[str]()
        for copies in self._index.copies():
            chosen = {e.name: decisions.get(e.name, Decision()).choice for e in copies}
            rejected = [entry for entry in copies if chosen[entry.name] == "reject"]
            # A scan that was rejected while its copy was there may have been so as a duplicate.
            alone = [entry for entry in rejected if _deciding(rows_of[entry.name]).content]
            for copy in (entry for entry in copies if rejected and not chosen[entry.name]):
                if any(_is_same_scan(entry, copy) for entry in alone):
                    inherited.add(copy.name)
                else:
                    undecided.add(copy.name)
        for name in inherited:
            decisions[name] = decisions.get(name, Decision())._replace(choice="reject")
        faults["a copy of a rejected scan is left out until you accept it:"] = sorted(inherited)
        faults["a copy of a rejected scan has no decision:"] = sorted(undecided - inherited)
        problems = [f"{self.path}: {fault} {some_of(n)}." for fault, n in faults.items() if n]
        return Review(decisions, problems)


def _deciding(rows: list[TiedRow]) -> TiedRow:
    """Of one scan's rows, the last that rejects; else the last that accepts; else the last."""
    return max(reversed(rows), key=lambda row: ("", "accept", "reject").index(row.choice))


def _is_same_scan(entry: Entry, copy: Entry) -> bool:
    """Whether `copy` has the bytes of `entry`, or is a conversion that has taken its place."""
    return content_of(entry) == content_of(copy) or not os.path.lexists(entry.source.path)


def _lines(merge: Merge) -> list[dict[str, str]]:
    return [line.cells if isinstance(line, TiedRow) else line for line in merge.lines]


def _cells(table: Table) -> list[dict[str, str]]:
    return [row.cells for row in table.rows]
