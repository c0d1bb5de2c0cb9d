"""Capsule layers and routing (Sabour et al. 2017), and traceback (arXiv 1901.02920).

A grid of capsules has the shape (batch, types, dims, height, width). In the shape notes, B is the
batch, T the child types, J the parent types or classes, N the children of one parent, and d and D
the child's and the parent's dimensions. Routing always runs in float32.
"""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

ROUNDS = 3


class Routed(NamedTuple):
    """What a routing layer returns: its capsules, and how each child was shared among them."""

    capsules: Tensor
    couplings: Tensor


def _in_float32(device: torch.device) -> AbstractContextManager[object]:
    if not torch.amp.is_autocast_available(device.type):
        return nullcontext()
    return torch.autocast(device.type, enabled=False)


def length(capsules: Tensor, dim: int = -1) -> Tensor:
    """|v|, with a finite gradient at v = 0."""
    return (capsules.square().sum(dim) + 1e-12).sqrt()


def squash(s: Tensor, dim: int = -1) -> Tensor:
    """|s|² / (1 + |s|²) · s / |s|, written without the division by |s|."""
    norm = length(s, dim).unsqueeze(dim)
    return s * (norm / (1 + norm.square()))


def route(votes: Tensor, rounds: int = ROUNDS) -> Routed:
    """Dynamic routing. Votes (B, J, N, D) give parents (B, J, D) and couplings (B, J, N)."""
    logits = votes.new_zeros(votes.shape[:-1])
    for remaining in reversed(range(rounds)):
        couplings = logits.softmax(dim=1)
        parents = squash((couplings.unsqueeze(2) @ votes).squeeze(2))
        if remaining:
            logits = logits + (parents.unsqueeze(2) @ votes.mT).squeeze(2)
    return Routed(parents, couplings)


def margin_loss(lengths: Tensor, present: Tensor) -> Tensor:
    """Summed over the classes of the last axis, averaged over the rest. `present` is 0 or 1."""
    missed = present * F.relu(0.9 - lengths).square()
    invented = 0.5 * (1 - present) * F.relu(lengths - 0.1).square()
    return (missed + invented).sum(-1).mean()


class PrimaryCapsules(nn.Module):
    """A convolution whose channels are read as types × dims, then squashed."""

    def __init__(self, channels: int, types: int, dims: int, kernel: int, stride: int = 1) -> None:
        super().__init__()
        self.types = types
        self.conv = nn.Conv2d(channels, types * dims, kernel, stride)

    def forward(self, features: Tensor) -> Tensor:
        """(B, channels, H, W) to a grid (B, T, d, H', W')."""
        s = self.conv(features).to(torch.float32, memory_format=torch.contiguous_format)
        return squash(s.contiguous().unflatten(1, (self.types, -1)), dim=2)


class ClassCapsules(nn.Module):
    """One capsule a class, with a vote matrix for every position, type and class."""

    def __init__(
        self, types: int, dims: int, grid: tuple[int, int], classes: int, class_dims: int = 16
    ) -> None:
        super().__init__()
        children = types * math.prod(grid)
        spread = classes / math.sqrt(children * class_dims)
        self.weight = nn.Parameter(spread * torch.randn(children, dims, classes, class_dims))

    def forward(self, grid: Tensor) -> Routed:
        """A grid gives capsules (B, J, D) and couplings (B, T, J, H, W)."""
        batch, types, dims, height, width = grid.shape
        with _in_float32(grid.device):
            children = grid.movedim(2, -1).reshape(batch, -1, dims)
            votes = torch.einsum("bnd,ndje->bjne", children, self.weight).contiguous()
            capsules, couplings = route(votes)
        return Routed(capsules, couplings.unflatten(2, (types, height, width)).transpose(1, 2))


