"""`hipposeg predict`."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hipposeg.cli import cohort, common
from hipposeg.cli.common import complain, say
from hipposeg.core import threads as cores
from hipposeg.core.startup import import_nibabel_alone
from hipposeg.core.structures import ICV_MASK

if TYPE_CHECKING:
    from hipposeg.models.model import Model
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
    structures: Annotated[
        File,
        typer.Option(
            metavar="FILE", help="Also write the mask with the amygdalae and horns (one scan)."
        ),
    ] = None,
    icv_mask: Annotated[
        File, typer.Option(metavar="FILE", help="Also write the intracranial mask (one scan).")
    ] = None,
    qc: Annotated[
        File, typer.Option(metavar="FILE.png", help="Also draw the overlay (one scan).")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the results as JSON.")] = False,
    model: common.ModelOption = None,
    contrast: cohort.CohortContrastOption = None,
    partial: cohort.PartialOption = None,
    tta: cohort.CohortTtaOption = None,
    force: cohort.ForceOption = None,
    xform: cohort.CohortXformOption = None,
    series: common.SeriesOption = None,
    participants: cohort.ParticipantsOption = None,
    norms: cohort.NormsOption = None,
    longitudinal: cohort.LongitudinalOption = None,
    save_parts: cohort.SavePartsOption = None,
    save_probabilities: cohort.SaveProbabilitiesOption = None,
    save_structures: cohort.SaveStructuresOption = None,
    replace_edited: cohort.ReplaceEditedOption = False,
    device: common.DeviceOption = "auto",
    threads: common.ThreadsOption = None,
    jobs: common.JobsOption = None,
    scheduler: common.SchedulerOption = None,
) -> None:
    """Segment both hippocampi: 17 left, 53 right. Exits with 1 if any scan failed."""
    cores.limit(threads)
    from hipposeg.io.recognise import is_image
    from hipposeg.pipeline.options import Options

    if is_image(output) or output.suffix.lower() == ".dcm":
        if len(scans) > 1 or scheduler:
            raise typer.BadParameter(
                "a cohort needs a folder, not one mask's name", param_hint="-o"
            )
        if any(
            [participants, norms, longitudinal, save_parts, save_probabilities, save_structures]
        ):
            raise typer.BadParameter(
                "--participants, --norms, --longitudinal and the --save options need -o FOLDER"
            )
        if qc and qc.suffix.lower() != ".png":
            raise typer.BadParameter("the name must end in .png", param_hint="--qc")
        images = {
            "parts": parts,
            "probabilities": probabilities,
            "structures": structures,
            ICV_MASK: icv_mask,
        }
        wanted = {kind: path for kind, path in images.items() if path}
        cores.reuse_freed_memory()
        import_nibabel_alone()
        options = Options(
            model,
            device,
            tta=bool(tta),
            force=bool(force),
            xform=None if xform in (None, "auto") else str(xform),
            series=series,
            contrast=str(contrast or Options.contrast),
            partial=bool(partial),
        )
        _one_scan(scans[0], options, output, wanted, qc, as_json, replace_edited)
        return
    if probabilities or parts or structures or icv_mask or qc:
        raise typer.BadParameter(
            "--probabilities, --parts, --structures, --icv-mask and --qc need -o MASK.nii.gz, for "
            "one scan; a cohort takes --save-probabilities, --save-parts and --save-structures"
        )
    run = cohort.open_cohort(output, threads).predict(
        scans,
        model=model,
        contrast=contrast,
        partial=partial,
        tta=tta,
        force=force,
        xform=xform,
        series=series,
        participants=participants,
        norms=norms,
        longitudinal=longitudinal,
        save_parts=save_parts,
        save_probabilities=save_probabilities,
        save_structures=save_structures,
        replace_edited=replace_edited,
        device=device,
        threads=threads,
        jobs=jobs,
        scheduler=scheduler,
    )
    cohort.finish(run, output, as_json)


def run_one(scan: Path, options: "Options", outputs: list[File]) -> "Result":
    """The pipeline, with the model loading while the scan is registered."""
    _check_outputs(scan, options, outputs)
    return _segment(scan, options)


def _check_outputs(scan: Path, options: "Options", outputs: list[File]) -> None:
    from hipposeg.io.source import source_files
    from hipposeg.models.catalogue import locate
    from hipposeg.store.owned import check_outputs

    check_outputs(outputs, [*source_files(scan, options.series), locate(options.model)])


def _segment(scan: Path, options: "Options") -> "Result":
    from hipposeg.models.backends import shared_model
    from hipposeg.models.intracranial import intracranial_model
    from hipposeg.pipeline import run as pipeline
    from hipposeg.pipeline.registration import prepare_template

    background = ThreadPoolExecutor(1)
    preparing = background.submit(prepare_template)
    scan_read = pipeline.read(scan, options)  # before the model, so a bad file is refused at once
    loading = background.submit(shared_model, options.model, options.device)
    loading_cranium = background.submit(intracranial_model)

    def model() -> "Model":
        loading_cranium.result()  # or the pipeline would load it a second time
        return loading.result()

    preparing.result()
    return pipeline.run(scan_read, model)


def _one_scan(
    scan: Path,
    options: "Options",
    mask: Path,
    extras: dict[str, Path],
    qc: File,
    as_json: bool,
    replace_edited: bool,
) -> None:
    from hipposeg.io.dicom_seg import check_source, is_segmentation_name
    from hipposeg.io.formats.nifti import check_image_name
    from hipposeg.models.weights import open_weights
    from hipposeg.pipeline.run import require_mask
    from hipposeg.store.outcome import record_of
    from hipposeg.store.owned import write_output
    from hipposeg.store.sidecar import describe
    from hipposeg.store.single import check_replaceable, save_image, save_mask

    _check_outputs(scan, options, [mask, *extras.values(), qc])
    if extras:
        open_weights(options.model).require(extras, "--")
    for path in (mask, *extras.values()):
        if path == mask and is_segmentation_name(mask):
            check_source(scan)
        else:
            check_image_name(path)
        check_replaceable(path, replace_edited)
    result = _segment(scan, options)
    record = record_of(result, scan)
    if qc:
        from hipposeg.report.overlay import draw

        write_output(qc, draw(result, QC_PIXELS, "PNG"))
    if result.kept_sides:
        for kind, path in extras.items():
            if kind == ICV_MASK and result.cranium.reason:
                complain("warning", f"{path} is not written. {result.cranium.reason}")
            else:
                save_image(result.extra(kind), path)
        save_mask(result, record, mask, scan)
    if as_json:
        paths = {"scan": str(scan), "mask": str(mask) if result.kept_sides else None}
        print(json.dumps(paths | describe(record), indent=1))
    common.say_notes(scan, result)
    require_mask(result, scan)
    if not as_json:
        for side in result.kept_sides:
            say(f"{side:<6} {record.measurement.volume_mm3(side):.0f} mm³")
        say(f"status {result.status}")
    for reason in result.reasons:
        complain("warning", f"{scan}: {reason}")
    if result.status == "failed":
        raise typer.Exit(1)
