"""Degrade labelled scans step by step, and count how many of the bad masks are flagged.

python tools/degrade.py DATA/miccai2012 DATA/ixi --scans 3 --csv out/degrade.csv
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import nibabel as nib
import numpy as np
from numpy.random import Generator
from scipy import ndimage
from spoil import spoil

from hipposeg import HipposegError
from hipposeg.core.geometry import Array, Volume, bounding_box, dice, translation
from hipposeg.io.read import read_image
from hipposeg.models.backends import shared_model
from hipposeg.pipeline import run as pipeline
from hipposeg.pipeline.checks.mask import confidence
from hipposeg.pipeline.options import Options
from hipposeg.store.owned import write_table
from hipposeg.training.layouts import discover

BAD_DICE = 0.7
LABELS = {"left": 48, "right": 47}


def degraded(scan: Volume, truth: Array, rng: Generator) -> Iterator[tuple[str, float, Volume]]:
    data, grid = scan.data, scan.voxel_to_world
    for level in (0.08, 0.16, 0.28, 0.4, 0.64):
        yield "noise", level, spoil(scan, "noise", level, rng)
    for level in (1, 2, 3, 5, 8):
        yield "motion", level, spoil(scan, "jerks", level, rng)
    for level in (0.3, 0.6, 1.0, 1.5):
        field = ndimage.zoom(rng.normal(size=(4, 4, 4)), np.divide(data.shape, 4), np.float32, 1)
        yield "bias", level, Volume(data * np.exp(level * field), grid)
    box = bounding_box(truth)
    for level in (0.1, 0.25, 0.4, 0.6):
        for name, axis in (("cut-off", int(rng.integers(3))), ("blanked", int(rng.integers(3)))):
            span = box[axis].stop - box[axis].start
            edge = box[axis].start + round(level * span * (0.3 if axis == 0 else 1))
            if name == "cut-off":
                kept = np.delete(data, range(edge), axis)
                yield name, level, Volume(kept, grid @ translation(edge * np.eye(3)[axis]))
            else:
                blanked = data.copy()
                np.moveaxis(blanked, axis, 0)[:edge] = 0
                yield name, level, Volume(blanked, grid)


def measure(scan: Volume, labels: Volume, file: Path, model: str | None) -> dict[str, object]:
    """Failed scans are forced through, to learn how bad their masks would have been."""
    nib.save(nib.Nifti1Image(scan.data.astype(np.float32), scan.voxel_to_world), file)
    options = Options(model, force=True)
    try:
        result = pipeline.run(pipeline.read(file, options), lambda: shared_model(model))
    except HipposegError as error:
        return {"status": "failed", "dice": 0.0, "worst_side": 0.0, "message": error.cause}
    mask = Volume(np.asarray(result.mask().dataobj), scan.voxel_to_world)
    found = mask.on_grid(labels.voxel_to_world, labels.data.shape, order=0)
    scores = [
        dice(found == ours, labels.data == n)
        for ours, n in zip((17, 53), LABELS.values(), strict=True)
    ]
    return {
        "status": result.status,
        "dice": float(np.mean(scores)),
        "worst_side": min(scores),
        "fit": result.registration and result.registration.worst_r2,
        "confidence": min(map(confidence, result.sides.values()), default=0),
        "agreement": min((side.agreement for side in result.sides.values()), default=0),
        "message": " ".join(result.reasons),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", nargs="+", type=Path, help="images/ and labels/, numbered 48 and 47"
    )
    parser.add_argument("--scans", type=int, default=3, help="from each folder")
    parser.add_argument("--model")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--csv", type=Path, default=Path("out/degrade.csv"))
    args = parser.parse_args()
    rng, rows = np.random.default_rng(args.seed), []
    with tempfile.TemporaryDirectory() as scratch:
        for pairs in (discover(folder)[0] for folder in args.data):
            for pair in (pairs[i] for i in rng.permutation(len(pairs))[: args.scans]):
                stored, labels = (read_image(file).upright() for file in pair.files)
                scan = Volume(stored.data.astype(np.float32), stored.voxel_to_world)
                truth = np.isin(labels.data, list(LABELS.values()))
                near = labels.part(bounding_box(truth, margin=25))
                for kind, level, worse in degraded(scan, truth, rng):
                    step = {"case": pair.case, "kind": kind, "level": level}
                    rows.append(step | measure(worse, near, Path(scratch, "scan.nii"), args.model))
    write_table(args.csv, list(max(rows, key=len)), rows)
    for name, chosen in (
        (f"mean Dice under {BAD_DICE}", [r for r in rows if r["dice"] < BAD_DICE]),
        (f"a side under {BAD_DICE}", [r for r in rows if r["worst_side"] < BAD_DICE]),
        ("both sides at 0.8 or more", [r for r in rows if r["worst_side"] >= 0.8]),
    ):
        print(f"{name}: {sum(r['status'] != 'ok' for r in chosen)} of {len(chosen)} flagged")
    print(f"{len(rows)} degraded scans in all")


if __name__ == "__main__":
    main()
