"""`hipposeg report`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hipposeg.cli import change, cohort, common
from hipposeg.cli.common import complain, say
from hipposeg.core import threads as cores
from hipposeg.core.errors import HipposegError

if TYPE_CHECKING:
    from hipposeg.cohort.lookup import Lookup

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
        typer.Option(metavar="YEARS", help="The age at this scan.", show_default="from its files"),
    ] = None,
    sex: Annotated[
        Sex | None,
        typer.Option(case_sensitive=False, help="The sex.", show_default="from its files"),
    ] = None,
    site: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="The site, as the norms name it.", show_default="from its files"
        ),
    ] = None,
    folder: Annotated[
        Path | None,
        typer.Option(
            "--cohort",
            metavar="FOLDER",
            help="Take the scans' settings, corrections, decisions, ages, site and norms from "
            "this cohort.",
            show_default="the one that holds --mask, without its norms",
        ),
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
    from hipposeg.norms.file import load_norms
    from hipposeg.pipeline.options import Options
    from hipposeg.report.figures import check_figure_name
    from hipposeg.report.patient import PageScan, Stated, examine
    from hipposeg.report.patient_page import draw_page

    options = Options(
        model, device, tta, xform=xform and xform.value, series=series, contrast=contrast
    )
    times = change.parse_times(2, dates, years)
    check_figure_name(output)
    change.check_not_inputs([output], [scan, earlier] if earlier else [scan], options, norms, mask)
    now, before = PageScan(scan, options, mask), PageScan(earlier, options) if earlier else None
    fitted = load_norms(norms) if norms else None
    if lookup := _lookup(folder, mask):
        now, before = lookup.listed(now), before and lookup.listed(before)
        if folder and not now.entry and scan.exists():
            raise HipposegError(
                f"is not in {folder}, or has changed since. Run predict or bids on it.", scan
            )
        if folder and now.entry and not fitted:
            fitted = lookup.norms_of(now.entry)
            if not fitted and (why := now.entry.row.get("norms_message")):
                complain("warning", f"The cohort's norms give no score. {why}")
    stated = Stated(age, sex and sex.value, site)
    patient = examine(now, stated, fitted, before, times, common.say_notes)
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


def _lookup(folder: Path | None, mask: Path | None) -> "Lookup | None":
    """The cohort that is named, or else the one that holds the mask."""
    from hipposeg.io.cohort_folder import cohort_around

    if not folder and mask and (around := cohort_around(mask)):
        folder = around[0]
    if not folder:
        return None
    from hipposeg.cohort.lookup import Lookup

    return Lookup(folder)
