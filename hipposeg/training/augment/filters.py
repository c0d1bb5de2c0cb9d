"""Filters for a batch (B, C, X, Y, Z). Each is a matrix for each axis, which is quick anywhere."""

from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor

from hipposeg.core.crop_grid import SHAPE, SPACING_MM


@cache
def constant(values: tuple[float, ...], device: torch.device) -> Tensor:
    """The values as (1, C, 1, 1, 1). They are copied to the device once."""
    return torch.tensor(values, dtype=torch.float32, device=device).view(1, -1, 1, 1, 1)


def places_mm(like: Tensor) -> list[Tensor]:
    """Each crop voxel's distance from the centre along x, y and z, shaped to broadcast."""
    return [
        ((torch.arange(n, device=like.device) - (n - 1) / 2) * mm).view(-1, *[1] * (2 - axis))
        for axis, (n, mm) in enumerate(zip(SHAPE, SPACING_MM, strict=True))
    ]


def frequencies(like: Tensor) -> list[Tensor]:
    """Each place in a crop's k-space along x, y and z, in cycles a mm, shaped to broadcast."""
    return [
        torch.fft.fftfreq(n, mm, device=like.device).view(-1, *[1] * (2 - axis))
        for axis, (n, mm) in enumerate(zip(SHAPE, SPACING_MM, strict=True))
    ]


def gaps(n: int, device: torch.device) -> Tensor:
    """A matrix (1, n, n) of each row's number less each column's."""
    steps = torch.arange(n, dtype=torch.float32, device=device)
    return (steps[:, None] - steps)[None]


def along_axes(volumes: Tensor, matrices: Sequence[Tensor]) -> Tensor:
    """Multiply each axis by its matrix: (B, new, old), or (1, new, old) for all crops alike."""
    batch, channels, x, y, z = volumes.shape
    across, along, up = matrices
    volumes = volumes.reshape(batch, -1, z) @ up.mT
    volumes = along[:, None] @ volumes.view(batch, channels * x, y, -1)
    volumes = across[:, None] @ volumes.view(batch, channels, x, -1)
    return torch.unflatten(volumes, 3, (along.shape[1], -1))


def blur(volumes: Tensor, sd_mm: float, spacing_mm: Sequence[float] = SPACING_MM) -> Tensor:
    """A Gaussian blur."""
    sizes = zip(volumes.shape[2:], spacing_mm, strict=True)
    return along_axes(volumes, [gaussian(n, sd_mm / mm, volumes.device) for n, mm in sizes])


@cache
def gaussian(n: int, sd: float, device: torch.device) -> Tensor:
    """The matrix (1, n, n) that blurs one axis by `sd` voxels."""
    distance = gaps(n, device).abs() / sd
    weights = (-distance.square() / 2).exp() * (distance < 4)  # tiny numbers slow a CPU down
    return weights / weights.sum(-1, keepdim=True)


def shifted(volumes: Tensor, shift_mm: Tensor) -> Tensor:
    """Each crop moved by its own `shift_mm` (B, 3, 1, 1, 1), with zeros coming in."""
    matrices = [
        (1 - (gaps(n, volumes.device) - shift_mm[:, axis, 0] / mm).abs()).clamp(min=0)
        for axis, (n, mm) in enumerate(zip(SHAPE, SPACING_MM, strict=True))
    ]
    return along_axes(volumes, matrices)


def enlarged(coarse: Tensor) -> Tensor:
    """Values on a coarse grid that spans the crop, interpolated to its voxels."""
    sizes = zip(coarse.shape[2:], SHAPE, strict=True)
    return along_axes(coarse, [_interpolation(old, new, coarse.device) for old, new in sizes])


def smooth_field(like: Tensor, knots: int, channels: int = 1) -> Tensor:
    """Noise (B, channels, *SHAPE), drawn with SD 1 at `knots` places along each axis."""
    return enlarged(torch.randn(len(like), channels, knots, knots, knots, device=like.device))


@cache
def _interpolation(old: int, new: int, device: torch.device) -> Tensor:
    places = torch.linspace(0, old - 1, new, device=device)[None, :, None]
    return (1 - (places - torch.arange(old, device=device)).abs()).clamp(min=0)
