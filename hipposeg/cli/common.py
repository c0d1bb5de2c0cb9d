"""Options and output that the commands share."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hipposeg.core.wording import printable
from hipposeg.models.catalogue import CATALOGUE, DEFAULT_MODEL
from hipposeg.models.devices import DEVICE_CHOICES, DEVICE_NAME

if TYPE_CHECKING:
    from rich.console import Console

    from hipposeg.pipeline.result import Result


class Xform(StrEnum):
    sform = "sform"
    qform = "qform"


def _device(name: str) -> str:
    if not DEVICE_NAME.fullmatch(name):
        raise typer.BadParameter(f"choose {DEVICE_CHOICES}")
    return name


DeviceOption = Annotated[
    str,
    typer.Option(
        metavar="NAME",
        callback=_device,
        help=f"One of {DEVICE_CHOICES}; auto uses a CUDA GPU to train, and for a large cohort.",
    ),
]
ThreadsOption = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help="Threads in all.", show_default="the cores allowed"),
]
ModelOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME|FILE",
        help=f"One of {', '.join(CATALOGUE)}, or weights from train.",
        show_default=f"{DEFAULT_MODEL}, or the model that the cohort began with",
    ),
]
XformOption = Annotated[
    Xform | None, typer.Option(help="The NIfTI transform to trust where the two disagree.")
]
SeriesOption = Annotated[
    str | None, typer.Option(metavar="NUMBER", help="The DICOM series, by number or description.")
]
TtaOption = Annotated[
    bool, typer.Option("--tta", help="Average eight views of each side, not two. Slower.")
]
JobsOption = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help="Scans at a time.", show_default="one a thread, up to 8"),
]
SchedulerOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on the Dask cluster at this address.")
]


def parse_labels(text: str | None, option: str) -> tuple[int, int] | None:
    if text is None:
        return None
    values = [value.strip() for value in text.split(",")]
    if len(values) == 2 and all(value.isdecimal() and int(value) for value in values):
        left, right = map(int, values)
        if left != right:
            return left, right
    raise typer.BadParameter(
        "give two different labels above 0, left then right, such as 48,47", param_hint=option
    )


def say(text: object) -> None:
    print(printable(text))


def complain(kind: str, text: object) -> None:
    print(f"{kind}: {printable(text)}", file=sys.stderr)


def say_notes(scan: Path, result: "Result") -> None:
    for note in result.scan.notes:
        complain("note", f"{scan}: {note}")


def console() -> "Console":
    """With markup off, so that a name with square brackets stays as it is."""
    from rich.console import Console

    return Console(markup=False, emoji=False, highlight=False)
