"""`hipposeg review`."""

import gc
import os
import signal
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hipposeg.cli.common import complain, say

if TYPE_CHECKING:
    from hipposeg.review.scans import ReviewedScans
    from hipposeg.review.worker import BlockWorker

REDIRECT = (
    '<!doctype html><meta charset="utf-8"><meta http-equiv="refresh" content="0;url={0}">'
    '<title>hipposeg review</title><a href="{0}">Open the review page</a>'
)


def review(
    folder: Annotated[Path, typer.Argument(help="The output folder of predict or bids.")],
    port: Annotated[
        int,
        typer.Option(
            min=0,
            max=65535,
            metavar="N",
            help="The port on 127.0.0.1, such as an SSH tunnel's.",
            show_default="any free one",
        ),
    ] = 0,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Only print the page's address.")
    ] = False,
) -> None:
    """Correct, accept or reject a cohort's masks in a browser."""
    from hipposeg.review.worker import BlockWorker

    with closing(BlockWorker()) as worker:  # first, so that it is ready when the page is
        _serve(folder, worker, port, no_browser)


def _serve(folder: Path, worker: "BlockWorker", port: int, no_browser: bool) -> None:
    from hipposeg.review.scans import ReviewedScans
    from hipposeg.review.server import listening
    from hipposeg.store.layout import DECISIONS

    reviewed, told = ReviewedScans(folder), list[str]()

    def read() -> None:
        gc.disable()  # it makes many lasting objects, which are not worth sweeping
        try:
            reviewed.read()
        finally:
            gc.freeze()
            gc.enable()
        following.enter_context(reviewed.following())
        told.extend(dict.fromkeys([*reviewed.problems, *reviewed.table.notes]))
        for note in told:
            complain("warning", note)

    # The server stops before the last rebuild, so that the table has every decision.
    with (
        ExitStack() as following,
        listening(reviewed, worker, port) as (_, address),
        tempfile.TemporaryDirectory(prefix="hipposeg-") as private,
    ):
        if not reviewed.is_large:
            read()
        _stop_as_with_ctrl_c()
        with suppress(KeyboardInterrupt):
            say(f"Review the scans at {address}")
            say(f"Each decision is saved at once in {folder / DECISIONS}. Stop with Ctrl-C.")
            sys.stdout.flush()
            if not no_browser:
                _open_browser(address, Path(private))
            if reviewed.is_large:  # meanwhile the browser starts
                read()
            while True:
                time.sleep(60)
    if not reviewed.is_read.is_set():
        return
    for note in reviewed.table.notes:
        if note not in told:
            complain("warning", note)
    if reviewed.table.problem:
        complain("error", reviewed.table.problem)
        raise typer.Exit(1)
    say(f"{_tally(reviewed)}. The table and the report are up to date.")


def _tally(reviewed: "ReviewedScans") -> str:
    decisions = reviewed.decisions.values()
    choices = [decision.in_force for decision in decisions]
    mixed = sum(decision.left.in_force != decision.right.in_force for decision in decisions)
    return (
        f"{choices.count('accept')} accepted and {choices.count('reject')} rejected, of "
        f"{len(reviewed.entries)}" + (f"; {mixed} more decided side by side" if mixed else "")
    )


def _stop_as_with_ctrl_c() -> None:
    """So that the table is also brought up to date after `kill`, or when an SSH session drops."""
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(getattr(signal, name), signal.default_int_handler)


def _open_browser(address: str, private: Path) -> None:
    """Other users can read a command line, so the address goes in a file in a `private` folder.

    Where there is no screen this does nothing: Python would start a text browser in this terminal.
    """
    import webbrowser

    if sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & os.environ.keys():
        page = private / "review.html"
        page.touch(0o600)
        page.write_text(REDIRECT.format(address))
        threading.Thread(target=webbrowser.open, args=[page.as_uri()], daemon=True).start()
