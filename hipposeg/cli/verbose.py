"""`--verbose`, which shows the library's log. It may stand before or after any subcommand."""

import functools
import inspect
import logging
from collections.abc import Callable
from typing import Annotated

import typer

from hipposeg.cli.common import complain


class _ToTerminal(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        complain(f"{record.relativeCreated / 1000:6.2f} s", record.getMessage())


def _show_log(context: typer.Context, asked: bool) -> None:
    log = logging.getLogger("hipposeg")
    if asked and not log.handlers:
        handler, level = _ToTerminal(), log.level
        log.addHandler(handler)
        log.setLevel(logging.INFO)
        context.call_on_close(lambda: log.removeHandler(handler))
        context.call_on_close(lambda: log.setLevel(level))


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
