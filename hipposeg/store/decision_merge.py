"""Merge `review.csv`, as it is now, with what hipposeg remembers of it. Nothing here writes.

The file names scans, and names change. So each row is tied, when it is first read, to the scan's
content and to the mask that it was about. A row that is missing is put back, and one that hipposeg
has since replaced does not count, because a spreadsheet that is saved late gives both.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath

from hipposeg.core.structures import SIDES
from hipposeg.io.cases import name_key
from hipposeg.io.recognise import stem
from hipposeg.io.tables import Row, as_read_back
from hipposeg.store.entries import Entry

COLUMNS = ("scan", "decision", "note")
CHOICES = {"accept": "accept", "accepted": "accept", "reject": "reject", "rejected": "reject"}
# The words of a `side` cell, as in "Left only", "lh", "L+R" or "both sides".
SIDE_WORDS = {
    **dict.fromkeys(["left", "l", "lh", "lt"], ("left",)),
    **dict.fromkeys(["right", "r", "rh", "rt"], ("right",)),
    **dict.fromkeys(["both", "b", "bilateral", "bilat", "all", "lr", "rl"], SIDES),
    **dict.fromkeys(["and", "only", "side", "sides", "hemisphere", "hippocampus"], ()),
}
Cells = dict[str, str]
Digests = dict[str, str | None]  # by side
Judge = Callable[[Cells, Entry], "TiedRow"]  # gives a new line the mask that it is about


@dataclass(eq=False)
class TiedRow:
    """A row of the file, and what it is about."""

    cells: Cells
    mask_digest: str | None  # of the mask that was judged
    mask: str | None = None  # the name of the scan's mask, which identifies its record
    content: str | None = None  # the scan's, unless another scan of the cohort had the same
    successor: str | None = None  # the content that has taken that one's place
    replaced: list[str] = field(default_factory=list)  # the signatures of rows that it replaced
    from_page: bool = False
    is_listed: bool = True  # whether the file had it when it was last read or written
    side_digests: Digests = field(default_factory=dict)  # where they say more than `mask_digest`
    predates_sides: bool = False  # see `Decision`

    @property
    def choice(self) -> str:
        return choice_of(self.cells)

    @property
    def sides(self) -> tuple[str, ...]:
        return sides_of(self.cells) or SIDES

    def judged(self, side: str) -> str | None:
        """The digest of that side as it was judged or, where that is not known, of its mask."""
        return self.side_digests.get(side, self.mask_digest)

    def is_stale(self, side: str, entry: Entry) -> bool:
        now = entry.mask_digest, entry.side_digest(side)
        return bool(self.choice) and self.judged(side) not in now

    def learn_sides(self, entry: Entry) -> None:
        """While its mask is as it was judged, note each side, so that they can go stale apart."""
        if entry.edited:
            current = (side for side in self.sides if self.judged(side) == entry.mask_digest)
            self.side_digests = self.side_digests | {s: entry.side_digest(s) for s in current}

    @property
    def saying(self) -> tuple[str, str]:
        """Its choice and its note."""
        return self.choice, self.cells.get("note", "")

    @property
    def is_blank(self) -> bool:
        return not any(
            text for column, text in self.cells.items() if column not in ("scan", "side")
        )

    def reword(self, cells: Cells) -> None:
        """Change the row, and remember what a spreadsheet that is still open may say instead."""
        self.replaced = list(dict.fromkeys([*self.replaced, signature(self.cells)]))
        self.cells = self.cells | cells


class ScanIndex:
    """A cohort's entries, by each thing that a row may know them by."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self._entries = entries
        self._by_mask = {entry.record.mask: entry for entry in entries}
        self._by_name, self.by_content = defaultdict(list), defaultdict(list)
        for entry in entries:
            self._by_name[name_in_table(entry)].append(entry)
            self.by_content[content_of(entry)].append(entry)
        self.by_content.pop(None, None)

    def named(self, name: str) -> list[Entry]:
        """The entries that a `scan` cell may mean: by the table's name, else by a shorter one."""
        return self._by_name.get(name) or self._by_other_name.get(_loosely(name), [])

    def tie(self, row: TiedRow, entry: Entry) -> TiedRow:
        is_unique = len(self.by_content.get(content_of(entry), ())) == 1
        row.mask, row.content = entry.record.mask, content_of(entry) if is_unique else None
        row.successor = None
        return row

    def owners(self, rows: Sequence[TiedRow]) -> dict[TiedRow, Entry]:
        """The scan that each row is about now, if that is in the cohort.

        Where its content is nowhere, it stays with what took that content's place, which may be the
        same scan converted again; but not if that has a row of its own.
        """
        owners, in_place = {}, {}
        for row in rows:
            own, alike = self._by_mask.get(row.mask or ""), self.by_content.get(row.content, [])
            if not (row.mask or row.content) and len(named := self.named(row.cells["scan"])) == 1:
                own = named[0]
            if alike:
                owners[row] = next((entry for entry in alike if entry is own), alike[0])
            elif own and (not row.content or row.mask_digest == (own.mask_digest or "none")):
                owners[row] = own
            elif heirs := self.by_content.get(row.successor) or [*filter(None, [own])]:
                in_place[row] = next((entry for entry in heirs if entry is own), heirs[0])
        for row, entry in owners.items():
            if row.mask != entry.record.mask or row.content not in (None, content_of(entry)):
                self.tie(row, entry)
        taken = {entry.name for row, entry in owners.items() if not row.is_blank}
        for row, entry in in_place.items():
            if entry.name not in taken:
                owners[row], row.mask, row.successor = entry, entry.record.mask, content_of(entry)
        return owners

    def copies(self) -> list[list[Entry]]:
        """The groups of scans that are alike in their bytes, or that got the very same mask."""
        by_mask = defaultdict(list)
        for entry in (entry for entry in self._entries if entry.record.sides):
            by_mask[frozenset(entry.record.sides.items())].append(entry)
        return [group for group in (*self.by_content.values(), *by_mask.values()) if group[1:]]

    @cached_property
    def _by_other_name(self) -> dict[str, list[Entry]]:
        paths, short = defaultdict(list), defaultdict(list)
        for entry in self._entries:
            scan = entry.source.path
            for name in {*map(_loosely, [entry.name, *entry.record.former_names, str(scan)])}:
                paths[name].append(entry)
            others = [scan.name, stem(scan), entry.row["mask"], entry.row["participant_id"]]
            for name in {*map(_loosely, filter(None, others))}:
                short[name].append(entry)
        return short | paths


