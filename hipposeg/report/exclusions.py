"""Whether leaving scans out biases a study, as it does if they have the smaller hippocampi."""

from collections.abc import Iterable
from statistics import fmean

from hipposeg.core.measurement import Row
from hipposeg.core.structures import SIDES

NOTABLE_SHARE = 0.05  # about what a year of Alzheimer's disease takes


def exclusion_bias(rows: Iterable[Row]) -> str | None:
    """A warning, if the rows that are not included are smaller on average than those that are.

    A side that failed does not count, since its volume means nothing.
    """
    sizes: dict[bool, list[float]] = {True: [], False: []}
    for row in rows:
        sound = [row.get(f"{side}_mm3") for side in SIDES if row.get(f"{side}_status") != "failed"]
        if volumes := list(filter(None, sound)):
            sizes[bool(row.get("include"))].append(fmean(volumes))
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
