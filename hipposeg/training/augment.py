"""Random crops from patches. Voxel work runs on the patch's device.

Varying the image's look is what carries a model from one scanner to the others.
"""

import math

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from hipposeg.crop import SHAPE, SPACING_MM
from hipposeg.geometry import Array, rotation
from hipposeg.nn.standardise import standardise

ANGLE_SD_DEGREES = (9.0, 5.0, 5.0)  # pitch, roll, yaw
SHIFT_SD_MM = 1.8
WIDE_HORN = 0.25  # the share of crops that get a widened temporal horn
OPEN = 0.3  # the share of crops whose surround is the patch's reflection, and not blank


def draw(image: Tensor, labels: Tensor, rng: Generator) -> tuple[Tensor, Tensor]:
    """One training crop (1, *SHAPE) and its soft labels (C, *SHAPE).

    `image` (X, Y, Z) is a 1 mm patch scaled to about 0..1, and `labels` (C, X, Y, Z) its parts.
    """
    if rng.random() < WIDE_HORN:
        image = _widen_temporal_horn(image, labels.sum(0), rng)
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


def _smooth_field(rng: Generator, channels: int, knots: int, device: torch.device) -> Tensor:
    coarse = torch.tensor(rng.normal(size=(1, channels, knots, knots, knots)), dtype=torch.float32)
    return F.interpolate(coarse.to(device), SHAPE, mode="trilinear", align_corners=True)


def _random_points(rng: Generator, device: torch.device) -> Tensor:
    points = _crop_points(device)
    turn = rotation(*rng.normal(0, ANGLE_SD_DEGREES))[:3, :3]
    stretch = np.exp(rng.normal(0, 0.07, 3) + rng.normal(0.01, 0.07))
    points = points @ points.new_tensor(turn * stretch).T
    elastic = _smooth_field(rng, 3, 5, device)[0].movedim(0, -1)
    return points + 1.3 * elastic + points.new_tensor(rng.normal(0, SHIFT_SD_MM, 3))


def _widen_temporal_horn(image: Tensor, mask: Tensor, rng: Generator) -> Tensor:
    """Paint fluid above and beside the hippocampus, as atrophy does. Young brains have little."""
    width_mm = rng.uniform(1, 5)
    direction = np.array([-rng.uniform(0.3, 1), rng.uniform(0, 0.6), rng.uniform(0.2, 1)])
    swept = mask
    for share in (0.33, 0.67, 1.0):
        shift = np.rint(direction * width_mm * share).astype(int).tolist()
        swept = torch.maximum(swept, mask.roll(shift, dims=(0, 1, 2)))
    fluid = _blur((swept - mask)[None, None], (0.5, 0.5, 0.5))[0, 0] * (1 - mask)
    return torch.lerp(image, image.new_tensor(rng.uniform(0, 0.15)), fluid)


def _random_contrast(crop: Tensor, rng: Generator) -> Tensor:
    """A rising curve of random shape, a gamma and a bias field."""
    knots = 6
    curve = np.cumsum([0, *np.exp(rng.normal(0, 0.9 * rng.random() ** 0.5, knots))])
    levels = crop.new_tensor(curve / curve[-1])
    place = crop.clamp(min=1e-6).pow(math.exp(rng.normal(0, 0.35))) * knots
    below = place.floor().clamp(max=knots - 1)
    crop = torch.lerp(levels[below.long()], levels[below.long() + 1], place - below)
    return (crop + 0.2) * (0.12 * _smooth_field(rng, 1, 3, crop.device)).exp()


def _blur(crop: Tensor, strengths: tuple[float, ...]) -> Tensor:
    """Blend each voxel with its two neighbours along each axis; a negative strength sharpens."""
    for axis, strength in enumerate(strengths, start=2):
        n = crop.shape[axis]
        padded = torch.cat([crop.narrow(axis, 0, 1), crop, crop.narrow(axis, n - 1, 1)], axis)
        neighbours = (padded.narrow(axis, 0, n) + padded.narrow(axis, 2, n)) / 2
        crop = torch.lerp(crop, neighbours, strength)
    return crop


def _random_resolution(crop: Tensor, rng: Generator) -> Tensor:
    """Acquire the crop again: blurred or sharpened, maybe in larger voxels, and with noise."""
    size = SHAPE
    if rng.random() < 0.35:
        voxel_mm = np.maximum(rng.uniform(1.2, 2.3) * np.exp(rng.normal(0, 0.15, 3)), SPACING_MM)
        crop = _blur(crop, tuple(rng.uniform(0.1, 0.6) * np.minimum(voxel_mm / SPACING_MM - 1, 1)))
        size = tuple(np.rint(np.multiply(SHAPE, SPACING_MM) / voxel_mm).astype(int).tolist())
        crop = F.interpolate(crop, size, mode="trilinear")
    elif rng.random() < 0.6:
        crop = _blur(crop, tuple(rng.uniform(-0.4, 0.6) * np.array([0.5, 1, 1])))
    noise = torch.randn_like(crop) * (0.08 * rng.random() ** 2)
    return F.interpolate(crop + noise, SHAPE, mode="trilinear") if size != SHAPE else crop + noise
