"""`hipposeg report`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from hipposeg.cli import change, cohort, common
from hipposeg.cli.common import complain, say
from hipposeg.core import threads as cores

MAX_AGE_YEARS = 120


class Sex(StrEnum):
    F = "F"
    M = "M"


def report(
    scan: Annotated[Path, typer.Argument(help="A scan, or a DICOM study as a folder or a .zip.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The page, as .pdf or .png.")
    ],
    age: Annotated[
        float | None,
        typer.Option(metavar="YEARS", help="The age at this scan.", show_default="from DICOM"),
    ] = None,
    sex: Annotated[
        Sex | None, typer.Option(case_sensitive=False, help="The sex.", show_default="from DICOM")
    ] = None,
    norms: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Norms from `hipposeg norms`, for centile curves."),
    ] = None,
    earlier: Annotated[
        Path | None,
        typer.Option(metavar="SCAN", help="An earlier scan of this person, to show the change."),
    ] = None,
    mask: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A corrected mask of this scan, to use and to check."),
    ] = None,
    dates: change.DatesOption = None,
    years: change.YearsOption = None,
    model: common.ModelOption = None,
    contrast: cohort.ContrastOption = cohort.Contrast.t1,
    tta: common.TtaOption = False,
    xform: common.XformOption = None,
    series: common.SeriesOption = "auto",
    device: common.DeviceOption = "auto",
    threads: common.ThreadsOption = None,
) -> None:
    """Make one page about one person, for research. Exits with 1 if a side failed."""
    if age is not None and not 0 < age < MAX_AGE_YEARS:
        raise typer.BadParameter(f"give years between 0 and {MAX_AGE_YEARS}", param_hint="--age")
    if (dates or years) and not earlier:
        raise typer.BadParameter("--dates and --years need --earlier SCAN")
    cores.limit(threads)
    from hipposeg.pipeline.options import Options
    from hipposeg.report.figures import check_figure_name
    from hipposeg.report.patient import examine
    from hipposeg.report.patient_page import draw_page

    options = Options(
        model, device, tta, xform=xform and xform.value, series=series, contrast=contrast
    )
    times = change.parse_times(2, dates, years)
    check_figure_name(output)
    change.check_not_inputs([output], [scan, earlier] if earlier else [scan], options, norms, mask)
    patient = examine(
        scan, options, age, sex and sex.value, norms, earlier, times, common.say_notes, mask
    )
    draw_page(patient, output)
    for side, mm3 in patient.volumes_mm3.items():
        say(f"{side:<6} {mm3:.0f} mm³")
    if patient.change:
        change.say_change(patient.change)
    say(f"status {patient.status}")
    say(f"Wrote {output}")
    for reason in patient.reasons:
        complain("warning", reason)
    if patient.status == "failed":
        raise typer.Exit(1)
