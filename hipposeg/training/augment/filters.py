"""Small image filters for augmentation. The last three axes are space."""

import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F


def blur(image: Tensor, strengths: tuple[float, ...]) -> Tensor:
    """Blend each voxel with its two neighbours along each axis; a negative strength sharpens."""
    for axis, strength in enumerate(strengths, start=-3):
        n = image.shape[axis]
        padded = torch.cat([image.narrow(axis, 0, 1), image, image.narrow(axis, n - 1, 1)], axis)
        neighbours = (padded.narrow(axis, 0, n) + padded.narrow(axis, 2, n)) / 2
        image = torch.lerp(image, neighbours, strength)
    return image


def smooth_field(
    rng: Generator, channels: int, knots: int, shape: tuple[int, ...], device: torch.device
) -> Tensor:
    """Noise (channels, *shape), drawn with SD 1 at `knots` places along each axis."""
    noise = rng.normal(size=(1, channels, knots, knots, knots))
    coarse = torch.tensor(noise, dtype=torch.float32, device=device)
    return F.interpolate(coarse, shape, mode="trilinear", align_corners=True)[0]