class Merge:
    """`lines` are what the file should hold, and `rows` what should be remembered.

    `faults` are about rows that are of no use as they stand, and `events` about what the merge
    changed. Each maps the start of a sentence to the names that end it.
    """

    def __init__(
        self,
        file_rows: Sequence[Row],
        rows: list[TiedRow],
        index: ScanIndex,
        judge: Judge,
    ) -> None:
        self.rows, self.index, self.owners = rows, index, index.owners(rows)
        self.faults: dict[str, list[str]] = defaultdict(list)
        self.events: dict[str, list[str]] = defaultdict(list)
        known = self._recognise(file_rows)
        found = set(known.values())
        self._missing = {row: None for row in rows if row not in found}
        self._missing_sayings = {row.saying for row in self._missing if row.content}
        self._missing_of = defaultdict(list)
        for row in filter(self.owners.__contains__, self._missing):
            self._missing_of[self.owners[row].name].append(row)
        self.lines: list[TiedRow | Cells] = [
            known.get(line.line) or self._take_in(line, judge) for line in file_rows
        ]
        self._put_back()
        self._make_names_true()
        for row, entry in self.owners.items():
            row.learn_sides(entry)

    def rows_of(self) -> dict[str, list[TiedRow]]:
        """The rows that count, in the file's order, by their scan's name."""
        found = defaultdict(list)
        for line in self.lines:
            if isinstance(line, TiedRow) and line in self.owners:
                found[self.owners[line].name].append(line)
        return found

    def _recognise(self, file_rows: Sequence[Row]) -> dict[int, TiedRow]:
        """The remembered row for each line of the file that has one, by the line's number."""
        current = {signature(row.cells): row for row in self.rows if row.is_listed}
        # A file that has every changed row as it is now was not saved late.
        present = {signature(line.cells) for line in file_rows}
        may_be_late = any(row.replaced and text not in present for text, row in current.items())
        replaced = {
            text: row
            for row in self.rows
            if may_be_late or not row.is_listed
            for text in row.replaced
        }
        known = {}
        for line in file_rows:
            if row := current.get(text := signature(line.cells)):
                row.cells = line.cells
            elif row := replaced.get(text):
                ours = [*COLUMNS, *({"side"} & {*line.cells, *row.cells})]
                row.cells = line.cells | {column: row.cells.get(column, "") for column in ours}
                self.events[OUT_OF_DATE].append(f"line {line.line} ({line.cells['scan']})")
            if row:
                known[line.line] = row
        return known

    def _take_in(self, line: Row, judge: Judge) -> TiedRow | Cells:
        """A line that someone has written or changed. It replaces its scan's missing rows."""
        name = line.cells["scan"]
        named, where = self.index.named(name), f"line {line.line} ({name})"
        if len(named) != 1:
            self.faults["several scans match" if named else "no scan matches"].append(where)
            return line.cells
        if line.cells["decision"] and not choice_of(line.cells):
            self.faults["the decision is neither accept nor reject on"].append(where)
            return line.cells
        if not sides_of(line.cells):
            self.faults["the side is not left, right or both on"].append(where)
            return line.cells
        if moved := self._moved_by_hand(line, entry := named[0]):
            del self._missing[moved]
            moved.cells = line.cells
            return moved
        row = self.index.tie(judge(line.cells, entry), entry)
        for old in filter(self._missing.__contains__, self._missing_of[entry.name]):
            # If the name is another scan's by now, the line may mean that one, so it lifts nothing.
            if not (old.choice == "reject" != row.choice and self._has_moved_on(old, entry)):
                self._give_way(old, row, where)
        self.rows.append(row)
        self.owners[row] = entry
        return row

    def _give_way(self, old: TiedRow, new: TiedRow, where: str) -> None:
        """A missing row yields the sides that a new line speaks of, and keeps any other.

        But a line that makes the same choice for other sides is that row with its side corrected,
        unless the page decided one side and a spreadsheet the other.
        """
        rest = [side for side in old.sides if side not in new.sides]
        overlaps, agrees = len(rest) < len(old.sides), old.choice == new.choice
        if not overlaps and (old.from_page or old.saying != new.saying):
            return
        if old.from_page and old.choice and (rest or not agrees):
            self.events[f"the page's {old.choice} is overruled by"].append(where)
        if rest and old.choice and not agrees:
            old.reword({"side": rest[0]})
        else:
            del self._missing[old]
            self.retire(old, new)

    def _moved_by_hand(self, line: Row, entry: Entry) -> TiedRow | None:
        """The missing row that `line` repeats under the name that its scan's file now has."""
        said = choice_of(line.cells), line.cells.get("note", "")
        if said not in self._missing_sayings or (found := _content_now(entry)) == content_of(entry):
            return None
        alike = (row for row in self._missing if row.content and row.content == found)
        sides = sides_of(line.cells)
        return next((row for row in alike if (row.saying, row.sides) == (said, sides)), None)

    def _has_moved_on(self, row: TiedRow, entry: Entry) -> bool:
        """Whether the file at this row's scan's name is another of the cohort's scans by now."""
        found = _content_now(entry)
        return bool(row.content) and found != row.content and found in self.index.by_content

    def retire(self, old: TiedRow, *rows: TiedRow) -> None:
        """These rows take the place of `old`, which is kept only if its own scan may come back."""
        rows[0].replaced += old.replaced
        if old.content in (None, content_of(self.owners.pop(old))):
            self.rows.remove(old)
            for new in rows:
                if old.choice == new.choice:  # it is the same decision, though a copy may have come
                    new.content = new.content or old.content
        else:
            old.mask, old.successor, old.replaced, old.is_listed = None, None, [], False

    def _put_back(self) -> None:
        for row in self._missing:
            if row in self.owners and any(row.saying):
                self.lines.append(row)
                self.events[PUT_BACK].append(self.owners[row].name)
            else:
                row.is_listed = False

    def _make_names_true(self) -> None:
        """Each row must name its own scan, and no other."""
        lines, seen = [], set()
        for line in self.lines:
            if isinstance(line, TiedRow):
                if line in seen:
                    continue
                seen.add(line)
                entry, name = self.owners.get(line), line.cells["scan"]
                named = self.index.named(name)
                line.is_listed = not (line.is_blank and line.from_page) and bool(entry or not named)
                if not line.is_listed:
                    line.reword({})
                    continue
                if not entry:
                    self.faults["no scan matches"].append(name)
                elif [one.name for one in named] != [entry.name] and _is_settled(entry):
                    line.reword({"scan": name_in_table(entry)})
                    self.events["a row follows its scan:"].append(f"{name} is now {entry.name}")
            lines.append(line)
        self.lines = lines


