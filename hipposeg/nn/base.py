"""What every segmentation network returns, and what they have in common."""

from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from hipposeg.nn.standardise import standardise

SLICES_AT_ONCE, SLICES_AT_ONCE_ON_GPU = 16, 256  # convolutional capsules take 7 MB a slice


class Output(NamedTuple):
    """A network's output for B images and K classes. A U-Net fills only `logits`.

    A 2D network gives logits (B, K, H, W), lengths (B, K) and a traceback map (B, K, h, w). For
    crops, each of the three gains the axial slices as its last axis.
    """

    logits: Tensor
    lengths: Tensor | None = None
    traceback: Tensor | None = None
    neighbours: Tensor | None = None  # logits for what is not hippocampus: other, amygdala, horn


class Network(nn.Module):
    """A segmentation network. `planar` ones take single slices, the others whole crops."""

    planar: ClassVar[bool]
    flat_traceback: bool = False  # the ablation: the decoder sees only each map's mean

    def ablated(self, traceback: Tensor) -> Tensor:
        """The (B, K, h, w) map that the decoder is given."""
        if self.flat_traceback:
            return traceback.mean(dim=(2, 3), keepdim=True).expand_as(traceback)
        return traceback

    def predict(self, crops: Tensor) -> list[Tensor]:
        """From unscaled crops (B, X, Y, Z) to class probabilities (B, K, X, Y, Z).

        A network with capsules adds their lengths and the traceback map to the list. One that draws
        the neighbours then adds their probabilities (B, 2, X, Y, Z), given that a voxel is not
        hippocampus.
        """
        logits, lengths, traceback, neighbours = self.on_crops(standardise(crops[:, None]))
        if neighbours is not None:
            neighbours = neighbours.contiguous().softmax(dim=1)[:, 1:]
        outputs = (logits.contiguous().softmax(dim=1), lengths, traceback, neighbours)
        return [output for output in outputs if output is not None]

    def on_crops(self, crops: Tensor) -> Output:
        """Run on crops (B, 1, X, Y, Z), slice by slice if need be, and restack."""
        if not self.planar:
            output: Output = self(crops)
            return output
        at_once = SLICES_AT_ONCE_ON_GPU if crops.is_cuda else SLICES_AT_ONCE
        outputs = [self(some) for some in crops.movedim(-1, 1).flatten(0, 1).split(at_once)]
        columns = (column for column in zip(*outputs, strict=True) if column[0] is not None)
        return Output(*(restack(torch.cat(column), len(crops)) for column in columns))


def restack(slices: Tensor, batch: int) -> Tensor:
    """(B·Z, ...) to (B, ..., Z)."""
    return torch.unflatten(slices, 0, (batch, -1)).movedim(1, -1)
