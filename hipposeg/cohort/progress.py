"""The progress bar, for a terminal or a notebook."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING

from hipposeg.cohort.workers import J, R, Workers

if TYPE_CHECKING:
    from rich.progress import Progress

NOTEBOOK_BAR_CELLS = 30


def progress_bar() -> "Progress":
    """Markup is off, so that a line shown meanwhile keeps its square brackets."""
    from rich import progress
    from rich.console import Console

    return progress.Progress(
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        console=Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True),
        speed_estimate_period=120,
    )


@contextmanager
def counting(things: str, total: int, is_shown: bool) -> Iterator[Callable[[], None]]:
    """Show a bar for `total` things. The block gets a function to call as each one ends."""
    if not (is_shown and total):
        yield lambda: None
    elif _is_in_notebook():
        yield from _in_notebook(things, total)
    else:
        with progress_bar() as bar:
            task = bar.add_task(things, total=total)
            yield lambda: bar.advance(task)


class Counted:
    """The same workers, with a bar for the `things` that are shared out."""

    def __init__(self, workers: Workers, things: str) -> None:
        self._workers, self._things, self.is_local = workers, things, workers.is_local

    def start(self, jobs: int) -> None:
        self._workers.start(jobs)

    def count(self) -> int:
        return self._workers.count()

    def share_out(self, work: Callable[[J], R], jobs: Sequence[J]) -> Iterator[tuple[J, R | None]]:
        with counting(self._things, len(jobs), is_shown=True) as advance:
            for finished in self._workers.share_out(work, jobs):
                advance()
                yield finished

    def close(self) -> None:
        self._workers.close()


def _is_in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return bool(ipython and hasattr(ipython.get_ipython(), "kernel"))


def _in_notebook(things: str, total: int) -> Iterator[Callable[[], None]]:
    """One line of plain text that a carriage return lets us write over, which needs no widgets.

    It goes to standard output, which a notebook keeps apart from the warnings.
    """
    start, done = time.monotonic(), 0

    def draw(end: str = "") -> None:
        filled = NOTEBOOK_BAR_CELLS * done // total
        seconds = time.monotonic() - start
        left = timedelta(seconds=round(seconds * (total - done) / done)) if done else "-:--:--"
        clock = f"{left} left" if done < total else f"{timedelta(seconds=round(seconds))} in all"
        bar = "█" * filled + "░" * (NOTEBOOK_BAR_CELLS - filled)
        sys.stdout.write(f"\r{things} {bar} {done:{len(str(total))}}/{total} {clock:16}{end}")
        sys.stdout.flush()

    def advance() -> None:
        nonlocal done
        done += 1
        draw()

    draw()
    try:
        yield advance
    finally:
        draw("\n")
