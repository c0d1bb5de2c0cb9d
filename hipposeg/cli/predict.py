"""`hipposeg predict`."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hipposeg.cli import cohort, common
from hipposeg.cli.common import complain, say
from hipposeg.core import threads as cores
from hipposeg.core.errors import HipposegError
from hipposeg.core.startup import import_nibabel_alone

if TYPE_CHECKING:
    from hipposeg.pipeline.options import Options
    from hipposeg.pipeline.result import Result

File = Path | None
QC_PIXELS = 380


def predict(
    scans: Annotated[
        list[Path],
        typer.Argument(
            readable=False,  # one that may not be read gets a row, and does not stop the rest
            help="Scans (NIfTI, MGZ, MINC, NRRD, DICOM), or folders of them.",
        ),
    ],
    output: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            metavar="PATH",
            help="MASK.nii.gz or SEG.dcm for one scan, or a folder for a cohort.",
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
    as_json: Annotated[bool, typer.Option("--json", help="Print the results as JSON.")] = False,
    model: common.ModelOption = None,
    contrast: cohort.ContrastOption = cohort.Contrast.t1,
    partial: cohort.PartialOption = False,
    tta: common.TtaOption = False,
    force: common.ForceOption = False,
    xform: common.XformOption = None,
    series: common.SeriesOption = None,
    participants: cohort.ParticipantsOption = None,
    norms: cohort.NormsOption = None,
    save_parts: cohort.SavePartsOption = False,
    save_probabilities: cohort.SaveProbabilitiesOption = False,
    replace_edited: cohort.ReplaceEditedOption = False,
    device: common.DeviceOption = "auto",
    threads: common.ThreadsOption = None,
    jobs: common.JobsOption = None,
    scheduler: common.SchedulerOption = None,
) -> None:
    """Segment both hippocampi: 17 left, 53 right. Exits with 1 if any scan failed."""
    allowed = cores.limit(threads)
    from hipposeg.io.recognise import is_image
    from hipposeg.pipeline.options import Options

    options = Options(
        model, device, tta, force, xform and xform.value, series, contrast.value, partial
    )
    extras = cohort.extras_of(save_parts, save_probabilities)
    if is_image(output) or output.suffix.lower() == ".dcm":
        if len(scans) > 1 or scheduler:
            raise typer.BadParameter(
                "a cohort needs a folder, not one mask's name", param_hint="-o"
            )
        if participants or norms or extras:
            raise typer.BadParameter(
                "--participants, --norms, --save-parts and --save-probabilities need -o FOLDER"
            )
        if qc and qc.suffix.lower() != ".png":
            raise typer.BadParameter("the name must end in .png", param_hint="--qc")
        images = {"parts": parts, "probabilities": probabilities}
        wanted = {kind: path for kind, path in images.items() if path}
        cores.reuse_freed_memory()
        import_nibabel_alone()
        _one_scan(scans[0], options, output, wanted, qc, as_json, replace_edited)
        return
    if probabilities or parts or qc:
        raise typer.BadParameter(
            "--probabilities, --parts and --qc need -o MASK.nii.gz, for one scan; a cohort takes "
            "--save-probabilities and --save-parts"
        )
    from hipposeg.cohort.model_source import choose_model
    from hipposeg.cohort.planning.plan import plan
    from hipposeg.cohort.records import Records
    from hipposeg.cohort.running.triage import Request

    records = Records(output).refresh()
    request = Request(options, choose_model(model, records), extras, replace_edited)
    planned = plan(scans, records, options)
    with cohort.open_workers(allowed, jobs, scheduler) as workers:
        work = cohort.prepare(planned, records, request, workers)
        study = cohort.checked_study(records, request, participants, norms)
        with cohort.table_kept_true(records, study):
            finished = cohort.segment(planned, work, records, request, workers)
    from hipposeg.cohort.publish import publish

    if cohort.summarise(planned, work, finished, publish(records, study), output, as_json):
        raise typer.Exit(1)


def run_one(scan: Path, options: "Options", outputs: list[File]) -> "Result":
    """The pipeline, with the model loading while the scan is registered."""
    _check_outputs(scan, options, outputs)
    return _segment(scan, options)


def _check_outputs(scan: Path, options: "Options", outputs: list[File]) -> None:
    from hipposeg.io.files import check_outputs
    from hipposeg.io.source import source_files
    from hipposeg.models.catalogue import locate

    check_outputs(outputs, [*source_files(scan, options.series), locate(options.model)])


def _segment(scan: Path, options: "Options") -> "Result":
    from hipposeg.models.backends import shared_model
    from hipposeg.pipeline import run as pipeline
    from hipposeg.pipeline.registration import prepare_template

    background = ThreadPoolExecutor(1)
    preparing = background.submit(prepare_template)
    scan_read = pipeline.read(scan, options)  # before the model, so a bad file is refused at once
    loading = background.submit(shared_model, options.model, options.device)
    preparing.result()
    return pipeline.run(scan_read, loading.result, options)


def _one_scan(
    scan: Path,
    options: "Options",
    mask: Path,
    extras: dict[str, Path],
    qc: File,
    as_json: bool,
    replace_edited: bool,
) -> None:
    from hipposeg.api import NO_PARTS
    from hipposeg.cohort.single import check_replaceable, save_mask
    from hipposeg.io.dicom_seg import check_source, is_segmentation_name
    from hipposeg.io.files import write_atomic
    from hipposeg.io.formats.nifti import check_image_name, write_image
    from hipposeg.pipeline.run import require_mask

    _check_outputs(scan, options, [mask, *extras.values(), qc])
    for path in (mask, *extras.values()):
        if path == mask and is_segmentation_name(mask):
            check_source(scan)
        else:
            check_image_name(path)
        check_replaceable(path, replace_edited)
    result = _segment(scan, options)
    if qc:
        from hipposeg.report.overlay import draw

        write_atomic(qc, draw(result, QC_PIXELS, "PNG"))
    if result.kept_sides and "parts" in extras and not result.has_parts:
        raise HipposegError(f"{NO_PARTS} Leave out --parts.", options.model)
    for kind, path in extras.items() if result.kept_sides else ():
        write_image(result.parts() if kind == "parts" else result.probabilities(), path)
    described = save_mask(result, scan, mask)
    if as_json:
        print(json.dumps(described, indent=1))
    for note in result.scan.notes:
        complain("note", f"{scan}: {note}")
    require_mask(result, scan, options.force)
    if not as_json:
        for side in result.kept_sides:
            say(f"{side:<6} {result.volume_mm3(side):.0f} mm³")
        say(f"status {result.status}")
    for reason in result.reasons:
        complain("warning", f"{scan}: {reason}")
    if result.status == "failed":
        raise typer.Exit(1)
