"""A reviewer's decisions: `review.csv`, which the review page and people both write.

`.hipposeg/review/` remembers each of its rows, and what that was about. See `decision_merge`.
"""

import json
import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from itertools import product
from pathlib import Path
from typing import NamedTuple

from hipposeg.core.errors import HipposegError
from hipposeg.core.measurement import Row
from hipposeg.core.structures import SIDES
from hipposeg.core.wording import some_of
from hipposeg.io.cohort_folder import RECORDS
from hipposeg.io.files import digest_of, exclusive, read_json, write_atomic
from hipposeg.io.tables import Table, as_read_back
from hipposeg.store import migrations
from hipposeg.store.decision import Decision, SideDecision
from hipposeg.store.decision_columns import column_doubts, decisions_text, read_decisions
from hipposeg.store.decision_merge import (
    COLUMNS,
    Cells,
    Digests,
    Merge,
    ScanIndex,
    TiedRow,
    content_of,
    name_in_table,
    signature,
)
from hipposeg.store.entries import Entry
from hipposeg.store.layout import DECISIONS
from hipposeg.store.owned import write_output

FORMAT_VERSION = 3
EARLIER_MASK = "earlier"  # stands for the digest of a mask that was edited before we saw the row
log = logging.getLogger(__name__)


class UnseenDecisionError(HipposegError):
    """A save would have replaced a choice or a note that its reviewer has not seen."""

    def __init__(self, name: str, decision: Decision) -> None:
        super().__init__(
            f"Someone else has decided on {name}, or written a note. Look at it first."
        )
        self.decision = decision  # as it is on the disk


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
        decisions, problems = self._review(merge, self._entries)
        return Review(decisions, [*problems, *column_doubts(table)])

    def tie(self) -> None:
        """Tie new rows to their scans, before masks or names change. The file stays as it is."""
        with self._locked():
            _, memory, merge = self._load()
            self._remember(memory, merge)

    def save(
        self,
        entry: Entry,
        mask_digest: str | None,
        choices: Mapping[str, str],
        note: str | None = None,
        seen: Decision | None = None,
    ) -> Decision:
        """Change some of one scan's choices, its note, or both. Returns what is then on the disk.

        `choices` has accept, reject or "" (which withdraws) for each side that is to change, and a
        `note` of None stays as it is. Every other row and column stays too. `mask_digest` is that
        of the mask that the reviewer saw, and `seen` the decision. If that is given, and the save
        would replace anything else, it raises `UnseenDecisionError`. To repeat a save is harmless.
        """
        note = note and as_read_back(note)
        with self._locked():
            table, memory, merge = self._load()
            now = self._review(merge, [entry]).decisions.get(entry.name, Decision())
            if seen is not None and _replaces_unseen(now, seen, choices, note):
                raise UnseenDecisionError(entry.name, now)
            own = merge.rows_of().get(entry.name, [])
            rows = _changed_rows(own, name_in_table(entry), mask_digest, choices, note)
            for row in rows:
                self._index.tie(row, entry).learn_sides(entry)
                row.is_listed = not row.is_blank
                row.predates_sides = now.predates_sides and not choices
            at = merge.lines.index(own[0]) if own else len(merge.lines)
            others = [line for line in merge.lines[at:] if line not in own]
            merge.lines[at:] = [*(row for row in rows if row.is_listed), *others]
            # A late spreadsheet is known by its lack of a changed row, so that gets the history.
            before = {signature(replaced.cells) for replaced in own}
            rows.sort(key=lambda row: signature(row.cells) in before)
            for replaced in own:
                replaced.reword({})
            for replaced in [r for r, owner in merge.owners.items() if owner.name == entry.name]:
                merge.retire(replaced, *rows)
            merge.rows += rows
            merge.owners |= dict.fromkeys(rows, entry)
            self._write_file(table, memory, merge)
            self._remember(memory, merge)
        self._tell(merge)
        return self._review(merge, [entry]).decisions.get(entry.name, Decision())

    def _locked(self) -> AbstractContextManager[None]:
        return exclusive(self._memory.with_name("lock"), wait=True)

    def _load(self) -> tuple[Table, Row, Merge]:
        memory: Row = {"format_version": FORMAT_VERSION, "written": None, "rows": []}
        if self._memory.exists():
            steps = {1: migrations.decisions_1, 2: migrations.decisions_2}
            memory = read_json(self._memory, FORMAT_VERSION, steps)
        table = Table(self.path, [], [])
        if self.path.exists() and re.search(rb"\w", self.path.read_bytes()):
            table = read_decisions(self.path, memory["rows"])
        rows = [TiedRow(**row | {"replaced": [*row.get("replaced", ())]}) for row in memory["rows"]]
        return table, memory, Merge(table.rows, rows, self._index, self._judge)

    def _write_file(self, table: Table, memory: Row, merge: Merge) -> None:
        if (lines := _lines(merge)) != _cells(table):
            columns = dict.fromkeys([*table.columns, *COLUMNS, *(c for x in lines for c in x)])
            content = decisions_text(list(columns), lines).encode(errors="replace")
            write_output(self.path, content, [memory["written"]], stamp=False)
            memory["written"] = digest_of(content)

    def _remember(self, memory: Row, merge: Merge) -> None:
        """Without indents, which would take a third of a large cohort's every save."""
        write_atomic(self._memory, json.dumps(memory | {"rows": [*map(vars, merge.rows)]}))

    def _judge(self, cells: Cells, entry: Entry) -> TiedRow:
        """Dates are consulted for edited masks alone, since copying a study changes them all."""
        if entry.edited and entry.mask and entry.mask.stat().st_mtime > self.path.stat().st_mtime:
            as_drawn = (s for s in SIDES if entry.side_digest(s) == entry.record.mask_digest)
            digests: Digests = dict.fromkeys(as_drawn, entry.record.mask_digest)
            return TiedRow(cells, EARLIER_MASK, side_digests=digests)
        return TiedRow(cells, entry.mask_digest)

    def _tell(self, merge: Merge) -> None:
        for event, names in merge.events.items():
            log.warning("%s: %s %s.", self.path, event, some_of(names))

    def _review(self, merge: Merge, entries: Sequence[Entry]) -> Review:
        """It is complete only for these `entries`."""
        decisions, rows_of = {}, merge.rows_of()
        faults = defaultdict(list, {fault: [*names] for fault, names in merge.faults.items()})
        for entry in entries:
            if rows := rows_of.get(entry.name):
                decisions[entry.name] = decision = _decision(rows, entry)
                lost = {side for side, own in decision.sides.items() if own.choice == "reject"}
                if any(row.choice == "accept" and lost >= {*row.sides} for row in rows):
                    faults["rows disagree, so reject holds, for"].append(entry.name)
                if stale := [side for side, own in decision.sides.items() if own.stale]:
                    name = entry.name if stale[1:] else f"{entry.name} ({stale[0]})"
                    faults["the decision is stale, as the mask has changed, for"].append(name)
        inherited, undecided = defaultdict[str, Row](dict), set[str]()
        rejects = {entry.name for row, entry in merge.owners.items() if row.choice == "reject"}
        groups = [g for g in self._index.copies() if any(entry.name in rejects for entry in g)]
        for copies, side in product(groups, SIDES):
            rows_on = {e.name: _deciding(rows_of.get(e.name, []), side) for e in copies}
            rejected = [entry for entry in copies if rows_on[entry.name].choice == "reject"]
            # A scan that was rejected while its copy was there may have been so as a duplicate.
            alone = [entry for entry in rejected if rows_on[entry.name].content]
            for copy in (entry for entry in copies if rejected and not rows_on[entry.name].choice):
                if any(_is_same_scan(entry, copy) for entry in alone):
                    inherited[copy.name][side] = SideDecision("reject")
                else:
                    undecided.add(copy.name)
        for name, sides in inherited.items():
            decisions[name] = decisions.get(name, Decision())._replace(**sides)
        faults["a copy of a rejected scan is left out until you accept it:"] = sorted(inherited)
        faults["a copy of a rejected scan has no decision:"] = sorted(undecided - {*inherited})
        problems = [f"{self.path}: {fault} {some_of(n)}." for fault, n in faults.items() if n]
        return Review(decisions, problems)


