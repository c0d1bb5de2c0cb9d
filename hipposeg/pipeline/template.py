"""The ICBM152 brain, as the weighted points that registration fits to a scan."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import ndimage

from hipposeg.core.geometry import Array, Volume, transform

TEMPLATE_FILE = Path(__file__).parent.parent / "data" / "template.nii.gz"
TISSUES_FILE = TEMPLATE_FILE.with_name("tissues.nii.gz")
SPACING_MM = 2
BLUR_MM = 3.0
SURROUND = 0.35  # outside a real brain lie fluid and bone, not darkness
BRAIN_LEVEL = 0.2  # below this lies the space outside the brain
GREY_MATTER, WHITE_MATTER = (0.58, 0.74), (0.85, 1.01)  # ranges of its intensity
CENTRE_MM = np.array([0.0, -20.0, 10.0])
SIDES = ("left", "right")
HIPPOCAMPUS_MM = {"left": np.array([-24.5, -23.0, -11.5]), "right": np.array([24.5, -23.0, -11.5])}
NEIGHBOURHOOD_MM = np.array([30.0, 40.0, 30.0])  # the radii of the local fit


@dataclass(frozen=True)
class Points:
    """N template points: places (N, 3), intensities (N,), and the columns of the linear fit."""

    places_mm: Array
    values: Array
    centre_mm: Array
    appearance: Array  # (5, N): the intensity, its gain along x, y and z, and a constant
    motion: Array  # (12, N): how the intensity changes with each entry of a small affine


@cache
def brain() -> Volume:
    image = nib.Nifti1Image.from_filename(TEMPLATE_FILE)
    return Volume(np.ascontiguousarray(image.get_fdata(dtype=np.float32)) / 255, image.affine)


@cache
def brain_mask() -> Array:
    return np.asarray(ndimage.binary_fill_holes(brain().data > BRAIN_LEVEL))


@cache
def blurred() -> Array:
    return np.asarray(
        ndimage.gaussian_filter(np.maximum(brain().data, SURROUND), BLUR_MM / SPACING_MM)
    )


@cache
def interior() -> Points:
    """For the rough fit. It leaves out the brain's edge, which a bright scalp's edge mimics."""
    inner = ndimage.binary_erosion(brain_mask(), iterations=3)
    return _points(_thinned(inner, 3), blurred(), CENTRE_MM)


@cache
def whole() -> Points:
    """The brain up to its edge, which gives the head's size."""
    return _points(_thinned(brain_mask(), 2), np.maximum(brain().data, SURROUND), CENTRE_MM)


def _thinned(mask: Array, step: int) -> Array:
    lattice = np.zeros_like(mask)
    lattice[(len(mask) // 2) % step :: step, ::step, ::step] = True  # symmetric about x = 0
    return np.asarray(mask & lattice)


@cache
def around(side: str) -> Points:
    """The brain within an ellipsoid round one hippocampus."""
    voxels = np.argwhere(brain_mask())
    offsets = transform(brain().voxel_to_world, voxels) - HIPPOCAMPUS_MM[side]
    chosen = np.zeros(brain().data.shape, bool)
    chosen[tuple(voxels[np.square(offsets / NEIGHBOURHOOD_MM).sum(axis=1) < 1].T)] = True
    return _points(chosen, brain().data, HIPPOCAMPUS_MM[side])


def _points(chosen: Array, image: Array, centre_mm: Array) -> Points:
    places = transform(brain().voxel_to_world, np.argwhere(chosen))
    values = image[chosen].astype(float)
    offsets = (places - centre_mm).T
    slopes = [gradient[chosen] for gradient in np.gradient(image, SPACING_MM)]
    ones = np.ones_like(values)
    appearance = np.array([values, *(values * offsets / 100), ones])
    motion = np.array([slope * lever for slope in slopes for lever in (*offsets, ones)])
    return Points(places, values, centre_mm, appearance, motion)
