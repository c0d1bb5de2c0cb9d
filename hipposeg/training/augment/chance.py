"""Random choices for a batch. `like` gives the number of crops and their device."""

import torch
from numpy.random import Generator
from torch import Tensor


def some(rng: Generator, share: float, stop: int, start: int = 0) -> slice | None:
    """On average `share` of the crops from `start` to `stop`, or None if none is chosen.

    A batch is in random order, so neighbours will do, and a slice of them is a view with no copy.
    """
    if not (count := int(rng.binomial(stop - start, share))):
        return None
    first = int(rng.integers(start, stop - count + 1))
    return slice(first, first + count)


def uniform(like: Tensor, low: float | Tensor, high: float | Tensor, channels: int = 1) -> Tensor:
    """Numbers (B, channels, 1, 1, 1), evenly spread."""
    return low + (high - low) * torch.rand(len(like), channels, 1, 1, 1, device=like.device)


def normal(like: Tensor, mean: float, sd: float | Tensor, channels: int = 1) -> Tensor:
    """Numbers (B, channels, 1, 1, 1), normally spread."""
    return mean + sd * torch.randn(len(like), channels, 1, 1, 1, device=like.device)


def one_of(like: Tensor, count: int) -> Tensor:
    """For each crop, a 1 at a random place among zeros: (B, count, 1, 1, 1)."""
    drawn = uniform(like, 0, 1, count)
    return (drawn == drawn.amax(dim=1, keepdim=True)).float()
