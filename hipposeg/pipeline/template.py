"""The ICBM152 T1 brain, as the points that registration fits to a scan.

Its intensities run from 0 to 1, and its places are in MNI millimetres.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import nibabel as nib
import numpy as np

from hipposeg.core.filters import blurred, eroded
from hipposeg.core.geometry import Array, Volume, transform, voxels_of
from hipposeg.core.pieces import pieces_of

TEMPLATE_FILE = Path(__file__).parent.parent / "data" / "template.nii.gz"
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
    # (17, N): the intensity, its gain along x, y and z, and a constant; and then how the intensity
    # changes with each of the 12 entries of a small affine
    columns: Array

    @cached_property
    def gram(self) -> Array:
        """Every column's product with every other."""
        return gram_of(self.columns)


@dataclass(frozen=True, eq=False)
class RoughModel:
    """A blurred brain on the template's grid, for the search and the first fit after it."""

    image: Array
    mask: Array  # the part that the search compares with the scan
    box: tuple[int, int, int]  # search voxels that hold the mask in any pose
    points: Points  # those of the first fit
    stiffness: float  # how firmly that fit holds the search's turn and size
    window: tuple[float, float] = (0, np.inf)  # the flattened scan is clipped to it


@cache
def brain() -> Volume:
    image = nib.Nifti1Image.from_filename(TEMPLATE_FILE)
    return Volume(np.ascontiguousarray(image.get_fdata(dtype=np.float32)) / 255, image.affine)


@cache
def brain_mask() -> Array:
    """All but the dark space that reaches the grid's corner, so the ventricles are in it."""
    dark = pieces_of(brain().data <= BRAIN_LEVEL)
    return np.asarray(dark != dark[0, 0, 0])


@cache
def rough_t1() -> RoughModel:
    """Its points leave out the brain's edge, which a bright scalp's edge mimics."""
    image = blurred(np.maximum(brain().data, SURROUND), BLUR_MM / SPACING_MM)
    inner = thinned(eroded(brain_mask(), 3), 3)
    return RoughModel(image, brain_mask(), (23, 25, 23), points(inner, image, CENTRE_MM), 0.05)


@cache
def whole() -> Points:
    """The brain up to its edge, which gives the head's size."""
    return points(thinned(brain_mask(), 2), np.maximum(brain().data, SURROUND), CENTRE_MM)


@cache
def white_matter() -> Array:
    """Places (N, 3), 4 mm apart, that are white matter in most people."""
    return np.asarray(whole().places_mm[whole().values > WHITE_MATTER[0]])


@cache
def around(side: str) -> Points:
    """The points of one side's own fit."""
    return points(neighbourhood(side), brain().data, HIPPOCAMPUS_MM[side])


@cache
def neighbourhood(side: str) -> Array:
    """A mask of the brain within an ellipsoid round one hippocampus."""
    corner_mm = brain().voxel_to_world[:3, 3] - HIPPOCAMPUS_MM[side]
    axes = zip(corner_mm, brain().data.shape, NEIGHBOURHOOD_MM, strict=True)
    x, y, z = np.ix_(*((start + SPACING_MM * np.arange(n)) / radius for start, n, radius in axes))
    return np.asarray(brain_mask() & (x**2 + y**2 + z**2 < 1))


def thinned(mask: Array, step: int) -> Array:
    """Every `step`-th voxel of a mask along each axis, symmetric about x = 0."""
    lattice = np.zeros_like(mask)
    lattice[(len(mask) // 2) % step :: step, ::step, ::step] = True
    return np.asarray(mask & lattice)


def points(chosen: Array, image: Array, centre_mm: Array) -> Points:
    """The `chosen` voxels of an image on the template's grid, for a fit about `centre_mm`."""
    voxels = voxels_of(chosen)
    places = transform(brain().voxel_to_world, voxels)
    values = image[chosen].astype(float)
    offsets = (places - centre_mm).T
    ones = np.ones_like(values)
    motion = (slope * lever for slope in slopes(image, voxels) for lever in (*offsets, ones))
    columns = np.array([values, *(values * offsets / 100), ones, *motion], np.float32)
    return Points(places, values, centre_mm, columns)


def gram_of(columns: Array) -> Array:
    """In float64, since the fit takes differences of these."""
    precise = columns.astype(float)
    return np.asarray(precise @ precise.T)


def slopes(image: Array, voxels: Array) -> Array:
    """The gradient (3, N), per mm, of an image on the template's grid at voxels (N, 3)."""
    found, here, step = [], np.ravel_multi_index(tuple(voxels.T), image.shape), image.size
    for at, size in zip(voxels.T, image.shape, strict=True):
        step //= size
        back, on = at > 0, at < size - 1
        run_mm = SPACING_MM * np.add(back, on, dtype=np.float32)
        found.append((image.take(here + step * on) - image.take(here - step * back)) / run_mm)
    return np.array(found)
