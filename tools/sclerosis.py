"""Brighten one hippocampus in T2 and FLAIR scans, and see how much of that its signal finds.

python tools/sclerosis.py DATA/contrasts/aligned_ms19/{t2,flair}.nii.gz ...

Each scan is also given a bias field that rises by half from left to right, and one with a bright
centre. Every changed scan is registered and segmented anew.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import ndimage

from hipposeg.core.geometry import Array, Volume, transform
from hipposeg.core.structures import SIDES, asymmetry
from hipposeg.io.read import read_image
from hipposeg.models.backends import shared_model
from hipposeg.pipeline import run as pipeline
from hipposeg.pipeline.options import Options
from hipposeg.pipeline.result import Result

RISES = (0.1, 0.2)


def signals(scan: Volume, data: Array, model: str | None) -> tuple[Result, list[float]]:
    """The result for the scan with these data, and its left and right signals."""
    options = Options(model, contrast="auto", force=True)
    opened = pipeline.read(nib.Nifti1Image(data.astype(np.float32), scan.voxel_to_world), options)
    result = pipeline.run(opened, lambda: shared_model(model))
    return result, [(side in result.sides and result.signal(side)) or np.nan for side in SIDES]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", nargs="+", type=Path)
    parser.add_argument("--model")
    args = parser.parse_args()
    figures = defaultdict(list)
    for number, path in enumerate(args.scans):
        scan, side = read_image(path).upright(), SIDES[number % 2]
        result, before = signals(scan, scan.data, args.model)
        print(f"{path}: {result.contrast}, {result.status}, {before[0]:.3f} and {before[1]:.3f}")
        if not np.isfinite(before).all():
            continue
        figures["asymmetry as scanned, %"].append(100 * asymmetry(*before))
        one, sign = result.sides[side], 1 if side == "left" else -1
        for rise in RISES:
            data = scan.data.astype(np.float32)
            data[one.box] *= 1 + rise * ndimage.gaussian_filter(
                one.mask * 1.0, 0.5 / scan.spacing_mm
            )
            gain = asymmetry(*signals(scan, data, args.model)[1]) - asymmetry(*before)
            figures[f"found of {rise:.0%}, %"].append(100 * sign * gain / asymmetry(1 + rise, 1))
        centre = transform(
            np.linalg.inv(scan.voxel_to_world) @ result.registration.whole.template_to_world,
            (0, -20, 0),
        )
        steps = zip(scan.data.shape, centre, scan.spacing_mm, strict=True)
        x, y, z = np.ix_(*((np.arange(n, dtype=np.float32) - c) * mm for n, c, mm in steps))
        fields = {
            "slope": 1.5 ** (x / 140),
            "bright centre": 1 + np.exp(-(x**2 + y**2 + z**2) / 5000),
        }
        for name, field in fields.items():
            after = signals(scan, scan.data * field, args.model)[1]
            figures[f"{name}: signal, %"] += list(100 * (np.divide(after, before) - 1))
            figures[f"{name}: asymmetry, points"].append(
                100 * (asymmetry(*after) - asymmetry(*before))
            )
    for name, values in figures.items():
        low, middle, high = np.nanpercentile(values, [0, 50, 100])
        print(f"{name}: median {middle:.1f}, from {low:.1f} to {high:.1f}")


if __name__ == "__main__":
    main()
