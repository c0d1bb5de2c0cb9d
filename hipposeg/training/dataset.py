"""From `--data` options to checked cases, and from cases to folds."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hipposeg.core.errors import HipposegError
from hipposeg.io.labels import Numbering
from hipposeg.training.layouts import discover
from hipposeg.training.layouts.pair import Pair, Skipped
from hipposeg.training.patches import CacheError, Case, prepare_case

HELD_OUT_SHARE = 0.15  # without --folds
Numbered = list[tuple[int, Pair]]


@dataclass(frozen=True)
class Dataset:
    cases: list[Case]
    skipped: list[Skipped]


def gather(
    sources: Sequence[Path],
    numbering: Numbering | None,
    cache: Path,
    keep: bool = True,
    watch: Callable[[Numbered], Iterable[tuple[int, Pair]]] = iter,
) -> Dataset:
    """Find, check and cut every pair. `watch` wraps the slow loop, for a progress bar."""
    pairs: Numbered = []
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
        pairs += [(number, pair) for pair in found]
        skipped += unused
    cases: dict[tuple[str, tuple[str, ...]], Case] = {}
    owners: dict[str, str] = {}
    spellings: dict[str, str] = {}
    names: Counter[str] = Counter()
    for number, pair in watch(pairs):
        try:
            case = prepare_case(pair, number, numbering, cache, keep)
        except CacheError:
            raise
        except HipposegError as error:
            skipped.append(Skipped(Path(error.path or pair.scan), error.cause))
            continue
        key = (case.scan_digest, tuple(patch.side for patch in case.patches))
        if key in cases:  # under two names, one scan could lie on both sides of a split
            skipped.append(Skipped(pair.scan, f"it is a copy of case {cases[key].pair.case}"))
            continue
        names[pair.case] += 1
        name = pair.case if names[pair.case] == 1 else f"{pair.case}~{names[pair.case]}"
        subject = spellings.setdefault(pair.subject.casefold(), pair.subject)
        subject = owners.setdefault(case.scan_digest, subject)
        cases[key] = replace(case, pair=replace(pair, case=name, subject=subject))
    return Dataset(list(cases.values()), skipped)


def split(
    cases: Sequence[Case], folds: int | None, seed: int, seen: Collection[str] = ()
) -> list[list[str]]:
    """The people that each fold holds out. Every source is spread evenly over the folds.

    Without folds, people whom the starting weights have `seen` are held out only if all were seen.
    """
    source_of = {case.pair.subject: case.source for case in cases}
    if len(source_of) < (folds or 2):
        raise HipposegError(
            f"Too few people: the usable pairs come from {len(source_of)}, and "
            + (
                f"{folds} folds need {folds}. Lower --folds"
                if folds
                else "training needs 2. Fix any skipped pairs"
            )
            + ", add data, or name the subjects in a manifest."
        )
    people = sorted(source_of)
    people = [people[i] for i in np.random.default_rng(seed).permutation(len(people))]
    people.sort(key=source_of.__getitem__)
    if folds:
        return [sorted(people[k::folds]) for k in range(folds)]
    count = max(1, round(HELD_OUT_SHARE * len(people)))
    people = [person for person in people if person not in seen] or people
    count = min(count, len(people))
    return [sorted(people[i * len(people) // count] for i in range(count))]
