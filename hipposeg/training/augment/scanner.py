"""Make a crop (1, 1, *SHAPE), on a scale of about 0..1, look as if another scanner took it."""

import math

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from hipposeg.core.crop_grid import SHAPE, SPACING_MM
from hipposeg.training.augment.filters import blur, smooth_field
from hipposeg.training.augment.recipe import Augmentation

BIAS_FLOOR = 0.2  # added first, so that the bias field moves the darkest voxels too


def random_brightness(crop: Tensor, recipe: Augmentation, rng: Generator) -> Tensor:
    """A gamma, then a rising curve of random shape, then a bias field."""
    knots = recipe.curve_knots
    slopes = np.exp(rng.normal(0, recipe.log_curve_slope_sd * rng.random() ** 0.5, knots))
    curve = np.cumsum([0, *slopes])
    levels = crop.new_tensor(curve / curve[-1])
    gamma = math.exp(rng.normal(recipe.log_gamma_mean, recipe.log_gamma_sd))
    place = crop.clamp(min=1e-6).pow(gamma) * knots
    below = place.floor().clamp(max=knots - 1)
    crop = torch.lerp(levels[below.long()], levels[below.long() + 1], place - below)
    bias = recipe.log_bias_field_sd * smooth_field(rng, 1, 3, SHAPE, crop.device)
    return (crop + BIAS_FLOOR) * bias.exp()


def random_resolution(crop: Tensor, recipe: Augmentation, rng: Generator) -> Tensor:
    """Thick slices, large voxels, blur or sharpening, and then noise. The shape stays the same."""
    if recipe.thick_slices_share and rng.random() < recipe.thick_slices_share:
        voxel_mm = np.array(SPACING_MM)
        voxel_mm[rng.integers(3)] = rng.uniform(*recipe.thick_slice_mm)
        crop = F.interpolate(crop, _shape_at(voxel_mm.tolist()), mode="area")
    elif rng.random() < recipe.large_voxels_share:
        mean_mm = rng.uniform(*recipe.large_voxel_mm)
        voxel_mm = mean_mm * np.exp(rng.normal(0, recipe.log_voxel_shape_sd, 3))
        voxel_mm = np.maximum(voxel_mm, SPACING_MM)
        strength = rng.uniform(*recipe.large_voxel_blur)
        crop = blur(crop, tuple(strength * np.minimum(voxel_mm / SPACING_MM - 1, 1)))
        crop = F.interpolate(crop, _shape_at(voxel_mm.tolist()), mode="trilinear")
    elif rng.random() < recipe.blurred_share:
        # Half as much along x, where the crop's voxels are larger.
        crop = blur(crop, tuple(rng.uniform(*recipe.blur) * np.array([0.5, 1, 1])))
    crop = crop + torch.randn_like(crop) * (recipe.noise_sd * rng.random() ** 2)
    return crop if crop.shape[2:] == SHAPE else F.interpolate(crop, SHAPE, mode="trilinear")


def _shape_at(voxel_mm: list[float]) -> list[int]:
    """The crop's shape if it were made of voxels of this size."""
    return [round(n * own / mm) for n, own, mm in zip(SHAPE, SPACING_MM, voxel_mm, strict=True)]
