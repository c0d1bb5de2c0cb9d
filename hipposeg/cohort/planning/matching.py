"""Which of a call's scans the folder already knows, though they may have moved or been renamed."""

import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from pathlib import Path

from hipposeg.cohort.job import Job, scan_digest
from hipposeg.cohort.planning.series import is_same_series
from hipposeg.cohort.records import Record, Records
from hipposeg.pipeline.options import Options


def earlier_masks(jobs: Sequence[Job], records: Records, options: Options) -> dict[Job, str]:
    """The mask's name for each job that has a record. No record goes to two jobs."""
    matched: dict[Job, str] = {}
    free = dict(records.by_mask)
    real_folder = cache(os.path.realpath)

    def place(path: Path) -> Hashable:
        """A linked folder is the folder that it leads to, but a linked scan keeps its own name."""
        return real_folder(path.parent), path.name

    def match(
        of_job: Callable[[Job], Hashable],
        of_record: Callable[[Record], Hashable],
        fits: Callable[[Job, Record], bool] = lambda _job, _record: True,
    ) -> None:
        """Pair the jobs and records that are left, where their keys are equal and not None."""
        candidates = defaultdict(list)
        for record in free.values() if len(matched) < len(jobs) else ():
            if (key := of_record(record)) is not None:
                candidates[key].append(record)
        for job in (job for job in jobs if candidates and job not in matched):
            for record in candidates.get(of_job(job), ()):
                if record.mask in free and fits(job, record):
                    matched[job] = free.pop(record.mask).mask
                    break

    def job_key(job: Job) -> Hashable:
        return place(job.scan), job.series

    def lost_content(record: Record) -> str | None:
        """A record that began in format 1 cannot always tell that its folder is a copy."""
        is_lost = not os.path.lexists(records.scan_of(record))
        return record.content if is_lost or not record.added else None

    def has_moved(job: Job, record: Record) -> bool:
        was = records.scan_of(record)
        if os.path.lexists(was):
            return job.name == record.name
        return job.scan.name == was.name or os.access(was.parent, os.R_OK)  # moved, or renamed

    match(
        lambda j: place(j.scan),
        lambda r: place(records.scan_of(r)),
        lambda j, r: (j.series or options.series) == r.option("series"),
    )
    match(
        lambda j: place(j.scan),
        lambda r: place(records.scan_of(r)) if r.fingerprint else None,
        lambda j, r: is_same_series(j.scan, r, j.options(options)),
    )
    match(job_key, lambda r: (place(records.scan_of(r)), r.series))
    match(job_key, lambda r: (place(Path(r.source)), r.series))
    # A DICOM folder that held one series and has gained others.
    match(lambda j: place(j.scan), lambda r: None if r.series else place(records.scan_of(r)))
    content = cache(lambda job: scan_digest(job.scan, job.series or options.series))
    # Scans that are byte for byte alike keep their own masks if they kept their names.
    match(
        content, lost_content, lambda j, r: has_moved(j, r) and Path(r.source).name == j.scan.name
    )
    match(content, lost_content, has_moved)
    return matched
