"""Decide, before any work, which scans need segmenting, and that nothing of value is in the way."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from hipposeg import __version__
from hipposeg.cohort.entries import MaskState, check_mask
from hipposeg.cohort.job import Job, scan_digest
from hipposeg.cohort.model_source import CohortModel
from hipposeg.cohort.planning.names import REPORT, TABLE, extra_name
from hipposeg.cohort.planning.series import is_same_series
from hipposeg.cohort.records import Record, Records
from hipposeg.cohort.sidecar import drawn_digest
from hipposeg.core.errors import HipposegError
from hipposeg.io.files import check_outputs, digest
from hipposeg.pipeline.options import Options


@dataclass(frozen=True)
class Request:
    """What one call asks of a cohort."""

    options: Options
    model: CohortModel
    extras: tuple[str, ...] = ()  # of `names.EXTRAS`
    replace_edited: bool = False


@dataclass
class Triage:
    to_do: list[Job] = field(default_factory=list)
    kept: dict[Job, Record] = field(default_factory=dict)  # with the records that they should have
    notes: list[str] = field(default_factory=list)


def triage(jobs: Sequence[Job], records: Records, request: Request) -> Triage:
    _check_targets(jobs, records, request.extras)
    sorted_out, held_back = Triage(), 0
    finished = [record for record in records.by_mask.values() if record.fingerprint]
    parents = {folder for record in finished for folder in records.scan_of(record).parents}
    for job in jobs:
        record = records.by_mask.get(job.mask)
        if record is None:
            if job.scan in parents and not os.access(job.scan, os.R_OK | os.X_OK):
                sorted_out.notes.append(f"{job.name} is out of reach. Its earlier rows are kept.")
            else:
                sorted_out.to_do.append(job)
            continue
        options = job.options(request.options)
        state, edit = check_mask(records, record)
        content = None if job.problem else scan_digest(job.scan, record.option("series"))
        is_current = (
            content == record.content
            and _is_current(record, options, request, records)
            and is_same_series(job.scan, record, options)
        )
        if state is MaskState.GONE:
            keep = False
        elif state is MaskState.UNREADABLE or (content is None and (record.fingerprint or edit)):
            keep = True
        elif state is MaskState.EDITED:
            keep = not request.replace_edited
            held_back += keep and not is_current
        else:
            keep = is_current
        if keep:
            changed = content != record.content if content and record.content else None
            scan_changed = record.scan_changed if changed is None else changed
            sorted_out.kept[job] = replace(record, scan_changed=scan_changed)
        else:
            sorted_out.to_do.append(job)
    if held_back:
        sorted_out.notes.append(
            f"Edited masks are kept, so {held_back} of the scans went without this call's model or "
            "options. --replace-edited would draw them again."
        )
    return sorted_out


def _is_current(record: Record, options: Options, request: Request, records: Records) -> bool:
    """Whether a record already gives what is asked of its scan.

    A newer hipposeg alone changes no mask, but it has another try at a scan that has none.
    """
    if not record.fingerprint:
        return False
    settings = ["tta", "xform"]
    if record.row["status"] == "failed":
        settings += ["force", "partial", "contrast"]
    elif options.contrast not in ("auto", record.row.get("contrast", "t1")):
        return False
    if any(record.option(name) != getattr(options, name) for name in settings):
        return False
    same_model: bool = record.fingerprint["model"] == request.model.digest
    if not record.mask_digest:
        return same_model and record.fingerprint["hipposeg"] == __version__
    extras = (records.output / extra_name(record.mask, kind) for kind in request.extras)
    has_extras = set(request.extras) <= set(record.extras) and all(map(os.path.lexists, extras))
    return has_extras and (same_model or not request.model.is_named)


def _check_targets(jobs: Sequence[Job], records: Records, extras: Sequence[str]) -> None:
    output = records.output
    if output.exists() and not output.is_dir():
        raise HipposegError("is a file. Give a folder for a cohort's results.", output)
    jobs = [job for job in jobs if not job.problem]
    names = [job.mask for job in jobs]
    names += [extra_name(job.mask, kind) for job in jobs for kind in extras]
    check_outputs([output / name for name in (*names, TABLE, REPORT)], [job.scan for job in jobs])
    unknown = [output / job.mask for job in jobs if job.mask not in records.by_mask]
    foreign = [mask for mask in unknown if is_in_the_way(mask)]
    if not records.folder.exists():
        foreign += [path for path in (output / TABLE, output / REPORT) if path.exists()]
    if foreign:
        raise HipposegError(
            "is in the way, and may hold someone's work. Move it or choose another folder.",
            foreign[0],
        )


def is_in_the_way(mask: Path) -> bool:
    """Whether a file that has no record must not be replaced. Its sidecar can vouch for it."""
    try:
        return digest([mask]) != drawn_digest(mask)
    except OSError:
        return os.path.lexists(mask)
