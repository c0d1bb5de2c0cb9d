"""Make scans of severe atrophy, and count the sound masks that the checks hold against them.

python tools/dementia.py --maps DATA/head_maps/labels/01.nii.gz ... --scans DATA/ixi/images/X.nii.gz

A map is painted as a T1, with texture. A real scan is warped until each hippocampus is small and
its horn and the ventricles are wide; its labels (MICCAI's numbers) lie in ../labels.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import nibabel as nib
import numpy as np
from numpy.random import Generator
from paint import detailed, flat
from scipy import fft, ndimage

from hipposeg.core.geometry import Array, Volume, bounding_box, dice
from hipposeg.core.interpolation import trilinear
from hipposeg.core.structures import LABELS, SIDES
from hipposeg.io.read import read_image
from hipposeg.models.backends import shared_model
from hipposeg.pipeline import run as pipeline
from hipposeg.pipeline.options import Options

# Each part's numbers, and the range in ml that it is warped to.
TARGETS = {
    (48,): (1.7, 2.6),
    (47,): (1.7, 2.6),
    (50,): (3.0, 6.5),  # the temporal horns
    (49,): (3.0, 6.5),
    (51, 52): (55.0, 100.0),  # the lateral ventricles
}
STEPS, MOST_GROWTH = 10, 0.45  # the most that the log of a part's volume changes in one step
FAIR_DICE = 0.7
Case = tuple[Volume, dict[str, Array]]  # a scan, and each side's true mask on its grid


def painted(labels: Volume, rng: Generator) -> Case:
    """The temporal lobes get layers and texture, and the rest of the head flat tissues."""
    labels = Volume(labels.data.astype(np.int16), labels.voxel_to_world)
    labels = labels.part(bounding_box(labels.data > 0, margin=2))
    box = bounding_box(np.isin(labels.data, list(LABELS.values())), margin=22)
    seed = rng.integers(2**32)  # one seed gives both paintings the same levels
    data = ndimage.gaussian_filter(flat(labels, np.random.default_rng(seed)).data, 0.6)
    data[box] = detailed(labels.part(box), np.random.default_rng(seed)).scan.data
    data = np.abs(data + 0.025 * rng.standard_normal(data.shape, np.float32))
    return Volume(data, labels.voxel_to_world), {s: labels.data == n for s, n in LABELS.items()}


def warped(scan: Volume, labels: Volume, rng: Generator) -> Case:
    """Swell and shrink the parts in small steps, as the tissue round them gives way."""
    box = bounding_box(np.isin(labels.data, sum(TARGETS, ())), round(24 / scan.spacing_mm.max()))
    stride = max(round(2 / scan.spacing_mm.max()), 1)
    parts = [np.isin(labels.data[box], numbers).astype(np.float32) for numbers in TARGETS]
    for side, outwards in enumerate((-1, 1)):  # labels give a young horn as scraps: make it whole
        own, steps = parts[side], np.rint(2 / scan.spacing_mm).astype(int)
        parts[2 + side] = np.maximum(np.roll(own, steps * (outwards, 0, 1), (0, 1, 2)) - own, 0)
        parts[2 + side] += np.maximum(np.roll(own, outwards * steps[0], 0) - own, 0)
        parts[2 + side] = np.minimum(parts[2 + side], 1)
    coarse = [ndimage.uniform_filter(p, stride)[::stride, ::stride, ::stride] for p in parts]
    wanted = [1000 * rng.uniform(*ml) / (scan.voxel_mm3 * stride**3) for ml in TARGETS.values()]
    here = np.indices(coarse[0].shape, np.float32)
    source = here.copy()
    for _ in range(STEPS):
        growth = np.zeros(here.shape[1:], np.float32)
        for part, voxels in zip(coarse, wanted, strict=True):
            moved = trilinear(part, source)
            growth += moved * np.clip(np.log(voxels / moved.sum()), -0.15, MOST_GROWTH)
        before = here - _flow(growth)
        source = np.array([trilinear(along, before) for along in source])
    fine = np.indices(parts[0].shape, np.float32)
    source = fine + stride * np.array([trilinear(s, fine / stride) for s in source - here])
    data = scan.data.astype(np.float32)
    fluid = np.percentile(data[box][parts[-1] > 0], 35)
    # A young horn is a slit of partial volume, which would swell to a grey cavity.
    horns = np.clip(3 * trilinear(parts[2] + parts[3], source) - 1, 0, 1)
    noise = rng.normal(0, 0.03 * np.median(data[box][parts[0] > 0]), horns.shape)
    moved = ndimage.map_coordinates(data[box], source, order=3, mode="nearest")
    data[box] = np.abs(moved + horns * (fluid + noise - moved))
    truth = {side: np.zeros(data.shape, bool) for side in SIDES}
    for side, part in zip(SIDES, parts, strict=False):
        truth[side][box] = trilinear(part, source) > 0.5
    return Volume(data, scan.voxel_to_world), truth


def _flow(growth: Array) -> Array:
    """The smoothest motion (3, X, Y, Z) with this divergence, faded out at the array's faces."""
    k = np.ix_(*map(fft.fftfreq, growth.shape[:2]), fft.rfftfreq(growth.shape[2]))
    squared = sum(along**2 for along in k) + 1e-12
    potential = fft.rfftn(growth) * np.exp(-4 * squared) / (2j * np.pi * squared)
    flow = np.array([fft.irfftn(along * potential, growth.shape) for along in k], np.float32)
    for fade in np.ix_(*(np.minimum(np.arange(n), np.arange(n)[::-1]) / 8 for n in growth.shape)):
        flow *= np.minimum(fade, 1)
    return flow


def cases(maps: list[Path], scans: list[Path], rng: Generator) -> Iterator[tuple[str, Case]]:
    for path in maps:
        yield f"painted {path.name}", painted(read_image(path).upright(), rng)
    for path in scans:
        files = path, path.parent.parent / "labels" / path.name
        yield f"warped {path.name}", warped(*(read_image(file).upright() for file in files), rng)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--maps", nargs="*", type=Path, default=[])
    parser.add_argument("--scans", nargs="*", type=Path, default=[])
    parser.add_argument("--model")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    options, counts = Options(args.model, force=True), Counter()
    for name, (scan, truth) in cases(args.maps, args.scans, np.random.default_rng(args.seed)):
        opened = pipeline.read(nib.Nifti1Image(scan.data, scan.voxel_to_world), options)
        result = pipeline.run(opened, lambda: shared_model(args.model))
        for side, found in result.sides.items():
            mask = np.zeros_like(truth[side])
            mask[found.box] = found.mask
            overlap, status = dice(mask, truth[side]), result.side_status(side)
            counts[overlap >= FAIR_DICE, status == "ok"] += 1
            true, drawn = (voxels.sum() * scan.voxel_mm3 for voxels in (truth[side], mask))
            print(f"{name} {side}: {true:.0f} mm³, drawn {drawn:.0f}, Dice {overlap:.2f}, {status}")
        for reason in result.reasons:
            print("   ", reason)
    for is_fair, words in ((True, f"Dice {FAIR_DICE} or more"), (False, "a lower Dice")):
        total = counts[is_fair, True] + counts[is_fair, False]
        print(f"Sides with {words}: {counts[is_fair, True]} of {total} are ok")


if __name__ == "__main__":
    main()
