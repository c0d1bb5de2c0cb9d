"""Turn what the user gave into jobs, so that every input gets a row or is named."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from hipposeg.cohort.job import Job
from hipposeg.cohort.planning.matching import earlier_masks
from hipposeg.cohort.planning.names import with_masks
from hipposeg.core.errors import HipposegError
from hipposeg.io.discover.search import Found, Search, find_scans
from hipposeg.io.files import absolute
from hipposeg.io.recognise import FORMATS, is_zip
from hipposeg.io.source import name_with_series
from hipposeg.io.walk import Skipped
from hipposeg.pipeline.options import Options
from hipposeg.store.records import Records


@dataclass(frozen=True)
class Plan:
    jobs: list[Job]
    searched: list[Path] = field(default_factory=list)  # absolute: the folders that were searched
    left_out: list[Skipped] = field(default_factory=list)  # what gets no row, and why


def plan(inputs: Sequence[Path], records: Records, options: Options) -> Plan:
    """A scan's mask keeps its path below the folder given, or its name from an earlier call."""
    jobs: dict[tuple[Path, str | None], Job] = {}
    left_out = []
    for given in inputs:
        search = _search(given, records.output, options)
        left_out += search.left_out
        for job in _jobs(given, search, options):
            first = jobs.setdefault((job.scan, job.series), job)
            if job.problem and job.problem != first.problem:  # a DICOM folder of several studies
                left_out.append(Skipped(Path(job.name), job.problem))
    if not jobs:
        raise HipposegError(f"holds no scans. Give {FORMATS} files or their folder.", inputs[0])
    found = list(jobs.values())
    named = with_masks(found, earlier_masks(found, records), records.by_mask)
    return Plan(named, [absolute(given) for given in inputs], left_out)


def _search(given: Path, output: Path, options: Options) -> Search:
    if not (os.path.isdir(given) or is_zip(given)):  # noqa: PTH112 - unlike Path's, it never raises
        return Search([Found(given)])
    if os.path.realpath(given) == os.path.realpath(output):
        raise HipposegError(
            "is both input and output. Choose another folder for the results.", output
        )
    return find_scans(given, output, options.series, options.contrast)


def _jobs(given: Path, search: Search, options: Options) -> Iterator[Job]:
    """Jobs that have no mask's name yet."""

    def job(path: Path, series: str | None, problem: str | None) -> Job:
        folders = max(len(path.relative_to(given).parts) - 1, 0)
        name, own = (
            name_with_series(path, series),
            replace(options, series=series or options.series),
        )
        return Job(absolute(path), name, "", series, problem, folders, own)

    yield from (job(path, series, None) for path, series in search.scans)
    yield from (job(path, None, f"{path.name}: {why}") for path, why in search.unusable)
