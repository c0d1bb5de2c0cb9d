"""What the review page shows and changes of one cohort, apart from HTTP."""

import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from hipposeg.core.errors import HipposegError
from hipposeg.core.measurement import Row
from hipposeg.review.facts import facts_of
from hipposeg.review.rebuilder import Rebuilder
from hipposeg.store.decision import Decision
from hipposeg.store.decisions import ReviewFile
from hipposeg.store.entries import Entry, entries_of, refresh
from hipposeg.store.records import open_records

VERDICTS = ("failed", "warn", "ok")
LEAST_WATCH_SECONDS, WATCH_SECONDS_PER_SCAN = 1.0, 0.0006
ADDED = "Scans have been added to the cohort. Start hipposeg review again to see them."
Version = tuple[int, ...] | None  # changes whenever a file is written; None if there is no file


class ReviewedScans:
    """One run of `hipposeg review`. Scans are numbered worst first, and keep their numbers.

    Each change of a scan's facts raises the `revision`, so a page can ask for just what is new.
    Any thread may call any method.
    """

    def __init__(self, output: Path) -> None:
        self.output, self._records = output, open_records(output)
        self._lock = threading.RLock()  # of all that changes the entries or the facts
        # Taken before the masks are read, so that no change falls between the two.
        self._versions = {mask: _version(f"{output}/{mask}") for mask in self._records.by_mask}
        self._folder_version = _version(self._records.folder)
        self.entries = sorted(
            entries_of(self._records),
            key=lambda entry: (VERDICTS.index(entry.row["status"]), entry.row["quality"]),
        )
        if not self.entries:
            raise HipposegError("holds no scans yet. Run predict or bids first.", output)
        self.table = Rebuilder(output, len(self.entries))
        self._file = ReviewFile(output, self.entries)
        self._file_version = _version(self._file.path)
        self.decisions, self.problems = self._file.read()
        self._untold: list[int] = []  # the scans whose entries are newer than their facts
        self._has_grown = False
        self._fault: str | None = None  # why the folder cannot be followed at present
        self._last_saves: dict[str, int] = {}  # each tab's count of its saves
        self.revision = 0
        self.facts = [self._facts(number) for number in range(len(self.entries))]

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
            try:
                self._file.save(self.refresh(number), mask_digest, choices, note, seen)
            finally:
                self._read_decisions([])

    def look_again(self) -> None:
        """Take in what editors, spreadsheets and other commands have done to the folder."""
        try:
            self._refresh([*self._with_new_files()])
            if _version(self._file.path) != self._file_version:
                self._read_decisions([])
            self._fault = None
        except (HipposegError, OSError) as error:
            self._fault = str(error)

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
            watcher.start()
            try:
                yield
            finally:
                closing.set()
                watcher.join()
        self.look_again()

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

    def _refresh(self, numbers: Iterable[int]) -> None:
        """The lock is let go between scans, so that many edits at once hold up no decision."""
        for number in numbers:
            with self._lock:
                before = self.entries[number]
                self.entries[number] = entry = refresh(self.output, before)
                if (entry.mask_digest, entry.row) != (before.mask_digest, before.row):
                    self._untold.append(number)
        with self._lock:
            if changed := self._untold:
                self._file, self._untold = ReviewFile(self.output, self.entries), []
                self._read_decisions(changed)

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
            changed += (
                number
                for number, entry in enumerate(self.entries)
                if self.decisions.get(entry.name) != before.get(entry.name)
            )
            if changed:
                self.table.mark_outdated()
                for number in changed:
                    self.facts[number] = self._facts(number) | {"revision": self.revision + 1}
                self.revision += 1

    def _facts(self, number: int) -> Row:
        entry = self.entries[number]
        decision = self.decisions.get(entry.name, Decision())
        return facts_of(entry, decision) | {"id": number, "revision": 0}


def _version(path: str | Path) -> Version:
    try:
        found = os.stat(path)  # noqa: PTH116 - a Path for each of thousands of masks is slow
    except OSError:
        return None
    return found.st_ino, found.st_mtime_ns, found.st_size
