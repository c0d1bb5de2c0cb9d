"""The template as maps of fluid, grey matter and white matter, for fitting any contrast."""

from dataclasses import dataclass
from functools import cache

import nibabel as nib
import numpy as np

from hipposeg.core.filters import blurred, dilated, eroded
from hipposeg.core.geometry import Array, transform
from hipposeg.pipeline import template
from hipposeg.pipeline.template import RoughModel

TISSUES_FILE = template.TEMPLATE_FILE.with_name("tissues.nii.gz")
OUTSIDE = 0.3  # bone, air or a stripped background, where brain is about 1


@dataclass(frozen=True)
class TissuePoints:
    """N template points, with the share of fluid, grey, white and non-brain at each."""

    places_mm: Array  # (N, 3)
    centre_mm: Array
    shares: Array  # (4, N)
    slopes: Array  # (4, 3, N): each share's gradient, per mm
    offsets: Array  # (4, N): the offset from the centre in mm, and a 1


@cache
def maps() -> Array:
    """(4, X, Y, Z) on the template's grid: fluid, grey, white and non-brain, summing to 1."""
    stored = nib.Nifti1Image.from_filename(TISSUES_FILE).get_fdata(dtype=np.float32) / 255
    grey, white = np.moveaxis(stored, -1, 0)
    fluid = np.maximum(_soft(template.brain_mask()) - grey - white, 0)
    return np.array([fluid, grey, white, 1 - fluid - grey - white], order="C")


@cache
def around(side: str) -> TissuePoints:
    """Every other voxel of the neighbourhood of one hippocampus."""
    voxels = np.argwhere(template.neighbourhood(side))
    voxels = voxels[voxels.sum(axis=1) % 2 == 0]
    places = transform(template.brain().voxel_to_world, voxels)
    centre = template.HIPPOCAMPUS_MM[side]
    slopes = np.array([template.slopes(tissue, voxels) for tissue in maps()])
    offsets = np.vstack([(places - centre).T, np.ones(len(places))]).astype(np.float32)
    return TissuePoints(places, centre, maps()[:, *voxels.T], slopes, offsets)


@cache
def deep_brain() -> tuple[Array, Array]:
    """Places (N, 3) at least 4 mm inside the brain, and their fluid, grey and white (3, N)."""
    inner = eroded(template.brain_mask(), 2)
    voxels = np.argwhere(template.thinned(inner, 2))
    return transform(template.brain().voxel_to_world, voxels), maps()[:3, *voxels.T]


@cache
def rough_outline() -> RoughModel:
    """The brain as one bright body in a dark shell, which suits every contrast.

    The scan is clipped at the brightness of tissue, so that tumour and vessels look like brain.
    """
    with_shell = dilated(template.brain_mask(), 3)
    return _rough(0.45, 1.0, 0.95, with_shell, (OUTSIDE, 1.0))


@cache
def rough_t2_inside() -> RoughModel:
    """A T2 without the brain's edge, which a bright scalp blurs."""
    inside = eroded(template.brain_mask(), 2)
    return _rough(1.45, 1.0, 0.75, inside, (0, np.inf))


def _rough(
    fluid: float, grey: float, white: float, mask: Array, window: tuple[float, float]
) -> RoughModel:
    """A model whose tissues have these levels, compared with the scan within `mask`."""
    within_skull = _soft(dilated(template.brain_mask()))
    image = OUTSIDE + (fluid - OUTSIDE) * within_skull
    image += (grey - fluid) * maps()[1] + (white - fluid) * maps()[2]
    image = blurred(image, template.BLUR_MM / template.SPACING_MM)
    points = template.points(template.thinned(mask, 3), image, template.CENTRE_MM)
    return RoughModel(image, mask, (25, 27, 25), points, 0.02, window)


def _soft(mask: Array) -> Array:
    return blurred(mask, 0.7)
