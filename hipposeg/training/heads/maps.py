"""Turn a whole-head label map into the layers that painting needs, in the head's frame at 2 mm.

The maps are SynthSeg's: FreeSurfer's numbers inside the cranial cavity, with 24 for the fluid round
the brain, and numbers above 500 outside it.
"""

from pathlib import Path
from typing import NamedTuple

import nibabel as nib
import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from hipposeg.core.geometry import Array, Volume, centred_grid
from hipposeg.pipeline import half_heads
from hipposeg.pipeline.intensity import ScaledScan
from hipposeg.pipeline.registration import register

SPACING_MM = 2.0
HEAD_SHAPE = (104, 124, 108)
HALF_SHAPE = (58, 124, 108)  # it reaches past the midline, for when it is turned

FIRST_OUTSIDE = 500
FLUID = (4, 5, 14, 15, 24, 43, 44, 72)
WHITE = (2, 7, 41, 46, 85)
MIXED = (10, 13, 16, 28, 49, 52, 60)  # thalamus, pallidum and brain stem: half grey, half white
CEREBELLUM = (8, 47)
OUTER_LABELS = {
    "bone": (515,),
    "marrow": (516,),
    "artery": (502,),
    "vein": (514,),
    "eye": (506,),
    "mucosa": (509,),
    "skin": (511,),
    "muscle": (507, 508),
    "cord": (512, 530),
}
OUTER_TISSUES = (*OUTER_LABELS, "fluid", "fat")  # the maps have no label for fat
FAT_UNDER_SKIN_MM, FAT_ROUND_EYE_MM = 7.0, 12.0


class HalfHeads(NamedTuple):
    """N left or mirrored right halves of heads. Each tensor is (N, X, Y, Z, channels)."""

    brain: Tensor  # the shares of grey and of white matter in each voxel
    outer: Tensor  # the shares of OUTER_TISSUES
    cavity: Tensor  # its share, and the distance from its wall in mm, which is negative inside


def read_map(path: Path) -> Volume:
    image = nib.Nifti1Image.from_filename(path)
    return Volume(np.asarray(image.dataobj).astype(np.int16), image.affine).upright()


def half_heads_of(maps: list[Volume]) -> HalfHeads:
    """Both halves of each 1 mm label map."""
    layers = zip(*(_layers(labels) for labels in maps), strict=True)
    stacks = (
        np.stack([side[:, : HALF_SHAPE[0]] for head in heads for side in (head, head[:, ::-1])])
        for heads in layers
    )
    return HalfHeads(*(torch.from_numpy(s).bfloat16().movedim(1, -1).contiguous() for s in stacks))


def _layers(labels: Volume) -> tuple[Array, Array, Array]:
    """One whole head's part of each field of `HalfHeads`."""
    shape = np.multiply(HEAD_SHAPE, 2).tolist()
    grid = _frame(labels) @ centred_grid(shape, SPACING_MM / 2)
    fine = _with_neck(labels).on_grid(grid, shape, order=0).astype(np.int16)
    _end_at_foramen_magnum(fine)

    def share(numbers: tuple[int, ...] | range) -> Array:
        chosen = np.isin(np.arange(fine.max() + 1), numbers).astype(np.uint8)[fine]
        return np.asarray(sum(chosen[x::2, y::2, z::2] for x, y, z in np.ndindex(2, 2, 2)) / 8)

    inside, fluid = share(range(1, FIRST_OUTSIDE)), share(FLUID)
    pieces, _ = ndimage.label(inside > 0.5)  # some maps have specks of fluid outside the skull
    main = ndimage.binary_dilation(pieces == np.bincount(pieces[pieces > 0]).argmax(), iterations=2)
    cavity, white = inside * main, share(WHITE) + share(MIXED) / 2
    outer = {name: share(numbers) for name, numbers in OUTER_LABELS.items()}
    outer["fluid"] = share((FIRST_OUTSIDE,)) + inside - cavity
    head = ndimage.binary_fill_holes(inside + sum(outer.values()) > 0.5)
    is_fat = (_depth_mm(head) < FAT_UNDER_SKIN_MM) | (
        _depth_mm(outer["eye"] < 0.5) < FAT_ROUND_EYE_MM
    )
    outer["fat"], outer["muscle"] = outer["muscle"] * is_fat, outer["muscle"] * ~is_fat
    distance = ndimage.gaussian_filter(_depth_mm(cavity < 0.5) - _depth_mm(cavity >= 0.5), 0.8)
    return (
        np.array([inside - fluid - white, white], np.float32) * main,
        np.array([outer[name] for name in OUTER_TISSUES], np.float32),
        np.array([cavity, distance], np.float32),
    )


def _frame(labels: Volume) -> Array:
    """The frame that prediction would find, from the map's brain painted as a plain T1."""
    levels = np.zeros(labels.data.max() + 1, np.float32)
    levels[1:FIRST_OUTSIDE] = 0.6
    levels[list(FLUID)], levels[list(MIXED)], levels[list(WHITE)] = 0.2, 0.8, 0.95
    scan = ScaledScan(Volume(levels[labels.data], labels.voxel_to_world), 0, 1)
    return half_heads.frame(register(scan))


def _with_neck(labels: Volume) -> Volume:
    """Several maps stop at the skull's base. Their lowest full slice is repeated downwards."""
    lowest = np.flatnonzero(labels.data.any(axis=(0, 1)))[0] + 2
    slices = np.maximum(np.arange(labels.data.shape[2]), lowest)
    return Volume(labels.data[..., slices], labels.voxel_to_world)


def _end_at_foramen_magnum(labels: Array) -> None:
    """In place, relabel what lies below the cerebellum as cord, and as fluid outside the cavity."""
    in_slice = np.isin(labels, CEREBELLUM).sum(axis=(0, 1))
    below = labels[..., : np.flatnonzero(in_slice > 20)[0] - 3]
    below[np.isin(below, FLUID)] = FIRST_OUTSIDE
    below[(below > 0) & (below < FIRST_OUTSIDE)] = OUTER_LABELS["cord"][0]


def _depth_mm(mask: Array) -> Array:
    """How far each voxel's centre lies inside the mask's surface."""
    to_outside = ndimage.distance_transform_edt(mask, SPACING_MM)
    return np.asarray(np.maximum(to_outside - SPACING_MM / 2, 0))
