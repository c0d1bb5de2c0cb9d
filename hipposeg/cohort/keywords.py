"""The keywords that the public functions take, and the check of what a caller gives for each."""

import difflib
import os
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from numbers import Integral
from pathlib import Path
from typing import Annotated, Any, TypedDict, get_type_hints

from hipposeg.core.contrasts import CONTRAST_CHOICES
from hipposeg.core.errors import HipposegError
from hipposeg.models.devices import DEVICE_CHOICES, DEVICE_NAME

File = str | os.PathLike[str]
Label = str | int


def as_path(name: str, value: object) -> Path:
    """`~` is the home folder, as it would be in a shell."""
    if hasattr(value, "to_csv"):
        raise HipposegError(f"`{name}` takes a file's path. Save the table with to_csv() first.")
    if not isinstance(value, str | os.PathLike) or value == "":
        raise _refusal(name, value, "a path")
    return Path(os.path.expanduser(value))  # noqa: PTH111 - unlike Path's, it never raises


def as_paths(name: str, value: object) -> list[Path]:
    """One path, or any collection of them, such as a glob or a column of a data frame."""
    if not (paths := [as_path(name, one) for one in as_list(name, value)]):
        raise HipposegError(f"`{name}` is empty. Give at least one scan, or a folder of them.")
    return paths


def as_labels(name: str, value: object) -> list[str]:
    return [_label(name, one) for one in as_list(name, value)]


def as_conditions(name: str, value: object) -> dict[str, list[str]]:
    """Each column's accepted values, as text."""
    if not isinstance(value, Mapping):
        raise _refusal(name, value, "a dict of columns and values, such as {'group': 'CN'}")
    wanted = {str(column): [*map(str, as_list(name, cells))] for column, cells in value.items()}
    if empty := [column for column, cells in wanted.items() if not cells]:
        raise HipposegError(f"`{name}` has no value for {empty[0]}. Give at least one.")
    return wanted


def as_list(name: str, value: object) -> list[Any]:
    """One value, or several in any collection. None is no value at all."""
    if value is None:
        return []
    if isinstance(value, Mapping) or hasattr(value, "columns"):  # a loop would give its headings
        raise _refusal(name, value, "one value or a list of them")
    is_many = isinstance(value, Iterable) and not isinstance(value, str | bytes | os.PathLike)
    return list(value) if is_many else [value]  # type: ignore[call-overload]


def _label(name: str, value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, str | Integral):
        raise _refusal(name, value, "text or a whole number")
    return str(value)


def _model(name: str, value: object) -> str:
    if isinstance(value, str):  # as a Path, the file ./harvard would become the name harvard
        return os.path.expanduser(value)  # noqa: PTH111
    return str(as_path(name, value))


def _switch(name: str, value: object) -> bool:
    if getattr(value, "shape", ()) or value not in (True, False):
        raise _refusal(name, value, "True or False")
    return bool(value)


def _count(name: str, value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise _refusal(name, value, "a whole number from 1 up")
    return int(value)


def _device(name: str, value: object) -> str:
    if not DEVICE_NAME.fullmatch(str(value)):  # a torch.device will do
        raise _refusal(name, value, DEVICE_CHOICES)
    return str(value)


def _address(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise _refusal(name, value, "an address, such as a Dask client's scheduler.address")
    return value


def _one_of(*choices: str) -> Callable[[str, object], str]:
    def check(name: str, value: object) -> str:
        if not isinstance(value, str) or value.lower() not in choices:
            raise _refusal(name, value, f"one of {', '.join(choices)}")
        return value.lower()

    return check


def _refusal(name: str, value: object, wanted: str) -> HipposegError:
    is_short = value is None or isinstance(value, str | int | float)
    given = repr(value) if is_short else f"a value of type {type(value).__name__}"
    return HipposegError(f"`{name}` takes {wanted}, not {given}.")


Switch = Annotated[bool | None, _switch]
OptionalFile = Annotated[File | None, as_path]


class WorkOptions(TypedDict, total=False):
    """Where a cohort's work runs, and whether it shows a progress bar."""

    device: Annotated[str | None, _device]
    threads: Annotated[int | None, _count]
    jobs: Annotated[int | None, _count]
    scheduler: Annotated[str | None, _address]
    progress: Switch


class BidsOptions(WorkOptions, total=False):
    """Each is the command line's option of the same name."""

    model: Annotated[File | None, _model]
    contrast: Annotated[str | None, _one_of(*CONTRAST_CHOICES)]
    partial: Switch
    tta: Switch
    force: Switch
    xform: Annotated[str | None, _one_of("sform", "qform", "auto")]
    participants: OptionalFile
    norms: OptionalFile
    longitudinal: Switch
    save_parts: Switch
    save_probabilities: Switch
    save_structures: Switch
    replace_edited: Switch


class PredictOptions(BidsOptions, total=False):
    series: Annotated[Label | None, _label]


def checked(given: Mapping[str, object], known: type = PredictOptions) -> dict[str, Any]:
    """The options that have a value, as plain text, numbers, booleans and paths.

    Raises `HipposegError` for a name that is not in `known`, and for a value of the wrong kind.
    """
    checks = _checks_of(known)
    for name in given:
        if name not in checks:
            close = difflib.get_close_matches(name, checks, 1)
            fix = f"Did you mean `{close[0]}`?" if close else f"Choose among {', '.join(checks)}."
            raise HipposegError(f"There is no option `{name}` here. {fix}")
    return {name: checks[name](name, value) for name, value in given.items() if value is not None}


@cache
def _checks_of(known: type) -> dict[str, Callable[[str, object], object]]:
    hints = get_type_hints(known, include_extras=True)
    return {name: hint.__metadata__[0] for name, hint in hints.items()}
