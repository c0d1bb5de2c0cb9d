"""Segment each contrast of a person on its own, and compare its mask with that of their T1.

python tools/contrasts.py DATA/contrasts/aligned_* --model harvard --csv out/contrasts.csv

Each folder holds t1, t1ce, t2 and flair as .nii.gz, in one world space. Where it also holds a
tumour's `seg`, only the sides whose T1 mask is over 5 mm from the tumour are compared. Scans are
run with `--contrast auto --partial`.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import ndimage

from hipposeg.core.geometry import Array, Volume, bounding_box, dice
from hipposeg.core.structures import LABELS
from hipposeg.io.read import read_image
from hipposeg.models.backends import shared_model
from hipposeg.pipeline import run as pipeline
from hipposeg.pipeline.options import Options
from hipposeg.pipeline.template import SIDES
from hipposeg.store.owned import write_table

CONTRASTS = {"t1": "t1", "t1ce": "t1", "t2": "t2", "flair": "flair"}  # by file name
CLEAR_MM = 5.0


def tumour_distance_mm(folder: Path, mask: Volume) -> float:
    """From a mask to the folder's tumour; infinite if there is none within `CLEAR_MM`."""
    if not (folder / "seg.nii.gz").exists():
        return np.inf
    near = mask.part(bounding_box(mask.data, int(CLEAR_MM / mask.spacing_mm.min()) + 2))
    tumour = read_image(folder / "seg.nii.gz").on_grid(near.voxel_to_world, near.data.shape, 0) > 0
    if not tumour.any():
        return np.inf
    return float(ndimage.distance_transform_edt(~tumour, near.spacing_mm)[near.data].min())


def person(folder: Path, options: Options) -> Iterator[dict[str, object]]:
    """A row for each scan and side. It has a `dice` if both it and the T1 gave that side."""
    references: dict[str, Volume] = {}
    for name in (name for name in CONTRASTS if (folder / f"{name}.nii.gz").exists()):
        started = time.process_time()
        result = pipeline.read(folder / f"{name}.nii.gz", options)
        result = pipeline.run(result, lambda: shared_model(options.model))
        seconds = time.process_time() - started
        labels: Array = np.asarray(result.mask().dataobj)
        for side in SIDES:
            mask = Volume(labels == LABELS[side], result.scan.voxel_to_world)
            kept = side in result.kept_sides
            if name == "t1" and kept and tumour_distance_mm(folder, mask) > CLEAR_MM:
                references[side] = mask.part(bounding_box(mask.data, margin=15))
            row = {"person": folder.name, "scan": name, "side": side, "seconds": seconds}
            row |= {"detected": result.contrast, "status": result.side_status(side)}
            row["compared"] = side in references
            row["message"] = " ".join(f.reason for f in result.findings if f.side in (None, side))
            if kept and (t1 := references.get(side)):
                moved = Volume(mask.data.view(np.uint8), mask.voxel_to_world)
                row["dice"] = dice(moved.on_grid(t1.voxel_to_world, t1.data.shape) > 0.5, t1.data)
                row["change"] = result.volume_mm3(side) / (t1.data.sum() * t1.voxel_mm3) - 1
            yield row


def summary(name: str, rows: list[dict[str, object]]) -> str:
    scans = {row["person"] for row in rows}
    detected = {row["person"] for row in rows if row["detected"] == CONTRASTS[name]}
    with_side = {row["person"] for row in rows if row["status"] != "failed"}
    compared = [row for row in rows if row["compared"]]
    scores, changes = np.array([[r["dice"], r["change"]] for r in compared if "dice" in r]).T
    cells = (
        *(name, len(scans), len(detected), len(with_side), len(compared)),
        *(len(compared) - len(scores), sum(row["status"] == "ok" for row in compared)),
        f"{scores.mean():.3f}",
        f"{changes.mean():+.1%} ± {changes.std():.1%}",
        f"{np.median([row['seconds'] for row in rows]):.2f}",
    )
    return f"| {' | '.join(map(str, cells))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("people", nargs="+", type=Path, help="a folder each")
    parser.add_argument("--model")
    parser.add_argument("--csv", type=Path, default=Path("out/contrasts.csv"))
    args = parser.parse_args()
    options = Options(args.model, contrast="auto", partial=True)
    shared_model(options.model)
    rows = [row for folder in args.people for row in person(folder, options)]
    write_table(args.csv, list(max(rows, key=len)), rows)
    print(
        "| scan | scans | contrast right | get a side | sides compared | refused | ok | Dice "
        f"| volume against T1 | CPU s |\n{'|---' * 10}|"
    )
    for name in CONTRASTS:
        if chosen := [row for row in rows if row["scan"] == name]:
            print(summary(name, chosen))


if __name__ == "__main__":
    main()
