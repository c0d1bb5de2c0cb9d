"""Draw one random training crop from a patch. Voxel work runs on the patch's device.

A patch is an image (X, Y, Z) at 1 mm, scaled to about 0..1, with soft anterior and posterior labels
(2, X, Y, Z). A crop is a standardised image (1, *SHAPE) with soft labels (2, *SHAPE). A third
channel of labels, if there is one, marks voxels that the loss ignores; it follows only the pose.
"""

import math

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from hipposeg.core.crop_grid import SHAPE, SPACING_MM
from hipposeg.core.geometry import Array, rotation
from hipposeg.nn.standardise import standardise
from hipposeg.training.augment import disease, lesions, scanner, tissues
from hipposeg.training.augment.filters import smooth_field
from hipposeg.training.augment.recipe import Augmentation


def draw(
    image: Tensor, labels: Tensor, recipe: Augmentation, rng: Generator
) -> tuple[Tensor, Tensor]:
    """Change the patch's tissues and anatomy, cut it in a random pose, and scan it again."""
    labels, ignored = labels[:2], labels[2:]
    if recipe.looks:
        own = tissues.measure_levels(image, labels)
        if rng.random() < recipe.wide_ventricles_share:
            fluid = tissues.fluid_share(image, own) * (image > 0)
            image, labels = disease.widen_ventricles(image, labels, fluid, recipe, rng)
        image, levels = tissues.restyle(image, labels, own, recipe, rng)
        image, labels = disease.simulate(image, labels, recipe, rng, levels)
        image, labels = lesions.simulate(image, labels, levels, recipe, rng)
    else:
        image, labels = disease.simulate(image, labels, recipe, rng)
    points_mm = _random_points(recipe, rng, image.device)
    crop, target = _sample(image, torch.cat([labels, ignored]), points_mm)
    crop = scanner.random_resolution(scanner.random_brightness(crop, recipe, rng), recipe, rng)
    if rng.random() > 1 - recipe.blank_surround_share:
        # A tight patch's border would give the answer away, so each face moves on its own.
        reach_mm = np.divide(image.shape, 2) + rng.uniform(*recipe.blank_margin_mm, (2, 3))
        crop = _blank_beyond(crop, points_mm, reach_mm)
    gain = math.exp(rng.normal(0, recipe.log_gain_sd))
    return (standardise(crop) * gain + rng.normal(0, recipe.offset_sd))[0], target


def centred(image: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """The crop and its labels with nothing varied."""
    points_mm = _crop_points(image.device)
    crop, target = _sample(image, labels, points_mm)
    return standardise(_blank_beyond(crop, points_mm, np.divide([image.shape] * 2, 2)))[0], target


def _sample(image: Tensor, labels: Tensor, points_mm: Tensor) -> tuple[Tensor, Tensor]:
    grid = (2 * points_mm / points_mm.new_tensor(image.shape)).flip(-1)[None]
    crop = F.grid_sample(image[None, None], grid, padding_mode="reflection", align_corners=False)
    return crop, F.grid_sample(labels[None], grid, align_corners=False)[0]


def _blank_beyond(crop: Tensor, points_mm: Tensor, reach_mm: Array) -> Tensor:
    """`reach_mm` (2, 3) is how far the image goes from its centre, down and up each axis."""
    low, high = points_mm.new_tensor(reach_mm)
    return crop.masked_fill(((points_mm < -low) | (points_mm > high)).any(-1), math.nan)


def _crop_points(device: torch.device) -> Tensor:
    """Each crop voxel's place, in mm from the centre: (*SHAPE, 3)."""
    axes = [
        (torch.arange(n, device=device) - (n - 1) / 2) * mm
        for n, mm in zip(SHAPE, SPACING_MM, strict=True)
    ]
    return torch.stack(torch.meshgrid(*axes, indexing="ij"), dim=-1)


def _random_points(recipe: Augmentation, rng: Generator, device: torch.device) -> Tensor:
    """Where each crop voxel is read from, in mm from the patch's centre: (*SHAPE, 3)."""
    points = _crop_points(device)
    turn = rotation(*rng.normal(0, recipe.angle_sd_degrees))[:3, :3]
    stretch = np.exp(
        rng.normal(0, recipe.log_stretch_sd, 3)
        + rng.normal(recipe.log_zoom_mean, recipe.log_zoom_sd)
    )
    points = points @ points.new_tensor(turn * stretch).T
    elastic = recipe.elastic_sd_mm * smooth_field(rng, 3, 5, SHAPE, device).movedim(0, -1)
    return points + elastic + points.new_tensor(rng.normal(0, recipe.shift_sd_mm, 3))
