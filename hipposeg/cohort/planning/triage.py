"""Decide, before any work, which scans need segmenting, and that nothing of value is in the way."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from hipposeg import __version__
from hipposeg.cohort.choices import Choices
from hipposeg.cohort.job import Job
from hipposeg.cohort.planning.following import new_places
from hipposeg.cohort.planning.plan import Plan
from hipposeg.core.errors import HipposegError
from hipposeg.core.wording import some_of
from hipposeg.io.files import check_distinct
from hipposeg.io.source import Source, is_same_series
from hipposeg.store.entries import MaskState, check_mask
from hipposeg.store.layout import REPORT, TABLE, extra_name
from hipposeg.store.masks import is_in_the_way
from hipposeg.store.records import Record, Records


@dataclass
class Triage:
    to_do: list[Job] = field(default_factory=list)
    kept: dict[Job, Record] = field(default_factory=dict)  # with the records that they should have
    # Masks whose scans have taken other names: each stored record, and what it becomes.
    moves: list[tuple[Record, Record]] = field(default_factory=list)
    ended: list[Record] = field(default_factory=list)  # failures whose inputs are gone
    renames: bool = False  # whether any row that is kept gets another name
    notes: list[str] = field(default_factory=list)


def triage(plan: Plan, records: Records, choices: Choices) -> Triage:
    work, content = Triage(), cache(Source.digest)
    jobs = [choices.settle(job, records.by_mask.get(job.mask)) for job in plan.jobs]
    places = new_places(jobs, records, content)
    # Each job's record, by the job's mask. One that is to move still names its present mask.
    known = {mask: record for mask, record in records.by_mask.items() if mask not in places}
    for mask, job in places.items():
        known[job.mask] = old = records.by_mask[mask]
        work.moves.append((old, replace(job.placed(old, old, records), scan_changed=False)))
    if places:
        jobs = [choices.settle(job, known.get(job.mask)) for job in plan.jobs]
        moved = [f"{mask} to {job.mask}" for mask, job in places.items()]
        work.notes.append(f"Masks follow their scans to new names: {some_of(moved)}.")
    _check_targets(jobs, records)
    judged = [record for record in records.by_mask.values() if record.content]
    parents = {folder for record in judged for folder in records.source_of(record).path.parents}
    held_back, other_contrast = 0, []
    for job in jobs:
        if job.mask not in known:
            if job.scan in parents and not os.access(job.scan, os.R_OK | os.X_OK):
                work.notes.append(f"{job.name} is out of reach. Its earlier rows are kept.")
            else:
                work.to_do.append(job)
            continue
        state, record = check_mask(records, known[job.mask])
        as_read = record.options.source(job.scan)
        found = None if job.problem else content(as_read)
        is_same_scan = found == record.content and is_same_series(job.source, as_read)
        if is_same_scan and _has_other_contrast(job, record):
            other_contrast.append(job.name)
            job = replace(job, options=replace(job.options, contrast=as_read.contrast))
        is_current = is_same_scan and _is_current(record, job, choices, records)
        if state is MaskState.GONE:
            keep = False
        elif state is MaskState.UNREADABLE or (not found and (record.content or record.edit)):
            keep = True
        elif state is MaskState.EDITED:
            keep = not choices.call.replace_edited
            held_back += keep and not is_current and found == record.content
        else:
            keep = is_current
        if not keep:
            work.to_do.append(job)
            continue
        if found and record.content:
            record = replace(record, scan_changed=found != record.content)
        if found and (record.header is None or record.scan_changed):
            record = replace(record, header=as_read.header())
        if is_current:  # so that the cohort remembers options that changed nothing here
            record = replace(record, options=replace(job.options, model=record.options.model))
        work.kept[job] = job.placed(record, record, records)
        work.renames |= (record.name, record.source) != (job.name, str(job.scan))
    if held_back:
        work.notes.append(
            f"Edited masks are kept, so {held_back} of the scans went without this call's model or "
            "options. --replace-edited would draw them again."
        )
    if other_contrast:
        work.notes.append(
            f"These have another contrast, and keep their masks: {some_of(other_contrast)}."
        )
    work.ended = [lost for lost in _lost_failures(plan, records) if lost.mask not in places]
    return work


def _has_other_contrast(job: Job, record: Record) -> bool:
    """A scan's contrast is a fact, so asking for another one is no reason to delete its mask."""
    known = record.measurement
    is_sound = bool(record.mask_digest) and set(known.side_statuses.values()) != {"failed"}
    is_asked = job.options.contrast not in ("auto", known.contrast, record.options.contrast)
    return is_sound and is_asked


def _is_current(record: Record, job: Job, choices: Choices, records: Records) -> bool:
    """Whether a record already gives what is asked of its scan.

    A newer hipposeg alone changes no mask, but it has another try at a scan that has none.
    """
    settings = ["tta", "xform"]
    if record.measurement.status == "failed":
        settings += ["force", "partial", "contrast"]
    if not record.content or any(
        getattr(record.options, name) != getattr(job.options, name) for name in settings
    ):
        return False
    same_model = record.model == choices.model.digest
    if not record.mask_digest:
        return same_model and record.checked_by == __version__
    has_extras = all(
        kind in record.extras and os.path.lexists(records.output / extra_name(record.mask, kind))
        for kind in choices.call.extras
    )
    return has_extras and (same_model or not choices.model.is_named)


def _lost_failures(plan: Plan, records: Records) -> list[Record]:
    """The records without a mask whose inputs are no longer there."""
    current, searched, lost = {job.mask for job in plan.jobs}, set(plan.searched), []
    for record in records.by_mask.values():
        if record.mask in current or record.mask_digest:
            continue
        scan = records.source_of(record).path
        if os.path.lexists(scan):  # a folder that stood for what could not be found in it
            is_over = not record.content and os.path.isdir(scan)  # noqa: PTH112
            is_over = is_over and not searched.isdisjoint([scan, *scan.parents])
        else:  # deleted, unless its whole folder is out of reach
            is_over = not record.content or os.access(scan.parent, os.R_OK)
        if is_over and not os.path.lexists(records.output / record.mask):
            lost.append(record)
    return lost


def _check_targets(jobs: Sequence[Job], records: Records) -> None:
    output = records.output
    if output.exists() and not output.is_dir():
        raise HipposegError("is a file. Give a folder for a cohort's results.", output)
    jobs = [job for job in jobs if not job.problem]
    names = [job.mask for job in jobs]
    names += [extra_name(job.mask, kind) for job in jobs for kind in job.extras]
    check_distinct([output / name for name in (*names, TABLE, REPORT)], [job.scan for job in jobs])
    unknown = [output / job.mask for job in jobs if job.mask not in records.by_mask]
    foreign = [mask for mask in unknown if is_in_the_way(mask)]
    if not records.folder.exists():
        foreign += [path for path in (output / TABLE, output / REPORT) if path.exists()]
    if foreign:
        raise HipposegError(
            "is in the way, and may hold someone's work. Move it or choose another folder.",
            foreign[0],
        )
