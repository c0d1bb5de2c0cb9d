"""Keep a cohort's table and report in step with the decisions, without making the page wait."""

import threading
from pathlib import Path

from hipposeg.cohort.run import Runner
from hipposeg.core.errors import HipposegError

LEAST_PAUSE_SECONDS = 1.0
PAUSE_PER_SCAN_SECONDS = 0.005  # about ten times what a rebuild takes, so the page stays quick


class Rebuilder:
    """A `with` block that rebuilds as it starts, soon after each `mark_outdated`, and as it ends.

    For a large cohort the first rebuild is put off too, so that the page opens at once.
    """

    def __init__(self, output: Path, scans: int) -> None:
        self._output = output
        self._pause = max(LEAST_PAUSE_SECONDS, PAUSE_PER_SCAN_SECONDS * scans)
        self._outdated, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._keep, daemon=True)
        self.problem: str | None = None  # why the last rebuild failed
        self.notes: list[str] = []  # what the last one had to tell the user

    def __enter__(self) -> "Rebuilder":
        if self._pause > LEAST_PAUSE_SECONDS:
            self.mark_outdated()
        else:
            self._rebuild()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._thread.join()
        self._rebuild()

    def mark_outdated(self) -> None:
        self._outdated.set()

    def _rebuild(self) -> None:
        """A table that cannot be written, such as one open in Excel, does not stop the review."""
        self._outdated.clear()
        try:
            self.notes = Runner(self._output).rebuild().notes
            self.problem = None
        except (HipposegError, OSError) as error:
            self.problem = f"The table is not up to date: {error}"
            self._outdated.set()

    def _keep(self) -> None:
        while not self._closing.wait(self._pause):
            if self._outdated.is_set():
                self._rebuild()
