"""Run a cohort: skip what is finished, store each outcome as it comes, then report."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from hipposeg.cohort.job import Job, fingerprint, process
from hipposeg.cohort.records import Record, Records
from hipposeg.cohort.workers import Finished, Work
from hipposeg.core.errors import HipposegError
from hipposeg.io.files import UNFINISHED, check_outputs, exclusive
from hipposeg.io.nifti import is_ours
from hipposeg.io.tables import write_table
from hipposeg.models.weights import open_weights
from hipposeg.pipeline.options import Options
from hipposeg.report.cohort_page import write_report

TABLE, REPORT = "volumes.csv", "report.html"
# New columns go just before `message`; none is ever renamed or removed.
COLUMNS = (
    *("scan", "status", "left_mm3", "right_mm3"),
    *("left_anterior_mm3", "left_posterior_mm3", "right_anterior_mm3", "right_posterior_mm3"),
    *("asymmetry", "head_size_mm3", "quality", "model", "mask", "format_version", "message"),
)


def run_cohort(
    jobs: list[Job],
    output: Path,
    options: Options,
    share_out: Callable[[Work, list[Job]], Finished],
    on_done: Callable[[Record, bool], None],
) -> None:
    """`on_done` gets each scan's record, and whether an earlier call had finished it."""
    records, model = Records(output), open_weights(options.model).digest
    _check_targets(jobs, output)
    drafts = list(output.rglob(UNFINISHED))
    earlier, to_do = records.all(), []
    for job in jobs:
        record = earlier.get(job.mask)
        if (
            record
            and record["fingerprint"]
            and record["fingerprint"] == fingerprint(job.scan, options, model)
            and records.mask_is_intact(record)
        ):
            on_done(records.link(record, job), True)
        else:
            to_do.append(job)
    if options.model and Path(options.model).is_file():  # workers may start in another folder
        options = replace(options, model=Path(options.model).absolute())
    try:
        work = partial(process, options=options, model_identity=model)
        for job, outcome in share_out(work, to_do) if to_do else ():
            on_done(records.store(job, outcome, model), False)
    except (HipposegError, KeyboardInterrupt):
        with suppress(HipposegError):  # keep the table true to the masks, if the disk allows
            if (output / TABLE).exists():
                _publish(records, jobs, drafts)
        raise
    _publish(records, jobs, drafts)


def _check_targets(jobs: list[Job], output: Path) -> None:
    if output.exists() and not output.is_dir():
        raise HipposegError("is a file. Give a folder for a cohort's results.", output)
    masks = [output / job.mask for job in jobs]
    check_outputs([*masks, output / TABLE, output / REPORT], [job.scan for job in jobs])
    foreign = [mask for mask in masks if mask.exists() and not is_ours(mask)]
    if not Records(output).folder.exists():
        foreign += [path for path in (output / TABLE, output / REPORT) if path.exists()]
    if foreign:
        raise HipposegError(
            "is in the way, and hipposeg did not write it. Move it or choose another folder.",
            foreign[0],
        )


def _publish(records: Records, jobs: list[Job], drafts: list[Path]) -> None:
    """Earlier calls' rows stay while their mask (or, if they have none, their scan) exists."""
    current = {job.mask for job in jobs}
    with exclusive(records.folder / "lock", wait=True):
        for draft in drafts:  # they were here before this call began, so their writer is dead
            draft.unlink(missing_ok=True)
        kept = [
            record
            for mask, record in records.all().items()
            if mask in current
            or (records.output / mask if record["mask_digest"] else Path(record["source"])).exists()
        ]
        kept.sort(key=lambda record: record["name"])
        rows = [
            record["row"]
            | {"scan": record["name"], "mask": record["mask_digest"] and record["mask"]}
            | {"format_version": record["format_version"]}
            for record in kept
        ]
        write_table(records.output / TABLE, COLUMNS, rows)
        write_report(records.output / REPORT, rows, [records.picture(r["mask"]) for r in kept])
