"""Run a cohort: keep what is finished, share out the rest, and store each outcome as it comes."""

import logging
import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from hipposeg.cohort.decisions import REVIEW_FILE, decide
from hipposeg.cohort.entries import entries_of
from hipposeg.cohort.job import Job, Outcome, Row, failure
from hipposeg.cohort.model_source import model_for
from hipposeg.cohort.planning.plan import Plan
from hipposeg.cohort.records import Records
from hipposeg.cohort.running.process import process
from hipposeg.cohort.running.store import relinked, store, with_free_mask
from hipposeg.cohort.running.triage import Request, Triage
from hipposeg.cohort.workers import DIED, Workers
from hipposeg.io.files import UNFINISHED

log = logging.getLogger(__name__)


class Done(NamedTuple):
    job: Job  # with the mask's name that it got in the end
    row: Row
    is_stored: bool  # False if the scan's earlier result had to stay


def run_cohort(
    plan: Plan, work: Triage, records: Records, request: Request, workers: Workers
) -> Iterator[Done]:
    """Do the jobs that `triage` left to do. The caller then writes the table, with `publish`."""
    drafts = list(records.output.rglob(UNFINISHED))
    if work.to_do and (records.output / REVIEW_FILE).exists():
        decide(records.output, entries_of(records))  # ties each decision to the mask it was about
    if records.by_mask:
        with records.locked():
            _tidy(plan, work, records)
    known = set(records.by_mask)
    for job, outcome in _outcomes(work.to_do, request, records, workers):
        with records.locked():
            job = job if job.mask in known else with_free_mask(job, records)
            is_stored = store(job, outcome, records, request)
        log.info("%s: %s, as %s", job.name, outcome.row["status"], job.mask)
        yield Done(job, outcome.row, is_stored)
    if drafts:
        with records.locked():
            for draft in drafts:  # they were here before this call began, so their writer is dead
                draft.unlink(missing_ok=True)


def _outcomes(
    jobs: list[Job], request: Request, records: Records, workers: Workers
) -> Iterator[tuple[Job, Outcome]]:
    yield from ((job, failure(job.problem)) for job in jobs if job.problem)
    if jobs := [job for job in jobs if not job.problem]:
        options = replace(request.options, model=request.model.require(records.output))
        with model_for(options, workers.is_local) as load_model:
            work = partial(
                process,
                options=options,
                model_digest=request.model.digest,
                load_model=load_model,
                extras=request.extras,
            )
            for job, outcome in workers.share_out(work, jobs):
                yield job, outcome or failure(DIED)


def _tidy(plan: Plan, work: Triage, records: Records) -> None:
    """Note where the kept scans are now, and forget the failed inputs that are no longer there."""
    for job, record in work.kept.items():
        earlier, linked = records.by_mask[job.mask], relinked(record, job, records)
        if linked != earlier and records.on_disk(job.mask) == earlier:
            records.save(linked)
    current, searched = {job.mask for job in plan.jobs}, set(plan.searched)
    for record in list(records.by_mask.values()):
        if record.mask in current or record.mask_digest:
            continue
        scan = records.scan_of(record)
        if os.path.lexists(scan):  # a folder that stood for what could not be found in it
            is_over = not record.fingerprint and os.path.isdir(scan)  # noqa: PTH112
            is_over = is_over and not searched.isdisjoint([scan, *scan.parents])
        else:  # deleted, unless its whole folder is out of reach
            is_over = not record.fingerprint or os.access(scan.parent, os.R_OK)
        if is_over and not os.path.lexists(records.output / record.mask):
            records.remove(record)
