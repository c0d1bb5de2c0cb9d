"""Decide, before any work, which scans need segmenting, and that nothing of value is in the way."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from hipposeg import __version__
from hipposeg.cohort.choices import Choices
from hipposeg.cohort.job import Job
from hipposeg.cohort.planning.plan import Plan
from hipposeg.core.errors import HipposegError
from hipposeg.core.wording import some_of
from hipposeg.io.files import check_distinct
from hipposeg.io.source import Source, is_same_series
from hipposeg.store.entries import MaskState, check_mask
from hipposeg.store.layout import REPORT, TABLE, extra_name
from hipposeg.store.masks import is_in_the_way
from hipposeg.store.records import Record, Records

Content = Callable[[Source], str | None]  # `Source.digest`, which is slow enough to remember


@dataclass
class Triage:
    to_do: list[Job] = field(default_factory=list)
    kept: dict[Job, Record] = field(default_factory=dict)  # with the records that they should have
    # Edited masks whose scans have taken other scans' names: each record, and what it becomes.
    moves: list[tuple[Record, Record]] = field(default_factory=list)
    ended: list[Record] = field(default_factory=list)  # their scans are gone, or have another row
    notes: list[str] = field(default_factory=list)


def triage(plan: Plan, records: Records, choices: Choices) -> Triage:
    jobs = [choices.settle(job, records.by_mask.get(job.mask)) for job in plan.jobs]
    _check_targets(jobs, records)
    work, content = Triage(), cache(Source.digest)
    _follow_contents(jobs, records, content, work)
    moved_away = {old.mask for old, _ in work.moves}
    moved_in = {new.mask: new for _, new in work.moves}
    judged = [record for record in records.by_mask.values() if record.content]
    parents = {folder for record in judged for folder in records.source_of(record).path.parents}
    held_back, other_contrast = 0, []
    for job in jobs:
        record = None if job.mask in moved_away else records.by_mask.get(job.mask)
        if job.mask in moved_in:
            work.kept[job] = replace(moved_in[job.mask], extras={})
        elif record is None:
            if job.scan in parents and not os.access(job.scan, os.R_OK | os.X_OK):
                work.notes.append(f"{job.name} is out of reach. Its earlier rows are kept.")
            else:
                work.to_do.append(job)
        else:
            state, record = check_mask(records, record)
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
                held_back += keep and not is_current
            else:
                keep = is_current
            if not keep:
                work.to_do.append(job)
                continue
            if found and record.content:
                record = replace(record, scan_changed=found != record.content)
            if is_current:  # so that the cohort remembers options that changed nothing here
                record = replace(record, options=replace(job.options, model=record.options.model))
            work.kept[job] = job.placed(record, record, records)
    if held_back:
        work.notes.append(
            f"Edited masks are kept, so {held_back} of the scans went without this call's model or "
            "options. --replace-edited would draw them again."
        )
    if other_contrast:
        work.notes.append(
            f"These have another contrast, and keep their masks: {some_of(other_contrast)}."
        )
    work.ended += _lost_failures(plan, records)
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


def _follow_contents(jobs: Sequence[Job], records: Records, content: Content, work: Triage) -> None:
    """Find the records whose scans now lie under other scans' names, as after a swap.

    An edited mask moves to its scan's new name. Any other is drawn there afresh.
    """
    by_content, masks = defaultdict(list), {job.mask for job in jobs}
    for job in jobs if records.by_mask else ():
        if not job.problem and (found := content(job.source)):
            by_content[found, job.series].append(job)
    for stored in records.by_mask.values():
        holders = by_content.get((stored.content or "", stored.series))
        if not holders or (now := content(source := records.source_of(stored))) == stored.content:
            continue
        if now is None and (stored.mask in masks or not os.access(source.path.parent, os.R_OK)):
            continue  # it has only been renamed, or is out of reach
        state, record = check_mask(records, stored)
        if state is MaskState.EDITED:
            for job in holders:
                if job.mask != record.mask and not _has_own_edit(job, record, records):
                    moved = job.placed(record, records.by_mask.get(job.mask), records)
                    work.moves.append((record, replace(moved, scan_changed=False)))
                    holders.remove(job)
                    break
        elif state is not MaskState.UNREADABLE and record.mask not in masks:
            is_new_there = (records.by_mask.get(job.mask) for job in holders)
            if any(not other or other.content != record.content for other in is_new_there):
                work.ended.append(record)
    # An edit never makes way unless it moves on itself.
    while blocked := [
        move
        for move in work.moves
        if (target := records.by_mask.get(move[1].mask))
        and check_mask(records, target)[0] in (MaskState.EDITED, MaskState.UNREADABLE)
        and all(old.mask != target.mask for old, _ in work.moves)
    ]:
        work.moves = [move for move in work.moves if move not in blocked]
    work.notes = [f"The edited mask {a.mask} follows its scan, to {b.mask}." for a, b in work.moves]


def _has_own_edit(job: Job, record: Record, records: Records) -> bool:
    own = records.by_mask.get(job.mask)
    return bool(own and own.content == record.content and check_mask(records, own)[1].real_edit)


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
