"""Which of a call's scans the folder already knows, though they may have moved or been renamed."""

import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from hipposeg.cohort.job import Job
from hipposeg.io.recognise import stem
from hipposeg.io.source import Source, is_same_series
from hipposeg.store.records import Record, Records


class Rule(NamedTuple):
    """A job and a record are one scan's if their keys are equal and not None, and they `fit`."""

    job_key: Callable[[Job], Hashable]
    record_key: Callable[[Record], Hashable]
    fit: Callable[[Job, Record], bool] = lambda _job, _record: True


def earlier_masks(jobs: Sequence[Job], records: Records) -> dict[Job, str]:
    """The mask's name for each job that has a record. No record goes to two jobs."""
    matched: dict[Job, str] = {}
    free = dict(records.by_mask)
    for rule in _rules(records).values():
        candidates = defaultdict(list)
        for record in free.values() if len(matched) < len(jobs) else ():
            if (key := rule.record_key(record)) is not None:
                candidates[key].append(record)
        for job in (job for job in jobs if candidates and job not in matched):
            for record in candidates.get(rule.job_key(job), ()):
                if record.mask in free and rule.fit(job, record):
                    matched[job] = free.pop(record.mask).mask
                    break
    return matched


def _rules(records: Records) -> dict[str, Rule]:
    """By what each recognises, with the surest first."""
    real_folder, content = cache(os.path.realpath), cache(Source.digest)

    def place(path: Path) -> Hashable:
        """A linked folder is the folder that it leads to, but a linked scan keeps its own name."""
        return real_folder(path.parent), path.name

    def place_of(record: Record) -> Hashable:
        return place(records.source_of(record).path)

    def is_gone(record: Record) -> bool:
        return not os.path.lexists(records.source_of(record).path)

    def lost_content(record: Record) -> str | None:
        return record.content if is_gone(record) or records.is_left_behind(record) else None

    def without_format(path: Path) -> Hashable:
        return real_folder(path.parent), stem(path)

    return {
        "the same place and series": Rule(
            lambda job: (place(job.scan), job.options.series),
            lambda record: (place_of(record), record.options.series),
        ),
        "the same series, asked for in another way": Rule(
            lambda job: place(job.scan),
            lambda record: place_of(record) if record.content else None,
            lambda job, record: is_same_series(job.source, records.source_of(record)),
        ),
        "the same place, with another --series": Rule(
            lambda job: (place(job.scan), job.series),
            lambda record: (place_of(record), record.series),
        ),
        "the place that it had before its study was copied": Rule(
            lambda job: (place(job.scan), job.series),
            lambda record: (place(Path(record.source)), record.series),
        ),
        "a DICOM folder that held one series, and has gained others": Rule(
            lambda job: place(job.scan), lambda record: None if record.series else place_of(record)
        ),
        "the same content and name, in a folder that was copied": Rule(
            lambda job: job.name,
            lambda record: record.name if record.home != str(records.home) else None,
            lambda job, record: bool(record.content) and record.content == content(job.source),
        ),
        # This comes before renaming, so that scans which are alike keep their own masks.
        "moved": Rule(
            lambda job: (content(job.source), job.series, job.scan.name),
            lambda r: (found := lost_content(r)) and (found, r.series, Path(r.source).name),
        ),
        "renamed": Rule(
            lambda job: (content(job.source), job.series),
            lambda record: (found := lost_content(record)) and (found, record.series),
        ),
        "compressed, or converted to another format": Rule(
            lambda job: (without_format(job.scan), job.series),
            lambda r: (without_format(records.source_of(r).path), r.series) if is_gone(r) else None,
        ),
    }
