"""`hipposeg predict`."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hipposeg.cli import common
from hipposeg.cli.common import complain, say
from hipposeg.core import threads as cores
from hipposeg.core.errors import HipposegError

if TYPE_CHECKING:
    from hipposeg.pipeline.options import Options
    from hipposeg.pipeline.result import Result

File = Path | None
QC_PIXELS = 380


def predict(
    scans: Annotated[
        list[Path],
        typer.Argument(help="T1 scans (NIfTI, MGZ, MINC, NRRD, DICOM), or folders of them."),
    ],
    output: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            metavar="PATH",
            help="MASK.nii.gz for one scan, or a folder for a cohort.",
        ),
    ],
    probabilities: Annotated[
        File, typer.Option(metavar="FILE", help="Also write each voxel's probability (one scan).")
    ] = None,
    parts: Annotated[
        File,
        typer.Option(metavar="FILE", help="Also write anterior and posterior labels (one scan)."),
    ] = None,
    qc: Annotated[
        File, typer.Option(metavar="FILE.png", help="Also draw the overlay (one scan).")
    ] = None,
    model: common.ModelOption = None,
    tta: common.TtaOption = False,
    force: common.ForceOption = False,
    xform: common.XformOption = None,
    series: common.SeriesOption = None,
    device: common.DeviceOption = "auto",
    threads: common.ThreadsOption = None,
    jobs: common.JobsOption = None,
    scheduler: common.SchedulerOption = None,
) -> None:
    """Segment both hippocampi: 17 left, 53 right. Exits with 1 if any scan failed."""
    allowed = cores.limit(threads)
    from hipposeg.io.formats import is_image
    from hipposeg.pipeline.options import Options

    options = Options(model, device, tta, force, xform and xform.value, series)
    if is_image(output):
        if len(scans) > 1 or scheduler:
            raise typer.BadParameter(
                "a cohort needs a folder, not one mask's name", param_hint="-o"
            )
        if qc and qc.suffix.lower() != ".png":
            raise typer.BadParameter("the name must end in .png", param_hint="--qc")
        _one_scan(scans[0], options, output, probabilities, parts, qc)
    elif probabilities or parts or qc:
        raise typer.BadParameter(
            "--probabilities, --parts and --qc need -o MASK.nii.gz, for one scan"
        )
    else:
        from hipposeg.cli.cohort import run_with_progress
        from hipposeg.cohort.plan import plan
        from hipposeg.cohort.records import Records

        planned = plan(scans, output, Records(output).all())
        run_with_progress(planned, output, options, allowed, jobs, scheduler)


def run_one(scan: Path, options: "Options", outputs: list[File]) -> "Result":
    """The pipeline, with the model loading while the scan is registered."""
    from hipposeg.io.files import check_outputs
    from hipposeg.io.formats import source_files
    from hipposeg.models.backends import shared_model
    from hipposeg.models.weights import open_weights
    from hipposeg.pipeline import run as pipeline

    check_outputs(outputs, [*source_files(scan), open_weights(options.model).path])
    scan_read = pipeline.read(scan, options)  # first, so that a bad file is refused at once
    loading = ThreadPoolExecutor(1).submit(shared_model, options.model, options.device)
    return pipeline.run(scan_read, loading.result, options)


def _one_scan(
    scan: Path, options: "Options", mask: Path, probabilities: File, parts: File, qc: File
) -> None:
    from hipposeg.api import NO_PARTS
    from hipposeg.io.files import write_atomic
    from hipposeg.io.nifti import check_image_name, write_image
    from hipposeg.pipeline.run import require_mask

    for path in filter(None, (mask, probabilities, parts)):
        check_image_name(path)
    result = run_one(scan, options, [mask, probabilities, parts, qc])
    if qc:
        from hipposeg.report.overlay import draw

        write_atomic(qc, draw(result, QC_PIXELS, "PNG"))
    require_mask(result, scan, options.force)
    if parts and not result.has_parts:
        raise HipposegError(f"{NO_PARTS} Leave out --parts.", options.model)
    for extra, image in ((probabilities, result.probabilities), (parts, result.parts)):
        if extra:
            write_image(image(), extra)
    write_image(result.mask(), mask)
    for side in result.sides:
        say(f"{side:<6} {result.volume_mm3(side):.0f} mm³")
    say(f"status {result.status}")
    for reason in result.reasons:
        complain("warning", f"{scan}: {reason}")
    if result.status == "failed":
        raise typer.Exit(1)
