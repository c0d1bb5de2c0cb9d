"""Measure how precise and how sensitive `hipposeg change` is, and how long it takes.

python tools/change.py rescans DIR      real pairs in DIR/images, with labels in DIR/labels
python tools/change.py simulated SCAN ...
python tools/change.py spoilt SCAN ...  rescans with motion or noise; a *ses-1* scan has a real one
python tools/change.py people SCAN ...  each scan against the next
python tools/change.py time A B

The pairs in DIR are named *ses-1* and *ses-2*, and their labels are 48 left and 47 right.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np
from known_loss import WARPS, with_loss
from spoil import KINDS, SEVERITIES, spoil

from hipposeg import HipposegError
from hipposeg.core.geometry import Volume, affine, rotation, transform, translation
from hipposeg.io.read import read_image
from hipposeg.longitudinal.course import Measured, follow
from hipposeg.longitudinal.halfway import find_halfway
from hipposeg.longitudinal.identity import fold_match
from hipposeg.longitudinal.pair import ScanPair, compare
from hipposeg.longitudinal.result import SideChange, sides_of
from hipposeg.longitudinal.visit import Visit, visit_of
from hipposeg.models.backends import shared_model
from hipposeg.pipeline import run as pipeline
from hipposeg.pipeline.options import Options

LABELS = {"left": 48, "right": 47}


def visit(scan: Path | Volume, options: Options) -> Visit:
    with tempfile.TemporaryDirectory() as scratch:
        path = scan if isinstance(scan, Path) else Path(scratch, "scan.nii")
        if isinstance(scan, Volume):
            nib.save(nib.Nifti1Image(scan.data, scan.voxel_to_world), path)
        read = pipeline.read(path, options)
    return visit_of(pipeline.run(read, lambda: shared_model(options.model)), path)


def described(pair: ScanPair) -> str:
    sides = [f"{side} {s.percent:+.2f} ± {s.margin:.1f}%" for side, s in pair.steps.items()]
    drift = f"drift {pair.halfway.drift_percent:+.2f}% on the {pair.halfway.scale_from}"
    return ", ".join([*sides, drift, f"folds {pair.fold_match:.2f}", f"{len(pair.findings)} warn"])


def rescans(folder: Path, options: Options, percents: list[float], order: int) -> None:
    """The change between real rescans, and the share found of a loss warped into the second."""
    changes, shares = [], defaultdict(list)
    for path in sorted(folder.glob("images/*ses-2*")):
        first = visit(path.with_name(path.name.replace("ses-2", "ses-1")), options)
        second = visit(path, options)
        rescan, swapped = compare(first, second), compare(second, first)
        print(f"{path.name}: {described(rescan)}\n  swapped: {described(swapped)}")
        changes += [step.percent for step in rescan.steps.values()]
        labels = read_image(folder / "labels" / path.name).upright().data
        for kind, percent in itertools.product(WARPS, percents):
            scan = second.scaled.stored
            for label in LABELS.values():
                scan = with_loss(scan, labels == label, kind, percent, order)
            for side, step in compare(first, visit(scan, options)).steps.items():
                left = (100 + step.percent) / (100 + rescan.steps[side].percent)
                share = 1e4 * (1 - left) / percent
                label_mm3 = (labels == LABELS[side]).sum() * scan.voxel_mm3
                shares[kind, percent].append((share, share * first.volume_mm3(side) / label_mm3))
    print(f"mean absolute change {np.abs(changes).mean():.2f}%")
    for (kind, percent), found in shares.items():
        share, in_mm3 = np.transpose(found)
        spread = f"{share.mean():.0f}% ({share.min():.0f} to {share.max():.0f})"
        print(f"{kind} {percent:g}%: {spread} of the percent, {in_mm3.mean():.0f}% of the mm³")


def rescanned(scan: Volume, level: float, noise: float, rng: np.random.Generator) -> Volume:
    """The head moved and rescaled, with another shading, contrast and noise."""
    grid, shape = scan.voxel_to_world, scan.data.shape
    centre = translation(transform(grid, np.array(shape) / 2))
    move = translation(rng.uniform(-4, 4, 3)) @ rotation(*rng.uniform(-6, 6, 3))
    move = move @ affine(np.diag(rng.uniform(0.99, 1.01, 3)))
    data = scan.on_grid(centre @ move @ np.linalg.inv(centre) @ grid, shape, order=3)
    data = level * (np.maximum(data, 0) / level) ** np.float32(rng.uniform(0.9, 1.1))
    for ramp in np.ix_(*(np.linspace(-1, 1, n, dtype=np.float32) for n in shape)):
        data *= np.exp(rng.uniform(-0.2, 0.2) * ramp + rng.uniform(-0.2, 0.2) * ramp**2)
    real, imaginary = noise * level * rng.standard_normal((2, *shape), np.float32)
    return Volume(np.hypot(data + real, imaginary).astype(np.float32), grid)


def grey_level(scan: Visit) -> float:
    mask = scan.masks["left"]
    return float(scan.scaled.stored.on_grid(mask.voxel_to_world, mask.data.shape)[mask.data].mean())


def simulated(paths: list[Path], options: Options, noise: float) -> None:
    """Two simulated rescans of each head. `noise` is a share of grey matter's brightness."""
    rng, steps = np.random.default_rng(0), []
    for path in paths:
        original = visit(path, options)
        scan, level = original.scaled.stored, grey_level(original)
        pair = compare(*(visit(rescanned(scan, level, noise, rng), options) for _ in range(2)))
        print(f"{path.name}: {described(pair)}", flush=True)
        steps += pair.steps.values()
    covered = sum(abs(step.percent) < step.margin for step in steps)
    print(f"mean absolute change {np.mean([abs(step.percent) for step in steps]):.2f}%")
    print(f"{covered} of {len(steps)} intervals hold zero")


