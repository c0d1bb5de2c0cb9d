"""Write one scan's outcome into the cohort's folder. The caller holds the folder's lock."""

import os
import time
from dataclasses import replace
from pathlib import Path

from hipposeg.cohort.entries import MaskState, check_mask, completed, ids_of
from hipposeg.cohort.job import Job, Outcome, scan_digest
from hipposeg.cohort.planning.names import EXTRAS, extra_name, with_masks
from hipposeg.cohort.records import Record, Records
from hipposeg.cohort.running.triage import Request, is_in_the_way
from hipposeg.cohort.sidecar import describe, remove_sidecar, write_sidecar
from hipposeg.core.errors import HipposegError
from hipposeg.io.files import digest, digest_of, write_atomic
from hipposeg.models.catalogue import name_of


def with_free_mask(job: Job, records: Records) -> Job:
    """For a scan that had no record: another call may have taken its mask's name since."""
    rival = records.on_disk(job.mask)
    if rival and job.folders is not None:
        for record in records.refresh().by_mask.values():
            if (records.scan_of(record), record.series) == (job.scan, job.series):
                return replace(job, mask=record.mask)
        (job,) = with_masks([job], {}, records.by_mask)
    return job


def store(job: Job, outcome: Outcome, records: Records, request: Request) -> bool:
    """Returns False, and writes nothing, where that would lose an edit or a sound earlier mask.

    The sidecar goes first and the record last, so a mask that a kill leaves without its record is
    still known to be hipposeg's own.
    """
    mask, earlier = records.output / job.mask, records.on_disk(job.mask)
    if earlier and _must_stay(earlier, job, outcome, records, request):
        return False
    if not earlier and is_in_the_way(mask):
        if not outcome.mask:
            return False
        raise HipposegError("is in the way, and may hold someone's work. Move it.", mask)
    record = Record(
        job.mask,
        digest_of(outcome.mask) if outcome.mask else None,
        outcome.fingerprint,
        outcome.row | {"model": request.model.digest},
        str(job.scan),
        earlier.name if earlier else job.name,
        former_names=earlier.former_names if earlier else [],
        added=earlier.added if earlier else time.time(),
        model_file=None if name_of(request.model.digest) else request.model.choice,
        grid=outcome.grid,
        sides=outcome.sides,
        extras=_store_extras(job.mask, outcome, earlier, records.output),
    )
    record = relinked(record, job, records)
    if outcome.mask:
        row = completed(record.row, job.scan, record.fingerprint)
        write_sidecar(mask, describe(row, record.fingerprint), record.mask_digest)
        write_atomic(mask, outcome.mask)
    elif os.path.lexists(mask):  # of the scan or the options that were here before
        mask.unlink()
        remove_sidecar(mask)
    if outcome.picture:
        write_atomic(records.picture(job.mask), outcome.picture)
    else:
        records.picture(job.mask).unlink(missing_ok=True)
    records.save(record)
    return True


def relinked(record: Record, job: Job, records: Records) -> Record:
    """The record under the name and the place that its scan now has."""
    former = [name for name in (*record.former_names, record.name) if name != job.name]
    model_file = record.model_file
    if model_file and record.home:
        model_file = str(records.follow(model_file, record.home))
    return replace(
        record,
        row=record.row | ids_of(job.scan),
        source=str(job.scan),
        name=job.name,
        home=str(records.home),
        series=job.series,
        former_names=former,
        model_file=model_file,
    )


def _must_stay(
    earlier: Record, job: Job, outcome: Outcome, records: Records, request: Request
) -> bool:
    """The mask is looked at again, since it may have been edited while the scan was at work."""
    state, _ = check_mask(records, earlier)
    if state is MaskState.EDITED:
        return not (request.replace_edited and outcome.mask)
    if state is MaskState.AS_DRAWN and earlier.mask_digest and not outcome.fingerprint:
        # No verdict came, so the fault may be a worker's, the network's or an option's.
        return scan_digest(job.scan, earlier.option("series")) in (None, earlier.content)
    return state is MaskState.UNREADABLE


def _store_extras(
    mask: str, outcome: Outcome, earlier: Record | None, output: Path
) -> dict[str, str]:
    """Those of an earlier mask go with it. One that someone has changed stays, and is not ours."""
    stored = {}
    for kind in EXTRAS:
        path, content = output / extra_name(mask, kind), outcome.extras.get(kind)
        ours = {earlier and earlier.extras.get(kind), content and digest_of(content)}
        if path.exists() and digest([path]) not in ours:
            if content:
                raise HipposegError("is in the way, and may hold someone's work. Move it.", path)
        elif content:
            write_atomic(path, content)
            stored[kind] = digest_of(content)
        elif path.exists():
            path.unlink()
    return stored
