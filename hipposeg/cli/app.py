"""The `hipposeg` command: its subcommands, and the one place where errors become exit statuses."""

import atexit
import gc
import io
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from hipposeg import __version__
from hipposeg.cli.bids import bids
from hipposeg.cli.bids_app import with_subcommand
from hipposeg.cli.change import change
from hipposeg.cli.common import complain
from hipposeg.cli.evaluate import evaluate
from hipposeg.cli.explain import explain
from hipposeg.cli.models import models
from hipposeg.cli.norms import norms
from hipposeg.cli.predict import predict
from hipposeg.cli.recheck import recheck
from hipposeg.cli.repeats import Command
from hipposeg.cli.report import report
from hipposeg.cli.review import review
from hipposeg.cli.train import train
from hipposeg.cli.verbose import VerboseOption, showing_log, with_verbose
from hipposeg.core.advice import on_command_line
from hipposeg.core.errors import HipposegError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # the boxed help cuts long options short, and gives flags a value
    context_settings={"help_option_names": ["-h", "--help"]},
)
COMMANDS: dict[str, Callable[..., None]] = {
    "predict": predict,
    "bids": bids,
    "review": review,
    "recheck": recheck,
    "norms": norms,
    "change": change,
    "report": report,
    "models": models,
    "train": train,
    "eval": evaluate,
    "explain": explain,
}
for name, command in COMMANDS.items():
    app.command(name, cls=Command)(with_verbose(command))


def _show_version(asked: bool) -> None:
    if asked:
        print(f"hipposeg {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
    verbose: VerboseOption = False,
) -> None:
    """Find both hippocampi in a head MRI. For research, not for diagnosis."""


def main() -> None:
    # Importing SciPy or torch makes very many lasting objects. Sweeping them again and again, and
    # once more on the way out, would take up to a fifth of a cold run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # "mm³" in an ASCII locale
    try:
        with showing_log(), on_command_line():
            app(with_subcommand(sys.argv[1:], COMMANDS), prog_name="hipposeg")
    except HipposegError as error:
        complain("error", error)
        sys.exit(1)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        complain("error", f"{where}{error.strerror or error}. Check the path and its permissions.")
        sys.exit(1)
    except RuntimeError as error:
        if "can't start new thread" not in str(error):
            raise
        complain("error", "No thread could start. Raise the limit on processes (ulimit -u).")
        sys.exit(1)
