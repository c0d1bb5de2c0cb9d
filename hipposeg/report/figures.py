"""Matplotlib figures, drawn without a screen and saved atomically."""

import io
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from hipposeg.core.errors import HipposegError
from hipposeg.store.owned import write_output

FORMATS = ("png", "pdf", "svg", "jpg")


def panels(rows: int, columns: int, size_inches: tuple[float, float]) -> tuple[Figure, Any]:
    """A figure and its axes, always as a 2D array."""
    figure = Figure(size_inches, dpi=110, layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False)


def check_figure_name(path: Path) -> str:
    if (kind := path.suffix[1:].lower()) not in FORMATS:
        raise HipposegError(f"is no picture's name. End it in .{', .'.join(FORMATS)}.", path)
    return kind


def save_figure(figure: Figure, path: Path) -> None:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=check_figure_name(path))
    write_output(path, buffer.getvalue())