def same_day_pairs(paths: list[Path], options: Options, noise: float) -> Iterator[list[Visit]]:
    """The real pair that each *ses-1* scan begins; any other scan and a simulated rescan of it."""
    rng = np.random.default_rng(0)
    for path in paths:
        first = visit(path, options)
        if "ses-1" in path.name:
            yield [first, visit(path.with_name(path.name.replace("ses-1", "ses-2")), options)]
        else:
            again = rescanned(first.scaled.stored, grey_level(first), noise, rng)
            yield [first, visit(again, options)]


def with_both_smaller(scan: Visit, percent: float) -> Volume:
    """The scan after each of its masks has lost `percent`, with the surroundings following."""
    image = scan.scaled.stored
    for mask in scan.masks.values():
        label = mask.on_grid(image.voxel_to_world, image.data.shape, order=0) > 0
        image = with_loss(image, label, "tissue", percent)
    return image


def spoilt(pairs: Iterator[list[Visit]], options: Options, args: argparse.Namespace) -> None:
    """Spoil the first scan, the second or both, in turn, each with a kind and severity of its own.

    The first `args.losses` trials of each pair are repeated with a loss of 4% in the second scan.
    """
    rng = np.random.default_rng(args.seed)
    kinds, levels = itertools.cycle(args.kinds), itertools.cycle([1, 0, 2, 1, 2, 0, 1])
    null, lost, shares = [], [], []

    def measured(pair: list[Visit], second: Volume | None, plan: dict) -> Measured | None:
        visits = list(pair)
        try:
            for index, image in enumerate([None, second]):
                if index in plan:
                    kind, severity, seed, centric = plan[index]
                    image = image or pair[index].scaled.stored
                    image = spoil(image, kind, severity, np.random.default_rng(seed), None, centric)
                if image:
                    visits[index] = replace(visit(image, options), name=f"scan {index + 1}")
            result = follow(visits)
        except HipposegError as error:
            print(f"  refused: {error}", flush=True)
            return None
        print(f"  {described(result.last_pair)}", *result.change.reasons, sep="\n    ", flush=True)
        return result

    def sides(result: Measured | None) -> list[SideChange | None]:
        return list(sides_of(result.change).values()) if result else [None, None]

    for pair in pairs:
        smaller = with_both_smaller(pair[1], 4) if args.losses else None
        for trial, which in zip(range(args.trials), itertools.cycle([[1], [0], [0, 1]])):
            plan = {}
            for index, kind, level in zip(which, kinds, levels, strict=False):
                plan[index] = kind, SEVERITIES[kind][level], rng.integers(2**32), rng.random() < 0.2
            print(pair[0].name, *(f"scan {i + 1}: {p[0]} {p[1]:g}" for i, p in plan.items()))
            null += sides(measured(pair, None, plan))
            if trial < args.losses:
                lost += sides(measured(pair, smaller, plan))
                shares += [
                    25 * (100 - 100 * (100 + after.percent) / (100 + before.percent))
                    for before, after in zip(null[-2:], lost[-2:], strict=True)
                    if before and after and before.method == after.method == "images"
                ]
    for name, truth, found in (("no change", 0, null), ("a loss of 4%", -4, lost)):
        if ok := [side for side in found if side and side.status == "ok"]:
            errors = np.array([side.percent - truth for side in ok])
            wrong = sum(not side.interval[0] <= truth <= side.interval[1] for side in ok)
            print(
                f"{name}: {len(ok)} of {len(found)} sides are ok. Of those, {wrong} leave out the "
                f"truth and {sum(side.interval[1] < 0 for side in ok)} show a loss; mean error "
                f"{errors.mean():+.2f}, mean absolute error {np.abs(errors).mean():.2f}, median "
                f"margin {np.median([np.ptp(side.interval) / 2 for side in ok]):.1f} points"
            )
    if shares:
        print(f"share found: {np.mean(shares):.0f}% ({min(shares):.0f} to {max(shares):.0f})")


