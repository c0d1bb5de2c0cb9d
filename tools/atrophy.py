"""Paint part of the left hippocampus over as fluid, and see whether its volume follows.

python tools/atrophy.py SCAN.nii.gz ...

The truth is what is left of the mask that the model drew on the untouched scan. Training shrinks a
hippocampus by warping it; this cuts it away, so that the two do not share their artefacts.
"""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import ndimage

import hipposeg
from hipposeg.core.geometry import Array, bounding_box, dice
from hipposeg.core.structures import LABELS
from hipposeg.io.read import read_image

FLUID, NOISE = 0.35, 0.05  # of the hippocampus's brightness


def lesions(mask: Array) -> Iterator[tuple[str, Array]]:
    """The voxels that become fluid, on an upright grid of about 1 mm."""
    for mm in (1, 2, 3, 4):
        yield f"{mm} mm off the top", mask & ~np.roll(mask, (mm // 2 + 1, -mm), axis=(0, 2))
    cavity = ndimage.binary_dilation(mask, iterations=4)
    middle = np.median(np.argwhere(mask)[:, 1])
    yield "front half resected", cavity & (np.arange(mask.shape[1]) > middle)[:, None]
    yield "all resected", cavity


def study(path: Path, model: str | None, file: Path) -> Iterator[tuple[str, list[float]]]:
    scan, rng = read_image(path).upright(), np.random.default_rng(0)

    def segmented(data: Array) -> tuple[Array, bool]:
        nib.save(nib.Nifti1Image(data, scan.voxel_to_world), file)
        found = hipposeg.predict(file, model=model, force=True)
        return np.asarray(found.mask.dataobj) == LABELS["left"], found.status != "ok"

    data = scan.data.astype(np.float32)
    mask, _ = segmented(data)
    box = bounding_box(mask, margin=8)
    for name, lesion in lesions(mask[box]):
        fluid = data[mask].mean() * rng.normal(FLUID, NOISE, lesion.shape)
        painted, truth = data.copy(), mask.copy()
        painted[box] += (fluid - data[box]) * ndimage.gaussian_filter(lesion.astype(float), 0.5)
        truth[box] &= ~lesion
        found, flagged = segmented(painted)
        volumes = [part.sum() * scan.voxel_mm3 for part in (truth, found)]
        yield name, [*volumes, dice(found, truth), flagged]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", nargs="+", type=Path, help="heads of about 1 mm")
    parser.add_argument("--model", help="a name or a weights file")
    args = parser.parse_args()
    results = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        for path in args.scans:
            for name, figures in study(path, args.model, Path(scratch, "scan.nii")):
                results[name].append(figures)
    print("| painted | left, mm³ | measured | Dice | flagged |\n|---|---|---|---|---|")
    for name, rows in results.items():
        true, found, score, flagged = np.mean(rows, axis=0)
        print(f"| {name} | {true:,.0f} | {found:,.0f} | {score:.2f} | {flagged:.0%} |")


if __name__ == "__main__":
    main()
