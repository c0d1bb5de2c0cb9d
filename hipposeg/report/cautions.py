"""What could mislead a study as a whole. The terminal and the report both give these warnings."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean

from hipposeg.core.measurement import Row
from hipposeg.core.structures import SIDES

NOTABLE_SHARE = 0.05  # about what a year of Alzheimer's disease takes


def cautions(rows: Sequence[Row]) -> list[str]:
    """`rows` are those of the cohort's full table."""
    return [*_mixtures([row for row in rows if row["mask"]]), *filter(None, [exclusion_bias(rows)])]


def exclusion_bias(rows: Iterable[Row]) -> str | None:
    """A warning, if the sides that are left out are smaller on average than those that are not.

    A side that failed does not count, since its volume means nothing.
    """
    sizes: dict[bool, list[float]] = {True: [], False: []}
    for row in rows:
        sound = [s for s in SIDES if row[f"{s}_mm3"] and row[f"{s}_status"] != "failed"]
        for is_included, volumes in sizes.items():
            if own := [row[f"{s}_mm3"] for s in sound if row[f"{s}_include"] == is_included]:
                volumes.append(fmean(own))
    if not all(sizes.values()):
        return None
    smaller_by = 1 - fmean(sizes[False]) / fmean(sizes[True])
    if smaller_by < NOTABLE_SHARE:
        return None
    return (
        f"The scans that are left out ({len(sizes[False])} with volumes) have hippocampi "
        f"{smaller_by:.0%} smaller than the rest, so leaving them out may hide atrophy. Review "
        "them, and accept the masks that are sound."
    )


def _mixtures(rows: Sequence[Row]) -> Iterator[str]:
    models = Counter(f"{row['model_name'] or 'own weights'} {row['model']}" for row in rows)
    if len({row["model"] for row in rows}) > 1:
        yield (
            f"This cohort mixes models ({_counted(models)}), whose volumes are not comparable. "
            "Run all its scans with one --model."
        )
    contrasts = Counter(row["contrast"] for row in rows if row["contrast"])
    if len(contrasts) > 1:
        yield (
            f"This cohort mixes contrasts ({_counted(contrasts)}), whose volumes differ. "
            "Compare scans of one contrast only."
        )


def _counted(counts: Counter[str]) -> str:
    return ", ".join(f"{name}: {count}" for name, count in counts.most_common())
