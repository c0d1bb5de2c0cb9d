"""Make crops (B, 1, *SHAPE), on a scale of about 0..1, look as if another scanner took them."""

import math

import torch
from torch import Tensor

from hipposeg.core.crop_grid import SHAPE, SPACING_MM
from hipposeg.training.augment.chance import normal, one_of, uniform
from hipposeg.training.augment.filters import along_axes, constant, frequencies, gaps, smooth_field
from hipposeg.training.augment.recipe import Augmentation

BIAS_FLOOR = 0.15  # added for a moment, so that the bias field moves the darkest voxels too


def random_brightness(images: Tensor, recipe: Augmentation) -> Tensor:
    """A gamma, then a rising curve of random shape, then a bias field."""
    knots = recipe.curve_knots
    spread = recipe.log_curve_slope_sd * uniform(images, 0, 1).sqrt()
    slopes = normal(images, 0, spread, knots).flatten(1).softmax(dim=1)
    gamma = normal(images, recipe.log_gamma_mean, recipe.log_gamma_sd).exp()
    place = ((images.clamp(min=1e-6).log() * gamma).exp() * knots).flatten(1)
    below = place.floor().clamp(max=knots - 1)
    level, slope = (table.gather(1, below.long()) for table in (slopes.cumsum(1) - slopes, slopes))
    curved = (level + slope * (place - below)).view(images.shape)
    bias = (recipe.log_bias_field_sd * smooth_field(images, 3)).exp()
    return ((curved + BIAS_FLOOR) * bias - BIAS_FLOOR + uniform(images, 0.02, 0.2)).abs()


def random_voxels(is_fine: Tensor, is_t1: Tensor, recipe: Augmentation) -> Tensor:
    """Voxel sizes (B, 3, 1, 1, 1), in the crop's own voxels. A fine scan keeps those."""
    like, own_mm = is_fine, constant(SPACING_MM, is_fine.device)
    is_large = uniform(like, 0, 1) < recipe.large_voxels_share
    voxel_mm = is_large * uniform(like, *recipe.large_voxel_mm)
    voxel_mm = voxel_mm * normal(like, 0, recipe.log_voxel_shape_sd, 3).exp()
    share = torch.where(is_t1, recipe.thick_t1_share, recipe.thick_t2_and_flair_share)
    slice_mm = one_of(like, 3) * uniform(like, *recipe.thick_slice_mm)
    voxel_mm = torch.where(uniform(like, 0, 1) < share, slice_mm, voxel_mm)
    return (~is_fine * voxel_mm / own_mm).clamp(min=1)


def with_oblique_slices(
    images: Tensor, voxels: Tensor, recipe: Augmentation
) -> tuple[Tensor, Tensor]:
    """Blur each crop that is to have thick slices across a tilted plane. Returns the voxels left.

    The crop is pitched to follow the hippocampus, so a scanner's slices seldom follow its axes.
    """
    is_thick = (voxels > 1).sum(dim=1, keepdim=True) == 1
    x, y, z = ((voxels > 1) * is_thick * voxels * constant(SPACING_MM, voxels.device)).split(1, 1)
    tilt = normal(images, 0, math.radians(recipe.tilt_sd_degrees))
    across_mm = (x, y * tilt.cos() - z * tilt.sin(), y * tilt.sin() + z * tilt.cos())
    x, y, z = (k * mm for k, mm in zip(frequencies(images), across_mm, strict=True))
    profile = (-4 * (x + y + z).square()).clamp(min=-20).exp()
    spectrum = torch.fft.fftn(images, dim=(2, 3, 4)) * profile
    return torch.fft.ifftn(spectrum, dim=(2, 3, 4)).real, voxels.masked_fill(is_thick, 1)


def acquired(images: Tensor, voxels: Tensor, noise_sd: Tensor, recipe: Augmentation) -> Tensor:
    """Scan with voxels of these sizes and with Rician noise, and resample to the crop's grid."""
    is_blurred = uniform(images, 0, 1) < recipe.blurred_share
    strength = (is_blurred * uniform(images, *recipe.blur))[:, 0, 0]
    width = uniform(images, *recipe.voxel_profile)[:, 0, 0]
    down, up = [], []
    for n, mm, size in zip(SHAPE, SPACING_MM, voxels[:, :, 0].unbind(1), strict=True):
        own = torch.arange(n, device=images.device)
        first = torch.rand_like(size) * (size > 1)
        centres = (torch.arange(n + 1, device=images.device)[:, None] - first) * size
        reach = torch.where(size > 1, (width * size + 1) / 2, 1)
        box = (reach - (centres.clamp(0, n - 1) - own).abs()).clamp(0, 1)
        near = gaps(n, images.device).abs()
        neighbours = (near == 1) / (near == 1).sum(-1, keepdim=True)
        blur = torch.lerp((near == 0).float(), neighbours, strength * (size == 1) / mm**2)
        down.append((box / box.sum(-1, keepdim=True)) @ blur)
        up.append((1 - (centres - own).abs() / size).clamp(min=0).mT)
    signal = along_axes(images, down)
    real, imaginary = (noise_sd * torch.randn_like(signal) for _ in range(2))
    return along_axes(((signal + real).square() + imaginary.square()).sqrt(), up)