def people(paths: list[Path], options: Options) -> None:
    for pair in itertools.pairwise(visit(path, options) for path in paths):
        heads = tuple(one.head for one in pair)
        fits = tuple(one.registration.whole.template_to_world for one in pair)
        match = fold_match(heads, find_halfway(heads, fits).template_fits)
        print(f"{pair[0].name}, {pair[1].name}: folds {match:.2f}", flush=True)


def timed(paths: list[Path]) -> None:
    """The whole command from a cold start, three times."""
    for _ in range(3):
        start, cpu = time.perf_counter(), sum(os.times()[2:4])
        command = [sys.executable, "-m", "hipposeg", "change", *map(str, paths), "--threads", "2"]
        subprocess.run(command, check=True, capture_output=True)
        print(f"{time.perf_counter() - start:.1f} s, {sum(os.times()[2:4]) - cpu:.1f} CPU-s")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("study", choices=["rescans", "simulated", "spoilt", "people", "time"])
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--percent", nargs="*", type=float, default=[1, 4, 8], help="known losses")
    parser.add_argument("--order", type=int, default=3, help="of the spline that warps them in")
    parser.add_argument("--noise", type=float, default=0.04, help="of a simulated rescan")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS, help="of spoiling")
    parser.add_argument("--trials", type=int, default=6, help="spoilings of each pair")
    parser.add_argument("--losses", type=int, default=2, help="trials to repeat with a known loss")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    options = Options(args.model)
    if args.study == "rescans":
        rescans(args.paths[0], options, args.percent, args.order)
    elif args.study == "simulated":
        simulated(args.paths, options, args.noise)
    elif args.study == "spoilt":
        spoilt(same_day_pairs(args.paths, options, args.noise), options, args)
    elif args.study == "people":
        people(args.paths, options)
    else:
        timed(args.paths)


if __name__ == "__main__":
    main()
