"""Spoil scans with motion and noise, and see what the `motion` and `noise` columns make of it.

python tools/artefacts.py SCAN.nii.gz ... --kinds shake wander noise --csv out/artefacts.csv

Each scan is measured as it is, and at three severities of each kind. The phase-encoding axis and
the course of the motion are drawn anew for each person. With --ages, the scans are only measured
as they are, and the columns are compared with age.
"""

import argparse
import csv
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import stats
from spoil import KINDS, SEVERITIES, spoil

from hipposeg.core.geometry import Volume
from hipposeg.core.measurement import Row
from hipposeg.core.structures import SIDES
from hipposeg.io.read import read_image
from hipposeg.io.recognise import stem
from hipposeg.models.backends import shared_model
from hipposeg.pipeline import run as pipeline
from hipposeg.pipeline.options import Options
from hipposeg.store.owned import write_table

TOLERANCE = 0.05


def measured(scan: Volume, options: Options) -> Row:
    opened = pipeline.read(nib.Nifti1Image(scan.data, scan.voxel_to_world), options)
    return pipeline.run(opened, lambda: shared_model(options.model)).measurement().cells()


def trials(path: Path, kinds: list[str], seed: int, options: Options) -> Iterator[Row]:
    scan = read_image(path)
    sound = measured(scan, options)
    yield {"scan": stem(path), "kind": "", "severity": 0, "error": 0.0} | sound
    for number, kind in enumerate(kinds):
        for severity in SEVERITIES[kind]:
            row = measured(
                spoil(scan, kind, severity, np.random.default_rng([seed, number])), options
            )
            pairs = [(row[f"{side}_mm3"], sound[f"{side}_mm3"]) for side in SIDES]
            error = max((abs(a / b - 1) for a, b in pairs if a and b), default=np.nan)
            yield {"scan": stem(path), "kind": kind, "severity": severity, "error": error} | row


def correlation(rows: list[Row], one: str, other: str) -> float:
    pairs = [(row[one], row[other]) for row in rows if None not in (row[one], row[other])]
    return float(stats.spearmanr(*zip(*pairs, strict=True)).statistic)


def medians_by_severity(rows: list[Row], column: str) -> str:
    values = defaultdict(list)
    for row in rows:
        values[row["severity"]] += [] if row[column] is None else [row[column]]
    return ", ".join(f"{np.median(found):.2f}" for found in values.values())


def summarise(rows: list[Row], kinds: list[str]) -> None:
    print("| kind | scans | Spearman | motion | noise | with volumes | ok | ok and over 5% off |")
    print("|---" * 8 + "|")
    for kind in ["", *kinds]:
        own = [row for row in rows if row["kind"] == kind]
        ranked = [row for row in rows if row["kind"] in ("", kind)]
        column = "noise" if "noise" in kind else "motion"
        rank = f"{correlation(ranked, 'severity', column):.2f}" if kind else ""
        medians = [medians_by_severity(own, name) for name in ("motion", "noise")]
        passed = [row for row in own if row["status"] == "ok"]
        counts = [sum(row["status"] != "failed" for row in own), len(passed)]
        counts.append(sum(row["error"] > TOLERANCE for row in passed))
        print(
            "|", " | ".join(map(str, [kind or "as it is", len(own), rank, *medians, *counts])), "|"
        )


def against_age(rows: list[Row], participants: Path) -> None:
    with participants.open(encoding="utf-8") as file:
        people = {row["participant_id"]: row for row in csv.DictReader(file, delimiter="\t")}
    rows = [r | {"age": float(people[r["scan"]]["age"])} for r in rows if r["scan"] in people]
    for name in ("motion", "noise"):
        rank = correlation(rows, "age", name)
        young, old = (
            np.median([row[name] for row in rows if (row["age"] >= 60) == is_old])
            for is_old in (False, True)
        )
        print(f"{name}: Spearman {rank:.2f} with age; {young:.2f} under 60, {old:.2f} from 60")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", nargs="+", type=Path)
    parser.add_argument("--kinds", nargs="*", choices=KINDS, default=list(KINDS))
    parser.add_argument("--ages", type=Path, help="a participants.tsv")
    parser.add_argument("--model")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--csv", type=Path, default=Path("out/artefacts.csv"))
    args = parser.parse_args()
    options, kinds = Options(args.model), [] if args.ages else args.kinds
    rows = [
        row
        for number, path in enumerate(args.scans)
        for row in trials(path, kinds, 1000 * args.seed + number, options)
    ]
    write_table(args.csv, list(rows[0]), rows)
    summarise(rows, kinds)
    if args.ages:
        against_age(rows, args.ages)


if __name__ == "__main__":
    main()