PUT_BACK = "to withdraw a decision, empty its cell. These had lost their rows, and have them back:"
OUT_OF_DATE = (
    "a spreadsheet may have been saved late. To make such a row count, give it a new note. "
    "A later change holds over"
)


def choice_of(cells: Cells) -> str:
    return CHOICES.get(cells["decision"].lower(), "")


def sides_of(cells: Cells) -> tuple[str, ...] | None:
    """The sides that a row is about: both, unless it names one. None if that is not understood."""
    if not cells.get("side"):
        return SIDES
    words = re.findall(r"[^\s+&/,.()_-]+", cells["side"].casefold())
    if not all(word in SIDE_WORDS for word in words):
        return None
    named = {side for word in words for side in SIDE_WORDS[word]}
    return tuple(side for side in SIDES if side in named) or (None if words else SIDES)


def signature(cells: Cells) -> str:
    """A row counts as the same decision for as long as this is unchanged."""
    said = [cells.get("scan", ""), cells["decision"].lower(), cells.get("note", "")]
    sides = sides_of(cells)
    return "\n".join(said) + ("" if sides == SIDES else f"\0{sides[0] if sides else '?'}")


def name_in_table(entry: Entry) -> str:
    """An entry's name as it reads back from a table."""
    return as_read_back(entry.name)


def content_of(entry: Entry) -> str | None:
    """What identifies the scan under an entry's mask. A DICOM folder's series share their files."""
    record = entry.record
    return (
        None if record.scan_changed else record.content and record.content + (record.series or "")
    )


def _content_now(entry: Entry) -> str | None:
    found = entry.source.digest()
    return found and found + (entry.record.series or "")


def _is_settled(entry: Entry) -> bool:
    """False between a scan's replacement and its segmenting, when its name is no longer true."""
    return entry.record.scan_changed or _content_now(entry) in (None, content_of(entry))


def _loosely(name: str) -> str:
    return name_key(str(PurePosixPath(name.replace("\\", "/"))))