class SharedClassCapsules(nn.Module):
    """Class capsules whose vote matrices are shared over positions; the summed vote is / √N.

    The votes are never built: Σ c·(W u) is W (Σ c·u), and the agreement (W u)·v is u·(Wᵀ v).
    """

    def __init__(
        self, types: int, dims: int, classes: int, class_dims: int = 16, rounds: int = ROUNDS
    ) -> None:
        super().__init__()
        self.rounds = rounds
        self.weight = nn.Parameter(0.3 * torch.randn(types, classes, dims, class_dims))

    def forward(self, grid: Tensor) -> Routed:
        """A grid gives capsules (B, J, D) and couplings (B, T, J, H, W)."""
        batch, types, _, height, width = grid.shape
        classes = self.weight.shape[1]
        children = grid.flatten(3)  # (B, T, d, H·W)
        couplings = grid.new_full((batch, types, classes, height * width), 1 / classes)
        earlier: Tensor | float = 0.0  # the sum of the parents of the rounds so far
        with _in_float32(grid.device):
            for remaining in reversed(range(self.rounds)):
                pooled = couplings @ children.mT / math.sqrt(types * height * width)
                capsules = squash(torch.einsum("btjd,tjde->bje", pooled, self.weight))
                if remaining:
                    earlier = earlier + capsules
                    expected = torch.einsum("bje,tjde->btjd", earlier, self.weight)
                    couplings = (expected @ children).softmax(dim=2)
        return Routed(capsules, couplings.unflatten(3, (height, width)))


class ConvCapsules(nn.Module):
    """Routing inside a sliding window, without padding."""

    def __init__(
        self, types: int, dims: int, out_types: int, out_dims: int, kernel: int, stride: int = 1
    ) -> None:
        super().__init__()
        self.kernel, self.stride = kernel, stride
        children = types * kernel**2
        spread = out_types / math.sqrt(children * out_dims)
        self.weight = nn.Parameter(spread * torch.randn(children, dims, out_types, out_dims))

    def forward(self, grid: Tensor) -> Routed:
        """A grid gives a grid (B, J, D, H', W') and couplings (B, H', W', J, T, kernel, kernel)."""
        windows = grid.unfold(3, self.kernel, self.stride).unfold(4, self.kernel, self.stride)
        windows = windows.permute(0, 3, 4, 1, 5, 6, 2)  # (B, H', W', T, kernel, kernel, d)
        places, members = windows.shape[:3], windows.shape[3:6]
        with _in_float32(grid.device):
            children = windows.flatten(3, 5).flatten(0, 2)
            votes = torch.einsum("bnd,ndje->bjne", children, self.weight).contiguous()
            capsules, couplings = route(votes)
        return Routed(
            capsules.unflatten(0, places).permute(0, 3, 4, 1, 2),
            couplings.unflatten(2, members).unflatten(0, places),
        )

    def trace(self, couplings: Tensor, above: Tensor, size: Sequence[int]) -> Tensor:
        """Carry P(class | parent), (B, J, K, H', W'), down to P(class | child), (B, T, K, *size).

        A child that lies in several windows takes their average; one in no window gets zero.
        """
        shares = torch.einsum("bhwjtyx,bjkhw->btkyxhw", couplings, above)
        columns = shares.flatten(5).flatten(1, 4)
        ones = columns.new_ones(1, self.kernel**2, columns.shape[-1])
        total, windows = (
            F.fold(part, tuple(size), self.kernel, stride=self.stride) for part in (columns, ones)
        )
        return torch.unflatten(total / windows.clamp(min=1), 1, shares.shape[1:3])


class CapsuleStack(nn.Module):
    """Primary, any number of convolutional, and class capsules, traced back to the primary grid."""

    def __init__(
        self,
        primary: PrimaryCapsules,
        classes: ClassCapsules | SharedClassCapsules,
        between: Sequence[ConvCapsules] = (),
    ) -> None:
        super().__init__()
        self.primary, self.between, self.classes = primary, nn.ModuleList(between), classes

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The class capsules' lengths (B, K) and the traceback map (B, K, H, W)."""
        grid = primary = self.primary(features)
        with _in_float32(features.device):
            climbed = []
            for layer in self.between:
                assert isinstance(layer, ConvCapsules)
                size = grid.shape[-2:]
                grid, couplings = layer(grid)
                climbed.append((layer, couplings, size))
            capsules, given_child = self.classes(grid)  # P(class | child) is the coupling itself
            for layer, couplings, size in reversed(climbed):
                given_child = layer.trace(couplings, given_child, size)
            traceback = (length(primary, dim=2).unsqueeze(2) * given_child).sum(dim=1)
        return length(capsules), traceback
