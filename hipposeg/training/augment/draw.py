"""Random crops from patches. Voxel work runs on the patch's device.

Varying the image's look is what carries a model from one scanner to the others.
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
from hipposeg.training.augment import disease
from hipposeg.training.augment.filters import blur, smooth_field

ANGLE_SD_DEGREES = (9.0, 5.0, 5.0)  # pitch, roll, yaw
SHIFT_SD_MM = 1.8
OPEN = 0.7  # the share of crops whose surround is the patch's reflection, and not blank


def draw(image: Tensor, labels: Tensor, rng: Generator) -> tuple[Tensor, Tensor]:
    """One training crop (1, *SHAPE) and its soft labels (C, *SHAPE).

    `image` (X, Y, Z) is a 1 mm patch scaled to about 0..1, and `labels` (C, X, Y, Z) its parts.
    """
    image, labels = disease.simulate(image, labels, rng)
    points_mm = _random_points(rng, image.device)
    crop, target = _sample(image, labels, points_mm)
    crop = _random_resolution(_random_contrast(crop, rng), rng)
    if rng.random() > OPEN:
        # A tight patch's border would give the answer away, so each face moves on its own.
        crop = _blank_beyond(
            crop, points_mm, np.divide(image.shape, 2) + rng.uniform(-3, 6, (2, 3))
        )
    crop = standardise(crop) * math.exp(rng.normal(0, 0.1)) + rng.normal(0, 0.1)
    return crop[0], target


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


def _random_points(rng: Generator, device: torch.device) -> Tensor:
    points = _crop_points(device)
    turn = rotation(*rng.normal(0, ANGLE_SD_DEGREES))[:3, :3]
    stretch = np.exp(rng.normal(0, 0.07, 3) + rng.normal(0.01, 0.07))
    points = points @ points.new_tensor(turn * stretch).T
    elastic = smooth_field(rng, 3, 5, SHAPE, device).movedim(0, -1)
    return points + 1.3 * elastic + points.new_tensor(rng.normal(0, SHIFT_SD_MM, 3))


def _random_contrast(crop: Tensor, rng: Generator) -> Tensor:
    """A rising curve of random shape, a gamma and a bias field.

    The gamma leans towards bright grey matter, which most scanners give and the Decathlon lacks.
    """
    knots = 6
    curve = np.cumsum([0, *np.exp(rng.normal(0, 0.9 * rng.random() ** 0.5, knots))])
    levels = crop.new_tensor(curve / curve[-1])
    place = crop.clamp(min=1e-6).pow(math.exp(rng.normal(-0.25, 0.4))) * knots
    below = place.floor().clamp(max=knots - 1)
    crop = torch.lerp(levels[below.long()], levels[below.long() + 1], place - below)
    return (crop + 0.2) * (0.12 * smooth_field(rng, 1, 3, SHAPE, crop.device)).exp()


def _random_resolution(crop: Tensor, rng: Generator) -> Tensor:
    """Acquire the crop again: blurred or sharpened, maybe in larger voxels, and with noise."""
    size = SHAPE
    if rng.random() < 0.3:
        voxel_mm = np.maximum(rng.uniform(1.2, 2.3) * np.exp(rng.normal(0, 0.15, 3)), SPACING_MM)
        crop = blur(crop, tuple(rng.uniform(0.1, 0.6) * np.minimum(voxel_mm / SPACING_MM - 1, 1)))
        size = tuple(np.rint(np.multiply(SHAPE, SPACING_MM) / voxel_mm).astype(int).tolist())
        crop = F.interpolate(crop, size, mode="trilinear")
    elif rng.random() < 0.6:
        crop = blur(crop, tuple(rng.uniform(-0.6, 0.5) * np.array([0.5, 1, 1])))
    noise = torch.randn_like(crop) * (0.08 * rng.random() ** 2)
    return F.interpolate(crop + noise, SHAPE, mode="trilinear") if size != SHAPE else crop + noise
