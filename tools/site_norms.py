"""Measure how well norms fitted by site place people, on one cohort divided into made-up sites.

    hipposeg predict IXI_IMAGES -o ixi/
    python tools/site_norms.py ixi/ PARTICIPANTS.tsv [--sizes 60 30 8] [--splits 200]

Each split draws the sites' controls, and multiplies each site's volumes by an offset. The rest are
held out, and scored as if scanned at each site in turn. The reference that a fit starts from is
fitted on the split's controls alone, since the bundled one has seen everyone.

The planted loss is as hard to find as a study can make it: half the held-out people are patients
at the site that reads highest, and the other half are healthy at the one that reads lowest.
"""

import argparse
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hipposeg.cohort.run import Runner
from hipposeg.core.structures import SIDES
from hipposeg.norms.controls import Control, usable_controls
from hipposeg.norms.fit import fit_norms, fit_reference
from hipposeg.norms.person import Row
from hipposeg.norms.scores import Norms

LOSS, LOW_Z = 0.15, -1.96
OFFSETS = ((0.0, 0.1, -0.1), (0.1, 0.1, -0.1), (-0.1, -0.1, 0.1), (0.0, 0.0, 0.0))


def scanned_at(control: Control, site: int, factor: float) -> Row:
    volumes = {f"{side}_mm3": mm3 * factor for side, mm3 in control.volumes_mm3.items()}
    return {**control.row, **volumes, "site": str(site)}


def scores(norms: Norms, rows: Sequence[Row], name: str) -> list[float]:
    """Both sides' cells, of the people whom the norms cover."""
    found = [norms.score(row) for row in rows]
    return [float(one[key]) for one in found for side in SIDES if (key := f"{side}_{name}") in one]


def measure(
    everyone: Sequence[Control], sizes: Sequence[int], offsets: Sequence[float], splits: int
) -> None:
    random, factors = np.random.default_rng(0), 1 + np.array(offsets)
    sites, high, low = np.repeat(range(len(sizes)), sizes), factors.argmax(), factors.argmin()
    z, losses = defaultdict(list), defaultdict(list)
    for _ in range(splits):
        drawn = [everyone[n] for n in random.permutation(len(everyone))]
        chosen, rest = drawn[: len(sites)], drawn[len(sites) :]
        rows = [scanned_at(c, site, factors[site]) for c, site in zip(chosen, sites, strict=True)]
        controls, reference = usable_controls(rows, ["site"])[0], fit_reference(chosen)
        ill = [scanned_at(c, high, factors[high] * (1 - LOSS)) for c in rest[::2]]
        well = [scanned_at(c, low, factors[low]) for c in rest[1::2]]
        for fit, by in ("by site", ["site"]), ("one level", []):
            norms = fit_norms(controls, reference, by)
            for site, factor in enumerate(factors):
                z[fit, site].append(scores(norms, [scanned_at(c, site, factor) for c in rest], "z"))
            less, more = (np.mean(scores(norms, group, "adjusted_mm3")) for group in (ill, well))
            losses[fit].append(1 - less / more)
    print(f"Offsets {', '.join(f'{offset:+.0%}' for offset in offsets)}; {len(rest)} held out")
    for (fit, site), of_splits in z.items():
        means, pooled = np.array([*map(np.mean, of_splits)]), np.concatenate(of_splits)
        print(
            f"  {fit:9} {sizes[site]:3} controls: mean z {means.mean():+.2f} (SD over splits "
            f"{means.std():.2f}), SD of z {pooled.std():.2f}, under {LOW_Z} "
            f"{(pooled < LOW_Z).mean():.1%}"
        )
    for fit, found in losses.items():
        print(f"  {fit:9} a loss of {LOSS:.0%} reads {np.mean(found):.1%} (SD {np.std(found):.1%})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohort", type=Path)
    parser.add_argument("participants", type=Path)
    parser.add_argument("--sizes", type=int, nargs=3, default=[60, 30, 8])
    parser.add_argument("--splits", type=int, default=200)
    arguments = parser.parse_args()

    table = Runner(arguments.cohort).table(arguments.participants)
    everyone, _ = usable_controls([entry.row for entry in table.entries])
    print(f"{len(everyone)} people, adjusted by {everyone[0].adjusted_by}")
    for offsets in OFFSETS:
        measure(everyone, arguments.sizes, offsets, arguments.splits)


if __name__ == "__main__":
    main()
