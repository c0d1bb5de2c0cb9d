"""How much a head's volumes change when it is moved, scanned at 2 mm, or stored another way.

python tools/repeatability.py SCAN.nii.gz ...
"""

import argparse
import itertools
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np

import hipposeg
from hipposeg.core.geometry import Array, Volume, affine, dice, rotation, transform, translation
from hipposeg.io.read import read_image

NOISE = 0.02  # of the hippocampus's brightness


def segmented(scan: Volume, file: Path) -> tuple[Volume, Array]:
    nib.save(nib.Nifti1Image(scan.data, scan.voxel_to_world), file)
    found = hipposeg.predict(file)
    mask = Volume(np.asarray(found.mask.dataobj), scan.voxel_to_world)
    return mask, np.array([found.left_mm3, found.right_mm3])


def study(scan: Volume, file: Path, axis_orders: bool) -> None:
    rng = np.random.default_rng(0)
    grid, shape = scan.voxel_to_world, scan.data.shape
    mask, volumes = segmented(scan, file)
    centre = translation(transform(grid, np.array(shape) / 2))
    rescans = []
    for _ in range(10):
        move = translation(rng.uniform(-5, 5, 3)) @ rotation(*rng.uniform(-10, 10, 3))
        moved = scan.on_grid(centre @ move @ np.linalg.inv(centre) @ grid, shape, order=3)
        noise = NOISE * scan.data[mask.data > 0].mean() * rng.standard_normal(shape, np.float32)
        rescans.append(segmented(Volume(np.abs(moved + noise), grid), file)[1])
    pairs = [2 * abs(a - b) / (a + b) for a, b in itertools.combinations(rescans, 2)]
    print(f"  moved: {np.mean(abs(rescans / volumes - 1)):.2%} from the original, ", end="")
    print(f"{np.mean(pairs):.2%} between two rescans")

    fine = affine(np.diag(1 / scan.spacing_mm))  # 1 mm, to be averaged in eights
    size = (shape * scan.spacing_mm // 2).astype(int)
    coarse = scan.on_grid(grid @ fine, 2 * size, order=3)
    coarse = coarse.reshape(size[0], 2, size[1], 2, size[2], 2).mean(axis=(1, 3, 5))
    _, at_2mm = segmented(Volume(coarse, grid @ fine @ affine(2 * np.eye(3), 0.5)), file)
    print("  at 2 mm: left {:+.2%}, right {:+.2%}".format(*(at_2mm / volumes - 1)))
    if not axis_orders:
        return

    scores = []
    image = nib.Nifti1Image(scan.data, grid)
    for order, signs in itertools.product(
        itertools.permutations(range(3)), itertools.product((1, -1), repeat=3)
    ):
        turned = image.as_reoriented(np.array([order, signs]).T)
        other = segmented(Volume(np.asarray(turned.dataobj), turned.affine), file)[0].upright()
        scores += [dice(other.data == n, mask.data == n) for n in (17, 53)]
    print(f"  48 axis orders: lowest Dice {min(scores):.4f}")
    mirrored = segmented(Volume(scan.data[::-1], grid), file)[0].data[::-1]
    swapped = min(dice(mirrored == a, mask.data == b) for a, b in ((17, 53), (53, 17)))
    print(f"  mirrored, sides swapped: lower Dice {swapped:.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", nargs="+", type=Path, help="heads of about 1 mm")
    parser.add_argument("--axis-orders", action="store_true", help="try all 48, and a mirror")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for path in args.scans:
            print(path.name)
            scan = read_image(path).upright()
            as_float = Volume(scan.data.astype(np.float32), scan.voxel_to_world)
            study(as_float, Path(scratch, "scan.nii"), args.axis_orders)


if __name__ == "__main__":
    main()
