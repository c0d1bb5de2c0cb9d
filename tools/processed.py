"""Count the scans that are known to have been scaled, resampled or enhanced, and those that warn.

python tools/processed.py --scale SCAN ... --thicken SCAN ... --enhanced SCAN ... --plain SCAN ...

Only registration and the checks of the image are run. `--scale` fits whole heads to Colin27 with
SimpleITK, which shares nothing with hipposeg's own fit but a starting point.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from hipposeg.core.geometry import Array, Volume, affine, transform, translation, turn_of
from hipposeg.io.read import read_image
from hipposeg.io.scan import Scan
from hipposeg.pipeline import quality, template
from hipposeg.pipeline.checks.resolution import of_resolution
from hipposeg.pipeline.intensity import prepare
from hipposeg.pipeline.registration import Registration, register

COLIN = Path(__file__).parent.parent / "examples" / "colin27.nii.gz"
MNI_SHAPE, MNI_GRID = (91, 109, 91), affine(2 * np.eye(3), (-90, -126, -72))
CAUSES = {"scaled": "not native", "thick": "much coarser", "enhanced": "gadolinium"}


def registered(scan: Volume) -> Registration:
    return register(prepare(scan, None), "auto", thorough=False)


def causes(scan: Volume) -> list[str]:
    """What the checks make of a scan whose header says nothing of its past."""
    findings = quality.of_image(Scan(scan.data, scan.voxel_to_world), registered(scan))
    reasons = " ".join(finding.reason for finding in findings)
    return [cause for cause, words in CAUSES.items() if words in reasons]


def to_itk(data: Array) -> sitk.Image:
    """An array on the MNI grid, with its origin at the grid's first voxel."""
    image = sitk.GetImageFromArray(np.ascontiguousarray(data.T, np.float32))
    image.SetSpacing([2.0] * 3)
    return image


def fitted(moving: sitk.Image, fixed: sitk.Image, start: sitk.Transform) -> sitk.Image:
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsCorrelation()
    method.SetOptimizerAsRegularStepGradientDescent(2.0, 0.02, 40)
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetShrinkFactorsPerLevel([5, 3])
    method.SetSmoothingSigmasPerLevel([6, 3])
    method.SetInterpolator(sitk.sitkLinear)
    start.SetCenter((90, 108, 90))
    method.SetInitialTransform(start)
    return sitk.Resample(moving, fixed, method.Execute(fixed, moving))


def normalised(scan: Volume, colin: sitk.Image) -> Iterator[tuple[str, Volume]]:
    """The head only turned to the template, then fitted to it in three ways."""
    whole, centre = registered(scan).whole.template_to_world, template.CENTRE_MM
    rigid = affine(turn_of(whole), transform(whole, centre)) @ translation(-centre)
    data = Volume(scan.data.astype(np.float32), scan.voxel_to_world)
    found = {"only turned": to_itk(data.on_grid(rigid @ MNI_GRID, MNI_SHAPE))}
    found["9 parameters"] = fitted(found["only turned"], colin, sitk.ScaleVersor3DTransform())
    found["12 parameters"] = fitted(found["only turned"], colin, sitk.AffineTransform(3))
    matched = sitk.HistogramMatching(found["12 parameters"], colin)
    demons = sitk.FastSymmetricForcesDemonsRegistrationFilter()
    demons.SetNumberOfIterations(12)
    field = demons.Execute(*(sitk.BinShrink(image, [2] * 3) for image in (colin, matched)))
    warp = sitk.DisplacementFieldTransform(field)
    found["non-linear"] = sitk.Resample(found["12 parameters"], colin, warp)
    for name, image in found.items():
        yield name, Volume(sitk.GetArrayFromImage(image).T, MNI_GRID)


def thickened(scan: Volume, axis: int, slice_mm: float, order: int) -> Volume:
    """Averaged over thick slices, then put back on its own grid by a spline of this order."""
    step = slice_mm / scan.spacing_mm[axis]
    size = scan.data.shape[axis]
    edges, voxels = np.arange(0, size + step, step)[:, None], np.arange(size)
    shares = np.clip(np.minimum(edges[1:], voxels + 1) - np.maximum(edges[:-1], voxels), 0, 1)
    shares = shares[shares.any(axis=1)]
    shares /= shares.sum(axis=1, keepdims=True)
    back = ndimage.affine_transform(
        shares, [1 / step, 1], [0.5 / step - 0.5, 0], (size, size), order=order, mode="nearest"
    )
    data = np.tensordot(back.astype(np.float32), scan.data, (1, axis))
    return Volume(np.moveaxis(data, 0, axis).round(), scan.voxel_to_world)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("scale", "thicken", "enhanced", "plain"):
        parser.add_argument(f"--{name}", nargs="*", type=Path, default=[])
    args = parser.parse_args()
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    found: dict[str, list[list[str]]] = defaultdict(list)
    colin = to_itk(read_image(COLIN).on_grid(MNI_GRID, MNI_SHAPE))
    for path in args.scale:
        for name, scan in normalised(read_image(path), colin):
            found[name].append(causes(scan))
    for path in args.thicken:
        fit = registered(scan := read_image(path))
        middle = transform(fit.whole.template_to_world, (0, -18, 2))
        scan = scan.part(scan.box_around(middle + np.array([[-1], [1]]) * 36))
        for mm in (2, 3):
            for axis, order in np.ndindex(3, 4):
                warned = list(of_resolution(thickened(scan, axis, mm, order), fit))
                found[f"{mm} mm slices, order {order}"].append(["thick"] * len(warned))
    for name, paths in (("with gadolinium", args.enhanced), ("plain", args.plain)):
        found[name] += [causes(read_image(path)) for path in paths]
    print("| scans | count | warned as scaled | as thick | as enhanced |\n" + "|---" * 5 + "|")
    for name, rows in found.items():
        counts = Counter(cause for row in rows for cause in row)
        print(f"| {name} | {len(rows)} |", *(f"{counts[cause]} |" for cause in CAUSES))


if __name__ == "__main__":
    main()
