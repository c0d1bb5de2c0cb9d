"""Keep a cohort's table and report in step with the decisions, without making the page wait."""

import threading
import time
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from hipposeg.core.errors import HipposegError
from hipposeg.core.faults import unforeseen
from hipposeg.core.measurement import Row
from hipposeg.review.facts import account_in

if TYPE_CHECKING:
    from hipposeg.cohort.run import Runner
    from hipposeg.cohort.table import CohortTable

LEAST_PAUSE_SECONDS, PUT_OFF_SECONDS = 1.0, 5.0
PAUSE_PER_REBUILD = 3  # so that rebuilding takes at most a quarter of the time


class Rebuilder:
    """A `with` block that rebuilds as it starts, soon after each `mark_outdated`, and as it ends.

    For a large cohort the first rebuild is put off, so that the page opens first.
    """

    def __init__(self, output: Path, is_large: bool) -> None:
        self._output, self._is_large = output, is_large
        self._changes, self._changes_in_table = 1, 0
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep, daemon=True)
        self.problem: str | None = None  # why the last rebuild failed
        self.notes: list[str] = []  # what the last one had to tell the user
        self.accounts: dict[str, Row] = {}  # by mask, from the last table

    def __enter__(self) -> "Rebuilder":
        if not self._is_large:
            self._rebuild()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._thread.join()
        self._rebuild()

    @property
    def is_current(self) -> bool:
        return self._changes_in_table == self._changes

    def mark_outdated(self) -> None:
        self._changes += 1

    @cached_property
    def _runner(self) -> "Runner":
        from hipposeg.cohort.run import Runner  # a large cohort's page opens without it

        return Runner(self._output)

    def _rebuild(self) -> None:
        """A table that cannot be written, such as one open in Excel, does not stop the review."""
        changes = self._changes
        try:
            self._take_in(self._runner.rebuild())
            self.problem, self._changes_in_table = None, changes
        except (HipposegError, OSError) as error:
            self.problem = f"The table is not up to date: {error}"
            if not self.accounts:
                with suppress(HipposegError, OSError):
                    self._take_in(self._runner.table())
        except Exception as error:  # the decisions are safe, so the review can go on
            self.problem = f"The table is not up to date: hipposeg broke {unforeseen(error)}."

    def _take_in(self, table: "CohortTable") -> None:
        self.notes = table.notes
        self.accounts = {entry.record.mask: account_in(entry.row) for entry in table.entries}

    def _keep(self) -> None:
        pause = PUT_OFF_SECONDS if self._is_large else LEAST_PAUSE_SECONDS
        while not self._closing.wait(pause):
            start = time.monotonic()
            if not self.is_current:
                self._rebuild()
            pause = max(LEAST_PAUSE_SECONDS, PAUSE_PER_REBUILD * (time.monotonic() - start))
