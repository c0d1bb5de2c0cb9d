"""From `--data` options to checked cases, and from cases to folds."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hipposeg.cohort.workers import Hardware
from hipposeg.core import threads
from hipposeg.core.errors import HipposegError
from hipposeg.core.structures import LABELS, Numbering
from hipposeg.io.cohort_folder import cohort_around
from hipposeg.io.walk import Skipped
from hipposeg.training import people
from hipposeg.training.layouts import discover
from hipposeg.training.layouts.labelled_scan import LabelledScan
from hipposeg.training.patches import CacheError, Case, prepare_case

HELD_OUT_SHARE = 0.15  # without --folds
PAIRS_A_WORKER = 3  # at least, or it is not worth starting


class _Job(NamedTuple):
    place: int  # among all the pairs
    source: int  # counts the `--data` options from 0
    pair: LabelledScan


@dataclass(frozen=True)
class Dataset:
    cases: list[Case]
    skipped: list[Skipped]
    guessed_people: list[str] = field(default_factory=list)  # a line for each, for the user
    look_alikes: list[tuple[str, str]] = field(default_factory=list)  # people who may be one

    @property
    def unreviewed_predictions(self) -> list[Path]:
        """The labels that lie in an output folder of hipposeg's, and were not taken as such."""
        pairs = (case.pair for case in self.cases if not case.pair.is_reviewed)
        return [label for pair in pairs for label in pair.labels.values() if cohort_around(label)]


def gather(
    sources: Sequence[Path],
    numbering: Numbering | None,
    cache: Path,
    keep: bool = True,
    on_pair: Callable[[int, int], None] = lambda *_: None,
) -> Dataset:
    """Find, check and cut every pair. `on_pair` is told how many are done, and of how many."""
    pairs: list[_Job] = []
    skipped: list[Skipped] = []
    for number, source in enumerate(sources):
        found, unused = discover(source)
        if not found:
            example = f" ({unused[0].path.name}: {unused[0].reason})" if unused else ""
            raise HipposegError(
                f"holds no scan and label pairs{example}. Put them in images/ and labels/ under "
                "one name each, or list them in a CSV manifest.",
                source,
            )
        pairs += [_Job(place, number, pair) for place, pair in enumerate(found, len(pairs))]
        skipped += unused
    outcomes: dict[int, Case | Skipped] = {}
    work = partial(_prepared, numbering=numbering, cache=cache, keep=keep)
    on_pair(0, len(pairs))
    for job, outcome in _on_all_cores(work, pairs):
        if not outcome:  # skipping it would make the data set depend on the machine's memory
            cause = "killed its worker, perhaps for lack of memory. Give fewer --threads."
            raise HipposegError(cause, job.pair.scan)
        outcomes[job.place] = outcome
        on_pair(len(outcomes), len(pairs))
    in_order = [outcomes[job.place] for job in pairs]
    skipped += [outcome for outcome in in_order if isinstance(outcome, Skipped)]
    return _sorted_into_people([one for one in in_order if isinstance(one, Case)], skipped)


def _prepared(job: _Job, numbering: Numbering | None, cache: Path, keep: bool) -> Case | Skipped:
    try:
        return prepare_case(job.pair, job.source, numbering, cache, keep)
    except CacheError:
        raise
    except HipposegError as error:
        return Skipped(Path(error.path or job.pair.scan), error.cause)


def _on_all_cores(
    work: Callable[[_Job], Case | Skipped], jobs: list[_Job]
) -> Iterator[tuple[_Job, Case | Skipped | None]]:
    cores = threads.available()
    if (count := min(cores, len(jobs) // PAIRS_A_WORKER)) < 2:
        yield from ((job, work(job)) for job in jobs)
        return
    with Hardware(threads=cores, jobs=count).workers() as workers:
        yield from workers.share_out(work, jobs)


def _sorted_into_people(sound: list[Case], skipped: list[Skipped]) -> Dataset:
    """Drop second copies of a scan, and give each case its own name and each person one name."""
    person_of = people.one_name_each(
        [case.pair.subject for case in sound], [case.voxel_digest for case in sound]
    )
    kept: dict[tuple[str, tuple[str, ...]], Case] = {}
    for case in sound:
        first = kept.setdefault((case.voxel_digest, tuple(p.side for p in case.patches)), case)
        if first is not case:
            skipped = [*skipped, Skipped(case.pair.scan, f"it is a copy of case {first.pair.case}")]
    guesses = people.guessed_people([(case.source, case.pair) for case in kept.values()], person_of)
    cases, names = [], Counter[str]()
    for case in kept.values():
        pair = case.pair
        names[pair.case] += 1
        name = pair.case if names[pair.case] == 1 else f"{pair.case}~{names[pair.case]}"
        cases.append(replace(case, pair=replace(pair, case=name, subject=person_of[pair.subject])))
    alike = []
    for side in LABELS:
        own = [case for case in cases if side in case.fingerprints]
        alike += people.look_alikes(
            [c.pair.subject for c in own], [c.fingerprints[side] for c in own]
        )
    return Dataset(cases, skipped, guesses, list(dict.fromkeys(alike)))


def split(
    dataset: Dataset, folds: int | None, seed: int, seen: Collection[str] = ()
) -> list[list[str]]:
    """The people that each fold holds out. Every source is spread evenly over the folds.

    People who look alike share a fold, unless that leaves too few to split: they may be twins.
    Without folds, people whom the starting weights have `seen` are held out only if all were seen.
    """
    source_of = {case.pair.subject: case.source for case in dataset.cases}
    if len(source_of) < (folds or 2):
        need = f"{folds} folds need {folds}" if folds else "training needs 2"
        fix = "Lower --folds" if len(source_of) > 1 else "Fix any skipped pairs"
        raise HipposegError(
            f"Too few people: the usable pairs come from {len(source_of)}, and {need}. {fix}, "
            "add data, or name the subjects in a manifest."
        )
    leader_of = people.leaders(source_of, dataset.look_alikes)
    if len({*leader_of.values()}) < (folds or 2):
        leader_of = people.leaders(source_of, [])
    order = sorted({*leader_of.values()})
    order = [order[i] for i in np.random.default_rng(seed).permutation(len(order))]
    order.sort(key=source_of.__getitem__)
    if folds:
        groups = [{*order[k::folds]} for k in range(folds)]
    else:
        count = max(1, round(HELD_OUT_SHARE * len(order)))
        known = {leader_of[person] for person in seen}
        order = [leader for leader in order if leader not in known] or order
        count = min(count, len(order))
        groups = [{order[i * len(order) // count] for i in range(count)}]
    return [sorted(p for p in source_of if leader_of[p] in group) for group in groups]
