"""Name the masks in a cohort's folder. No two scans get the same mask, in any case."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from hipposeg.cohort.job import Job
from hipposeg.io.cases import name_key
from hipposeg.io.recognise import stem
from hipposeg.store.layout import SUFFIX


def with_masks(jobs: Sequence[Job], known: Mapping[Job, str], taken: Iterable[str]) -> list[Job]:
    """Give each job the mask's name that is `known` for it, or else one that is not `taken`."""
    fresh = {job: list(_candidates(job)) for job in jobs if job not in known}
    wanted = Counter(key for names in fresh.values() for key in set(map(name_key, names)))
    masks, used = dict(known), set(map(name_key, taken))
    for job, names in fresh.items():
        unshared = (name for name in names if wanted[name_key(name)] == 1)
        numbered = (f"{names[0].removesuffix(SUFFIX)}_{n}{SUFFIX}" for n in itertools.count(2))
        choices = itertools.chain(unshared, names[:1], numbered)
        masks[job] = next(name for name in choices if name_key(name) not in used)
        used.add(name_key(masks[job]))
    return [replace(job, mask=masks[job]) for job in jobs]


def _candidates(job: Job) -> Iterator[str]:
    """Ever more particular names: with more of the scan's folders, then with its format."""
    folders, depth = job.scan.parts[1:-1], job.folders or 0
    tail = f"_series-{job.series}{SUFFIX}" if job.series else SUFFIX
    for kept in range(depth, len(folders) + 1):
        yield Path(*folders[len(folders) - kept :], stem(job.scan) + tail).as_posix()
    yield Path(*folders[len(folders) - depth :], job.scan.name.replace(".", "_") + tail).as_posix()
