"""`hipposeg explain`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from hipposeg.cli import common
from hipposeg.cli.predict import run_one
from hipposeg.core import threads as cores


class Side(StrEnum):
    left = "left"
    right = "right"


def explain(
    scan: Annotated[Path, typer.Argument(help="A T1 scan.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE.png", help="The picture.")
    ],
    slices: Annotated[
        str | None,
        typer.Option(
            metavar="Z,Z,...",
            help="Axial slices of the crop, 0 (lowest) to 47.",
            show_default="four telling ones",
        ),
    ] = None,
    side: Annotated[Side, typer.Option(help="The hippocampus to show.")] = Side.left,
    model: common.ModelOption = None,
    xform: common.XformOption = None,
    series: common.SeriesOption = None,
    device: common.DeviceOption = "auto",
    threads: common.ThreadsOption = None,
) -> None:
    """Draw how the network decides.

    Shows the crop, the class capsules, the traceback map and the mask, slice by slice.
    """
    cores.limit(threads)
    from hipposeg.core.crop_grid import SHAPE
    from hipposeg.pipeline.options import Options
    from hipposeg.pipeline.run import require_mask
    from hipposeg.report.explain import draw_explanation
    from hipposeg.report.figures import check_figure_name

    chosen = [z.strip() for z in slices.split(",")] if slices else []
    if not all(z.isdecimal() and int(z) < SHAPE[2] for z in chosen):
        raise typer.BadParameter(
            "give numbers from 0 to 47, such as 18,24,30", param_hint="--slices"
        )
    check_figure_name(output)
    options = Options(model, device, xform=xform and xform.value, series=series)
    result = run_one(scan, options, [output])
    require_mask(result, scan)
    draw_explanation(result, side, sorted(set(map(int, chosen))), output)
    for reason in result.reasons:
        common.complain("warning", f"{scan}: {reason}")
    common.say(f"Wrote {output}")