def _decision(rows: list[TiedRow], entry: Entry) -> Decision:
    """What one scan's rows come to. Notes that differ between the sides are each named."""
    deciding = {side: _deciding(rows, side) for side in SIDES}
    left, right = (SideDecision(row.choice, row.is_stale(s, entry)) for s, row in deciding.items())
    notes = {side: _note(rows, side) for side in SIDES}
    differ = all(notes.values()) and notes["left"] != notes["right"]
    note = _joined(f"{side}: {text}" if differ else text for side, text in notes.items())
    return Decision(left, right, note, all(row.predates_sides for row in deciding.values()))


def _deciding(rows: list[TiedRow], side: str) -> TiedRow:
    """Of a side's rows, the last that rejects; else the last that accepts; else the last."""
    own = [row for row in reversed(rows) if side in row.sides]
    if len(own) < 2:
        return own[0] if own else TiedRow(dict.fromkeys(COLUMNS, ""), None)
    return max(own, key=lambda row: ("", "accept", "reject").index(row.choice))


def _note(rows: list[TiedRow], side: str) -> str:
    return _joined(row.cells.get("note", "") for row in rows if side in row.sides)


def _joined(notes: Iterable[str]) -> str:
    return "; ".join(dict.fromkeys(filter(None, notes)))


def _replaces_unseen(
    now: Decision, seen: Decision, choices: Mapping[str, str], note: str | None
) -> bool:
    changes = [(now.sides[s].choice, seen.sides[s].choice, new) for s, new in choices.items()]
    changes += [] if note is None else [(now.note, as_read_back(seen.note), note)]
    return any(found not in ("", shown, wanted) for found, shown, wanted in changes)


