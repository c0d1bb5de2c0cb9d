"""Cut crops from patches. Pose, warp and swelling add into one grid, for image and labels alike."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from hipposeg.core.crop_grid import SHAPE, SPACING_MM
from hipposeg.training.augment import channels
from hipposeg.training.augment.chance import normal, uniform
from hipposeg.training.augment.filters import constant, enlarged, places_mm
from hipposeg.training.augment.recipe import Augmentation
from hipposeg.training.augment.stock import Stock
from hipposeg.training.patches import PATCH_SHAPE

KNOTS = (13, 21, 17)  # the warp is worked out at these, about 3 mm apart, and then interpolated


def still_points(stock: Stock) -> Tensor:
    """Each crop voxel's own place, in mm from the centre: (B, 3, *SHAPE)."""
    points = torch.stack(torch.broadcast_tensors(*places_mm(stock.images)))
    return points.expand(len(stock.images), *points.shape)


def random_points(stock: Stock, recipe: Augmentation) -> Tensor:
    """Where each crop voxel is read from, in mm from its patch's centre: (B, 3, *SHAPE)."""
    like, device = stock.images, stock.images.device
    reach_mm = [(n - 1) / 2 * mm for n, mm in zip(SHAPE, SPACING_MM, strict=True)]
    axes = [torch.linspace(-r, r, n, device=device) for r, n in zip(reach_mm, KNOTS, strict=True)]
    zoom = normal(like, recipe.log_zoom_mean, recipe.log_zoom_sd)
    stretch = (zoom + normal(like, 0, recipe.log_stretch_sd, 3)).exp()
    points = stretch * torch.stack(torch.meshgrid(*axes, indexing="ij"))
    angles = normal(like, 0, constant(recipe.angle_sd_degrees, device) * math.pi / 180, 3)
    points = _turned(points, angles) + normal(like, 0, recipe.shift_sd_mm, 3)
    elastic = recipe.elastic_sd_mm * torch.randn(len(like), 3, 5, 5, 5, device=device)
    points = points + F.interpolate(elastic, KNOTS, mode="trilinear", align_corners=True)
    if not (recipe.wide_ventricles_share or recipe.resized_share):
        return enlarged(points)
    is_wide = uniform(like, 0, 1) < recipe.wide_ventricles_share
    is_resized = uniform(like, 0, 1) < recipe.resized_share
    pull_mm = stock.towards_fluid * (is_wide * uniform(like, *recipe.ventricle_push_mm))
    pull_mm += stock.outwards * (is_resized * uniform(like, *recipe.thinner_by_mm))
    return enlarged(points + _read(pull_mm, points))


def sample(stock: Stock, points_mm: Tensor) -> tuple[Tensor, Tensor]:
    """The images (B, 1, *SHAPE) and the labels (B, 5, *SHAPE), from 0 to 1, at these points."""
    count, used, *shape = stock.labels.shape
    both = points_mm.new_empty(count, 1 + used, *shape)
    both[:, :1], both[:, 1:] = stock.images, stock.labels
    images, labels = _read(both, points_mm).split([1, used], dim=1)
    return images.clone(), F.pad(labels / 255, (0,) * 7 + (channels.COUNT - used,))


def is_beyond(points_mm: Tensor, edges_mm: Tensor) -> Tensor:
    """Which points lie outside the boxes (B, 2, 3): (B, 1, *SHAPE)."""
    low, high = edges_mm[..., None, None, None].unbind(1)
    return ((points_mm < low) | (points_mm > high)).any(dim=1, keepdim=True)


def _turned(points: Tensor, angles: Tensor) -> Tensor:
    """Turn about x, then y, then z. `angles` (B, 3, 1, 1, 1) are in radians."""
    axes = list(points.unbind(1))
    for axis, angle in enumerate(angles.unbind(1)):
        one, other = axes[axis - 2], axes[axis - 1]
        axes[axis - 2] = one * angle.cos() - other * angle.sin()
        axes[axis - 1] = one * angle.sin() + other * angle.cos()
    return torch.stack(axes, dim=1)


def _read(volumes: Tensor, points_mm: Tensor) -> Tensor:
    """`volumes` span a patch, with voxels of any size."""
    grid = (2 * points_mm / constant(PATCH_SHAPE, points_mm.device)).flip(1).movedim(1, -1)
    return F.grid_sample(volumes, grid, padding_mode="reflection", align_corners=False)
