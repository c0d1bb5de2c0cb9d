"""Show the library's warnings, and with `--verbose`, before or after a subcommand, all its log."""

import functools
import inspect
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from hipposeg.cli.common import complain

LOG = logging.getLogger("hipposeg")


class _ToTerminal(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if getattr(record, "has_kind", False):
            print(record.getMessage(), file=sys.stderr)
        elif record.levelno >= logging.WARNING:
            complain("warning", record.getMessage())
        else:
            complain(f"{record.relativeCreated / 1000:6.2f} s", record.getMessage())


@contextmanager
def showing_log() -> Iterator[None]:
    handler, level = _ToTerminal(), LOG.level
    LOG.addHandler(handler)
    LOG.setLevel(logging.WARNING)
    try:
        yield
    finally:
        LOG.removeHandler(handler)
        LOG.setLevel(level)


def _show_log(asked: bool) -> None:
    if asked:
        LOG.setLevel(logging.INFO)


VerboseOption = Annotated[
    bool, typer.Option("--verbose", "-v", callback=_show_log, help="Say what each stage does.")
]


def with_verbose(command: Callable[..., None]) -> Callable[..., None]:
    """The same command with the option added to the signature that Typer reads."""

    @functools.wraps(command)
    def wrapped(verbose: bool = False, **arguments: object) -> None:
        command(**arguments)

    own = inspect.signature(command)
    option = inspect.Parameter(
        "verbose", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=VerboseOption
    )
    wrapped.__signature__ = own.replace(parameters=[*own.parameters.values(), option])  # type: ignore[attr-defined]
    wrapped.__annotations__ = {**command.__annotations__, "verbose": VerboseOption}
    return wrapped
