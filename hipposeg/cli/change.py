"""`hipposeg change`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hipposeg.cli import cohort, common
from hipposeg.cli.common import complain, say
from hipposeg.core import threads as cores

if TYPE_CHECKING:
    from hipposeg.longitudinal.result import Change
    from hipposeg.pipeline.options import Options

DatesOption = Annotated[
    str | None,
    typer.Option(
        metavar="DATE,DATE,...",
        help="Each scan's date as YYYY-MM-DD, in their order.",
        show_default="from BIDS, DICOM or the paths",
    ),
]
YearsOption = Annotated[
    str | None,
    typer.Option(metavar="N,...", help="Or the years from the first scan to each later one."),
]


def change(
    scans: Annotated[
        list[Path], typer.Argument(help="Two or more scans of one person, the earliest first.")
    ],
    csv: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a row for each side.")
    ] = None,
    qc: Annotated[
        Path | None, typer.Option(metavar="FILE.png", help="Draw where the border moved.")
    ] = None,
    dates: DatesOption = None,
    years: YearsOption = None,
    model: common.ModelOption = None,
    contrast: cohort.ContrastOption = cohort.Contrast.auto,
    xform: common.XformOption = None,
    series: common.SeriesOption = "auto",
    device: common.DeviceOption = "auto",
    threads: common.ThreadsOption = None,
) -> None:
    """Measure one person's change from their first scan to the last.

    Exits with 1 if a side could not be measured.
    """
    cores.limit(threads)
    from hipposeg.longitudinal.course import measure_change
    from hipposeg.longitudinal.result import COLUMNS, table_rows
    from hipposeg.models.weights import open_weights
    from hipposeg.pipeline.options import Options
    from hipposeg.store.owned import write_table

    options = Options(model, device, xform=xform and xform.value, series=series, contrast=contrast)
    times = parse_times(len(scans), dates, years)
    check_not_inputs([csv, qc], scans, options)
    if qc:
        from hipposeg.report.figures import check_figure_name

        check_figure_name(qc)
    measured = measure_change(scans, options, times, common.say_notes)
    if qc:
        from hipposeg.report.border import draw_change

        draw_change(measured, qc)
    if csv:
        write_table(csv, COLUMNS, table_rows(measured.change, open_weights(model).digest))
    say_change(measured.change)
    say(f"status {measured.change.status}")
    for reason in measured.change.reasons:
        complain("warning", reason)
    if measured.change.status == "failed":
        raise typer.Exit(1)


def parse_times(scans: int, dates: str | None, years: str | None) -> list[float] | None:
    """Each scan's years since the first, from `--dates` or `--years`."""
    from hipposeg.longitudinal.dates import years_given

    try:
        numbers = [float(text) for text in years.split(",")] if years else None
    except ValueError as error:
        raise typer.BadParameter("give numbers, such as 1.5", param_hint="--years") from error
    return years_given(scans, dates.split(",") if dates else None, numbers)


def check_not_inputs(
    outputs: list[Path | None], scans: list[Path], options: "Options", *others: Path | None
) -> None:
    """Refuse to write over a scan, a table that dates it, the weights, or `others`."""
    from hipposeg.io.source import source_files
    from hipposeg.metadata.bids import tables_about
    from hipposeg.models.weights import open_weights
    from hipposeg.store.owned import check_outputs

    files = [
        file
        for scan in scans
        for file in (*source_files(scan, options.series), *tables_about(scan))
    ]
    check_outputs(outputs, [*files, open_weights(options.model).path, *others])


def say_change(found: "Change") -> None:
    from hipposeg.longitudinal.result import in_words, sides_of

    for side, measured in sides_of(found).items():
        say(f"{side:<6} {', '.join(in_words(measured))}")
        if measured and len(measured.course) > 2:
            say(f"{'':<6} at each scan: {', '.join(f'{p:+.1f}%' for p in measured.course)}")
