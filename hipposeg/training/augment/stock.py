"""Patches of one shape, held in a few tensors on the device that trains on them."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from hipposeg.core.structures import NEIGHBOURS
from hipposeg.training.augment import channels, tissues
from hipposeg.training.augment.filters import blur
from hipposeg.training.patches import PATCH_SHAPE, Voxels

PULL_SHAPE, PULL_MM = (16, 23, 20), 3.0  # the grid that a patch's pulls lie on


class Stock(NamedTuple):
    """N patches at 1 mm. A pull says in which direction each voxel is read from, up to length 1."""

    images: Tensor  # (N, 1, *PATCH_SHAPE) as float16; a small patch is surrounded by its reflection
    labels: Tensor  # (N, C, *PATCH_SHAPE), from 0 to 255: the `channels` up to the last used
    edges_mm: Tensor  # (N, 2, 3): where each patch itself begins and ends, from the centre
    levels: Tensor  # (N, 3, 1, 1, 1): see `tissues`
    towards_fluid: Tensor  # (N, 3, *PULL_SHAPE): the pull that swells the fluid spaces
    outwards: Tensor  # the same: the pull that makes the hippocampus thinner
    has_parts: Tensor  # (N,)
    has_neighbours: Tensor  # (N, 2): which of `NEIGHBOURS` are labelled
    is_whole: Tensor  # (N,): whether there is no ignore label, so that the outline is known

    @classmethod
    def of(cls, voxels: Voxels) -> "Stock":
        """One patch, on the CPU."""
        row = _row(voxels)
        return row._replace(labels=row.labels[:, : _channels_used(row)].clone())

    @classmethod
    def joined(cls, stocks: Iterable["Stock"], device: torch.device) -> "Stock":
        parts = list(stocks)
        used = max(part.labels.shape[1] for part in parts)

        def padded(part: Stock) -> Stock:
            missing = used - part.labels.shape[1]
            return (
                part._replace(labels=F.pad(part.labels, (0,) * 7 + (missing,))) if missing else part
            )

        columns = zip(*map(padded, parts), strict=True)
        return cls(*(torch.cat(column).to(device) for column in columns))

    def chosen(self, numbers: Tensor) -> "Stock":
        """A copy of the patches with these numbers."""
        return Stock(*(column.index_select(0, numbers) for column in self))


def _row(voxels: Voxels) -> Stock:
    shape = np.array(voxels.image.shape)
    before = (PATCH_SHAPE - shape) // 2
    padding = np.transpose([before, PATCH_SHAPE - shape - before])
    empty = np.zeros(shape, np.uint8)
    neighbours = (voxels.neighbours.get(name, empty) for name in NEIGHBOURS)
    layers = [*voxels.parts, *neighbours, empty if voxels.ignored is None else voxels.ignored]
    labels = torch.from_numpy(np.stack([np.pad(layer, padding) for layer in layers]))[None]
    stored = torch.from_numpy(np.pad(voxels.image, padding, "symmetric"))[None, None]
    image, mask = stored.float(), channels.hippocampus(labels[:, channels.PARTS] / 255)
    levels = tissues.measure_levels(image, mask)
    fluid = _slope(tissues.fluid_share(image, levels) * (image > 0), sd_mm=2.4)
    inwards = _slope(mask, sd_mm=3.5)
    return Stock(
        stored,
        labels,
        torch.tensor(np.array([before, before + shape]) - np.divide(PATCH_SHAPE, 2)).float()[None],
        levels,
        (fluid / (2 * fluid.std() + 1e-6)).tanh(),  # it levels off, so that nothing folds over
        -inwards / (inwards.abs().max() + 1e-6),
        torch.tensor([voxels.has_parts]),
        torch.tensor([[name in voxels.neighbours for name in NEIGHBOURS]]),
        torch.tensor([voxels.ignored is None]),
    )


def _channels_used(row: Stock) -> int:
    if not row.is_whole:
        return channels.COUNT
    return int((channels.NEIGHBOURS if row.has_neighbours.any() else channels.PARTS).stop)


def _slope(share: Tensor, sd_mm: float) -> Tensor:
    smooth = blur(F.adaptive_avg_pool3d(share, PULL_SHAPE), sd_mm, (PULL_MM,) * 3)
    return torch.cat(torch.gradient(smooth, dim=(2, 3, 4)), dim=1)
