"""Random numbers and smooth random fields for a batch of half-heads, on the 2 mm painting grid."""

from dataclasses import dataclass

import torch
from torch import Tensor

from hipposeg.core import crop_grid
from hipposeg.training.augment.chance import uniform
from hipposeg.training.augment.filters import along_axes, gaps

SPACING_MM = 2.0
SHAPE = tuple(2 * size for size in crop_grid.SHAPE)


@dataclass(frozen=True)
class Chance:
    """Every draw has one value for each crop, and broadcasts over (B, channels, X, Y, Z)."""

    batch: int
    device: torch.device

    def between(self, low: float, high: float, channels: int = 1) -> Tensor:
        return uniform(torch.empty(self.batch, device=self.device), low, high, channels)

    def share(self, share: float) -> Tensor:
        """1 for about this share of the crops, and 0 for the others."""
        return (self.between(0, 1) < share).float()

    def field(self, size_mm: float, channels: int = 1) -> Tensor:
        """Noise with an SD of 1, whose hills are about `size_mm` wide."""
        spreads = []
        for size in SHAPE:
            places = torch.arange(size, device=self.device) * SPACING_MM / size_mm
            knots = torch.arange(-1, size * SPACING_MM / size_mm + 1, device=self.device)
            weights = torch.exp(-((places[:, None] - knots) ** 2) / 0.72)
            spreads.append(weights / weights.norm(dim=1, keepdim=True))
        knot_counts = (spread.shape[1] for spread in spreads)
        noise = torch.randn(self.batch, channels, *knot_counts, device=self.device)
        return along_axes(noise, [spread[None] for spread in spreads])

    def places_mm(self) -> tuple[Tensor, Tensor, Tensor]:
        """The voxels' x, y and z in the head's frame. The midline is at x = 0."""
        x, y, z = (SPACING_MM * (torch.arange(n, device=self.device) + 0.5) for n in SHAPE)
        x, y, z = x - SPACING_MM * SHAPE[0], y - y.mean(), z - z.mean()
        return x[:, None, None], y[:, None], z


def blurred(volumes: Tensor, sigmas: Tensor) -> Tensor:
    """A Gaussian blur whose SD in voxels is given for each crop and axis, as (B or 1, 3)."""
    matrices = []
    for size, sigma in zip(volumes.shape[2:], sigmas.unbind(1), strict=True):
        exponent = (gaps(size, volumes.device) / sigma[:, None, None]).square() / 2
        weights = torch.exp(-exponent.clamp(max=12)) * (exponent < 12)  # denormals are slow
        matrices.append(weights / weights.sum(2, keepdim=True))
    return along_axes(volumes, matrices)


def ramp(millimetres: Tensor) -> Tensor:
    """The share of a voxel that lies past a surface, from its centre's signed distance to it."""
    return (millimetres / SPACING_MM).add_(0.5).clamp_(0, 1)