def _changed_rows(
    own: list[TiedRow],
    name: str,
    mask_digest: str | None,
    choices: Mapping[str, str],
    note: str | None,
) -> list[TiedRow]:
    """What replaces a scan's `own` rows: one row, or one a side where the sides differ."""
    cells, judged = {}, {}
    for side in SIDES:
        old = _deciding(own, side)
        cells[side] = old.cells | {"scan": name, "note": _note(own, side) if note is None else note}
        cells[side] |= {"decision": choices.get(side, old.choice), "side": ""}
        judged[side] = old.judged(side) if old.choice and side not in choices else mask_digest
    left, right = cells.values()
    is_alike = all(left[c] == right[c] for c in left.keys() & right.keys() if left[c] and right[c])
    if is_alike and left["decision"] == right["decision"]:
        lines = [right | {column: left[column] or right.get(column, "") for column in left}]
        del lines[0]["side"]  # a file gains that column only once it is needed
    else:
        lines = [cells[side] | {"side": side} for side in SIDES]
        for line, other in (lines, lines[::-1]):
            if not _says_more(line, other):
                # Its blank row is not written, but remembers what was withdrawn: see `retire`.
                lines = [dict.fromkeys(COLUMNS, "") | {"scan": name, "side": line["side"]}, other]
    digests = {side: digest for side, digest in judged.items() if digest != mask_digest}
    return [TiedRow(line, mask_digest, from_page=True, side_digests=digests) for line in lines]


def _says_more(line: Cells, other: Cells) -> bool:
    return any(text not in ("", other.get(c)) for c, text in line.items() if c != "side")


def _is_same_scan(entry: Entry, copy: Entry) -> bool:
    """Whether `copy` has the bytes of `entry`, or is a conversion that has taken its place."""
    return content_of(entry) == content_of(copy) or not os.path.lexists(entry.source.path)


def _lines(merge: Merge) -> list[Cells]:
    return [line.cells if isinstance(line, TiedRow) else line for line in merge.lines]


def _cells(table: Table) -> list[Cells]:
    return [row.cells for row in table.rows]
