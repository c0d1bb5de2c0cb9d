"""What the review page shows and changes of one cohort, apart from HTTP."""

import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Self

from hipposeg.core.errors import HipposegError
from hipposeg.core.faults import unforeseen
from hipposeg.core.measurement import Row
from hipposeg.review.facts import facts_of
from hipposeg.review.order import first_to_decide, rank_of
from hipposeg.review.rebuilder import Rebuilder
from hipposeg.store.decision import Decision
from hipposeg.store.decisions import ReviewFile, UnseenDecisionError
from hipposeg.store.entries import Entry, entries_of, refresh
from hipposeg.store.records import Records, require_cohort
from hipposeg.store.strays import find_strays

LARGE = 200  # scans. Such a cohort's page opens while it is read, and its table is rebuilt later
FIRST_PICTURE_SECONDS = 0.7  # the longest that reading a large cohort waits for it
LEAST_WATCH_SECONDS, WATCH_SECONDS_PER_SCAN = 1.0, 0.0006
ADDED = "Scans have been added to the cohort. Start hipposeg review again to see them."
Version = tuple[int, ...] | None  # changes whenever a file is written; None if there is no file


class ReviewedScans:
    """One run of `hipposeg review`. Each scan keeps its number, and its `rank` from the worst.

    Each change of a scan's facts raises the `revision`, so a page can ask for just what is new.
    Once it `is_read`, any thread may call any method.
    """

    def __init__(self, output: Path) -> None:
        self.output, self._records = output, Records(output)
        self.is_open, self.has_shown, self.is_read = (threading.Event() for _ in range(3))
        self.entries: list[Entry] = []
        self.decisions: dict[str, Decision] = {}
        self.problems: list[str] = []  # about the rows of review.csv
        self._ranks: dict[str, int] = {}  # by mask
        self._accounts: dict[str, Row] = {}  # likewise, as the facts have them
        require_cohort(output)
        names = os.listdir(self._records.folder)  # noqa: PTH208
        self.is_large = sum(name.endswith(".json") for name in names) > LARGE
        self.table = Rebuilder(output, self.is_large)
        # One lock is for the entries and one for the decisions, so that a save delays no picture.
        self._measuring, self._lock = threading.Lock(), threading.RLock()
        self._untold: list[int] = []  # the scans whose entries are newer than their facts
        self._mask_folders: dict[str, Version] = {}
        self._has_grown = False
        self._fault: str | None = None  # why the folder cannot be followed at present
        self._last_saves: dict[str, int] = {}  # each tab's count of its saves
        self.revision = 0

    def read(self) -> Self:
        """A large cohort `is_open` sooner, with the first few scans, which can be looked at."""
        self._folder_version = _version(self._records.folder)
        masks = self._records.refresh().by_mask
        if self.is_large:
            self.entries = first_to_decide(self._records)
            self.facts = [self._facts(n) | {"revision": -1} for n in range(len(self.entries))]
            self.is_open.set()
            self.has_shown.wait(FIRST_PICTURE_SECONDS)  # a laptop has too few cores for both
        # Taken before the masks are read, so that no change falls between the two.
        self._versions = {mask: _version(f"{self.output}/{mask}") for mask in masks}
        everyone = {e.record.mask: e for e in sorted(entries_of(self._records), key=rank_of)}
        if not everyone:
            raise HipposegError("holds no scans yet. Run predict or bids first.", self.output)
        self._ranks = {mask: rank for rank, mask in enumerate(everyone)}
        self.entries = [*({e.record.mask: e for e in self.entries} | everyone).values()]
        self._file = ReviewFile(self.output, [*self.entries])
        self._file_version = _version(self._file.path)
        self.decisions, self.problems = self._file.read()
        self.facts = [self._facts(number) for number in range(len(self.entries))]
        self.is_read.set()
        self.is_open.set()
        return self

    def news(self, since: int) -> Row:
        """The scans that have changed after a revision, and the state of the cohort's files."""
        revision = self.revision
        return {
            "revision": revision,
            "scans": [facts for facts in self.facts if facts["revision"] > since],
            "problems": [*self.problems, *[ADDED] * self._has_grown],
            "faults": list(filter(None, [self._fault or self.table.problem])),
            "is_table_current": self.table.is_current,
        }

    def refresh(self, number: int) -> Entry:
        """Look at a scan's mask again, since it may have been corrected in an editor."""
        if self.is_read.is_set():
            self._refresh([number])
        return self.entries[number]

    def save(
        self,
        number: int,
        mask_digest: str | None,
        choices: Mapping[str, str],
        note: str | None,
        seen: Decision,
        turn: tuple[str, int],
    ) -> None:
        """As `ReviewFile.save`. `turn` is a tab's name and its count of saves.

        A request that a tab gave up on can still arrive, and must not undo the tab's later ones.
        """
        tab, count = turn
        with self._lock:
            if count < self._last_saves.get(tab, 0):
                return
            self._last_saves[tab] = count
            entry = self.refresh(number)
            try:
                saved = self._file.save(entry, mask_digest, choices, note, seen)
            except UnseenDecisionError:
                self._read_decisions([])
                raise
            # What follows from it for copies of the scan is read on the next round.
            self.decisions = self.decisions | {entry.name: saved}
            self._tell([number])

    def look_again(self) -> None:
        """Take in what editors, spreadsheets and other commands have done to the folder."""
        self._take_accounts()
        try:
            self._refresh([*self._with_new_files(), *self._with_new_strays()])
            if _version(self._file.path) != self._file_version:
                self._read_decisions([])
            self._fault = None
        except (HipposegError, OSError) as error:
            self._fault = str(error)
        except Exception as error:  # the watcher goes on, and the page says that it is behind
            self._fault = f"hipposeg broke while following the folder, {unforeseen(error)}."

    @contextmanager
    def following(self) -> Iterator[None]:
        """Keep the facts in step with the folder, and the table in step with both."""
        pause = max(LEAST_WATCH_SECONDS, WATCH_SECONDS_PER_SCAN * len(self.entries))
        closing = threading.Event()

        def watch() -> None:
            while not closing.wait(pause):
                self.look_again()

        watcher = threading.Thread(target=watch, daemon=True)
        with self.table:
            self._take_accounts()
            watcher.start()
            try:
                yield
            finally:
                closing.set()
                watcher.join()
                with self._lock:  # a save that is under way gets into the last rebuild
                    self.table.mark_outdated()
        self.look_again()

    def _take_accounts(self) -> None:
        """They come from the table, so a large cohort's page opens without them."""
        with self._lock:
            before, self._accounts = self._accounts, self.table.accounts
            if self._accounts is not before:
                new = {m for m, account in self._accounts.items() if account != before.get(m, {})}
                self._renew([n for n, e in enumerate(self.entries) if e.record.mask in new])

    def _with_new_files(self) -> Iterator[int]:
        """The scans whose mask or record has been written since this was last asked."""
        known = self._records.by_mask
        if (version := _version(self._records.folder)) != self._folder_version:
            self._folder_version = version
            self._has_grown = bool(self._records.refresh().by_mask.keys() - self._versions.keys())
        for number, entry in enumerate(self.entries):
            mask = entry.record.mask
            version = _version(f"{self.output}/{mask}")
            is_rewritten = self._records.by_mask.get(mask) is not known.get(mask)
            if version != self._versions[mask] or is_rewritten:
                self._versions[mask] = version
                yield number

    def _with_new_strays(self) -> Iterator[int]:
        """The scans beside whose mask an editor has saved an image, or removed one."""
        folders = {mask.rpartition("/")[0] for mask in self._versions}
        versions = {folder: _version(f"{self.output}/{folder}") for folder in folders}
        if versions == self._mask_folders:
            return
        self._mask_folders, strays = versions, find_strays(self._records)
        for number, entry in enumerate(self.entries):
            if (now := strays.get(entry.record.mask, [])) != [*entry.strays]:
                with self._measuring:
                    self.entries[number] = replace(self.entries[number], strays=now)
                yield number

    def _refresh(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            with self._measuring:
                before = self.entries[number]
                self.entries[number] = entry = refresh(self.output, before)
                if (entry.mask_digest, entry.row) != (before.mask_digest, before.row):
                    self._untold.append(number)
        if self._untold:
            with self._lock:
                if changed := [*self._untold]:
                    self._file = ReviewFile(self.output, [*self.entries])
                    self._read_decisions(changed)
                    del self._untold[: len(changed)]

    def _read_decisions(self, changed: list[int]) -> None:
        """Then renew the facts of the scans that had `changed`, and of those decided anew."""
        with self._lock:
            before, version = self.decisions, _version(self._file.path)
            try:
                self.decisions, self.problems = self._file.read()
                self._file_version = version
            except HipposegError as error:
                self._fault, self._file_version = str(error), ()
                if not changed:
                    raise
            decided = [
                number
                for number, entry in enumerate(self.entries)
                if self.decisions.get(entry.name) != before.get(entry.name)
            ]
            if changed or decided:
                self._tell(changed + decided)

    def _tell(self, changed: list[int]) -> None:
        self.table.mark_outdated()
        self._renew(changed)

    def _renew(self, changed: list[int]) -> None:
        for number in changed:
            self.facts[number] = self._facts(number) | {"revision": self.revision + 1}
        self.revision += 1

    def _facts(self, number: int) -> Row:
        entry = self.entries[number]
        decision = self.decisions.get(entry.name, Decision())
        rank = self._ranks.get(entry.record.mask, number)
        account = self._accounts.get(entry.record.mask, {})
        own = {"id": number, "rank": rank, "account": account, "revision": 0}
        return facts_of(entry, decision) | own


def _version(path: str | Path) -> Version:
    try:
        found = os.stat(path)  # noqa: PTH116 - a Path for each of thousands of masks is slow
    except OSError:
        return None
    return found.st_ino, found.st_mtime_ns, found.st_size
