"""What every segmentation network returns, and what they have in common."""

from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn


class Output(NamedTuple):
    """A network's answer for B images and K classes. A U-Net fills only `logits`.

    A 2D network gives logits (B, K, H, W), lengths (B, K) and a traceback map (B, K, h, w). For
    crops, each of the three gains the axial slices as its last axis.
    """

    logits: Tensor
    lengths: Tensor | None = None
    traceback: Tensor | None = None


class Network(nn.Module):
    """A segmentation network. `planar` ones take single slices, the others whole crops."""

    planar: ClassVar[bool]
    flat_traceback: bool = False  # the ablation: the decoder sees only each map's mean

    def ablated(self, traceback: Tensor) -> Tensor:
        """The (B, K, h, w) map that the decoder is given."""
        if self.flat_traceback:
            return traceback.mean(dim=(2, 3), keepdim=True).expand_as(traceback)
        return traceback

    def on_crops(self, crops: Tensor) -> Output:
        """Run on crops (B, 1, X, Y, Z), slice by slice if need be, and restack."""
        if not self.planar:
            output: Output = self(crops)
            return output
        logits, lengths, traceback = self(crops.movedim(-1, 1).flatten(0, 1))
        batch = len(crops)
        if lengths is None:
            return Output(restack(logits, batch))
        return Output(restack(logits, batch), restack(lengths, batch), restack(traceback, batch))


def restack(slices: Tensor, batch: int) -> Tensor:
    """(B·Z, ...) to (B, ..., Z)."""
    return torch.unflatten(slices, 0, (batch, -1)).movedim(1, -1)
