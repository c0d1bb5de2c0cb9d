"""Advice that fits the caller.

Every message is written once, in the command line's words, and a cohort's files keep those words.
On its way out to a Python program, each flag becomes its keyword and each command its method.
"""

import functools
import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import ParamSpec, TypeVar

from hipposeg.core.errors import HipposegError
from hipposeg.core.measurement import Row
from hipposeg.core.wording import printable

P = ParamSpec("P")
R = TypeVar("R")
log = logging.getLogger(__name__)

SWITCHES = r"force|longitudinal|partial|replace-edited|save-(parts|probabilities|structures)|tta"
# The flags that take a value, each with the values that a message may put after it.
VALUES = {
    "by": r"site|scanner|field_strength|none|COLUMN",
    "contrast": r"t1|t2|flair|auto",
    "controls": r"[^=.,]{1,40}=\w+",
    "dates": "",
    "device": r"cpu|mps|cuda(:\w+)?",
    "jobs": r"\d+",
    "model": r"FILE|NAME|decathlon|freesurfer|harvard|[a-z]+-\d+",
    "norms": r"FILE",
    "participant-label": "",
    "participants": r"FILE",
    "scheduler": "",
    "series": r"NUMBER|auto|\d+|'[^']*'",
    "session-label": "",
    "threads": r"\d+",
    "xform": r"sform|qform|auto",
    "years": "",
}
COMMANDS = {
    r"hipposeg predict SCANS -o FOLDER": "hipposeg.Cohort(FOLDER).predict(SCANS)",
    r"hipposeg recheck( on the folder| [^\n]*$)": "Cohort.recheck()",
    r"`hipposeg norms`": "Cohort.fit_norms()",
    r"(?<=Run )--longitudinal": "Cohort.measure_change()",
    r"predict or bids": "Cohort.predict() or Cohort.predict_bids()",
    r"(?<=Run the )command(?= again)|(?<=Repeat the )command": "call",
}
# A flag is a word of its own, so that a name such as a--force.nii or --force.nii stays as it is.
BEFORE, AFTER = r"(?<![^\s(])", r"(?=[.,;:)]*(\s|$))"

_is_command_line = False


@contextmanager
def on_command_line() -> Iterator[None]:
    """Within this block, advice keeps its flags."""
    global _is_command_line
    _is_command_line = True
    try:
        yield
    finally:
        _is_command_line = False


def for_caller(text: str) -> str:
    """`Use --contrast t2` stays so on the command line, and is `Use contrast='t2'` in Python."""
    if _is_command_line:
        return text
    for command, method in COMMANDS.items():
        text = re.sub(command, method, text)
    if "--" not in text:
        return text
    text = re.sub(rf"{BEFORE}--(no-)?({SWITCHES}){AFTER}", _switch, text)
    for flag, values in VALUES.items():
        text = re.sub(rf"{BEFORE}--({flag})(?: ({values}))?{AFTER}", _keyword, text)
    return text


def row_for_caller(row: Row) -> Row:
    """The same for each of a row's messages."""
    return {
        name: for_caller(cell) if name.endswith("message") and isinstance(cell, str) else cell
        for name, cell in row.items()
    }


def errors_for_caller(function: Callable[P, R]) -> Callable[P, R]:
    """The same for the errors of a public function."""

    @functools.wraps(function)
    def public(*arguments: P.args, **keywords: P.kwargs) -> R:
        try:
            return function(*arguments, **keywords)
        except HipposegError as error:
            HipposegError.__init__(error, for_caller(error.cause), error.path)
            raise

    return public


def tell(text: str, kind: str | None = None) -> str:
    """Log a warning, which the command line and Python both show, and return it as it was worded.

    `kind` heads the line, in place of the command line's `warning`.
    """
    line = for_caller(f"{kind}: {text}" if kind else text)
    log.warning("%s", printable(line), extra={"has_kind": bool(kind)})
    return line


def _switch(found: re.Match[str]) -> str:
    return f"{found[2].replace('-', '_')}={not found[1]}"


def _keyword(found: re.Match[str]) -> str:
    name, value = found[1].replace("-", "_"), found[2]
    if not value:
        return f"`{name}`"
    if "=" in value and name == "controls":
        return f"{name}={dict([value.split('=')])}"
    is_as_written = value.isupper() or value.isdecimal() or value.startswith("'")
    return f"{name}={value if is_as_written else repr(value)}"
