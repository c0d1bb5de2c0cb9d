"""Find the scans that now lie under other masks' names, as after a swap or a renaming in BIDS."""

import os
from collections import defaultdict, deque
from collections.abc import Callable, Sequence

from hipposeg.cohort.job import Job
from hipposeg.io.source import Source
from hipposeg.store.entries import MaskState, check_mask
from hipposeg.store.records import Record, Records

Content = Callable[[Source], str | None]  # `Source.digest`, which is slow enough to remember


def new_places(jobs: Sequence[Job], records: Records, content: Content) -> dict[str, Job]:
    """For each mask that should follow its scan, the job that has that scan now."""
    if not records.by_mask:
        return {}
    scans = {job.mask: None if job.problem else content(job.source) for job in jobs}
    # By content and series: the jobs that have no result for their scan, and those that have one.
    lacking: dict[object, deque[Job]] = defaultdict(deque)
    having: dict[object, deque[Job]] = defaultdict(deque)
    for job in (job for job in jobs if scans[job.mask]):
        own = records.by_mask.get(job.mask)
        has_result = own and own.content == scans[job.mask]
        (having if has_result else lacking)[scans[job.mask], job.series].append(job)
    places = {}
    for mask, record in records.by_mask.items():
        key, source = (record.content, record.series), records.source_of(record)
        # A job whose file cannot be read may still have its own scan.
        is_in_place = mask in scans and scans[mask] in (None, record.content)
        if is_in_place or not (lacking[key] or having[key]):
            continue
        if content(source) == record.content and not records.is_left_behind(record):
            continue
        state = check_mask(records, record)[0]
        if lacking[key] and state in (MaskState.AS_DRAWN, MaskState.EDITED):
            places[mask] = lacking[key].popleft()
        elif state is MaskState.EDITED and _is_gone(source, record, content):
            places[mask] = having[key].popleft()  # a copy of the scan is all that is left of it
    return _without_blocked(places, records)


def _is_gone(source: Source, record: Record, content: Content) -> bool:
    """Whether a scan was deleted or replaced, and is not just out of reach."""
    return content(source) != record.content and os.access(source.path.parent, os.R_OK)


def _without_blocked(places: dict[str, Job], records: Records) -> dict[str, Job]:
    """An edit never makes way unless it moves on itself, which may hold up a chain of moves."""
    arriving = {job.mask: mask for mask, job in places.items()}
    staying = [mask for mask in arriving if mask not in places]
    while staying:
        mask = staying.pop()
        record = records.by_mask.get(mask) if mask in arriving else None
        if record and check_mask(records, record)[0] in (MaskState.EDITED, MaskState.UNREADABLE):
            del places[arriving[mask]]
            staying.append(arriving[mask])
    return places
