"""Export each architecture's ONNX graph, without weights, to `hipposeg/models/graphs/`.

python tools/export_graphs.py [ARCH ...]

Run it after adding an architecture; it needs `pip install onnx onnxscript`. The graph names each
tensor as the weights file does, so one graph serves every file of that architecture.
"""

import argparse
import math
from collections.abc import Callable, Sequence
from functools import reduce
from unittest.mock import patch

import torch
from onnx.external_data_helper import set_external_data
from onnx.helper import make_tensor_value_info
from onnxscript.optimizer import optimize
from torch import Tensor, nn
from torch.nn import functional as F

from hipposeg.core.crop_grid import SHAPE
from hipposeg.core.structures import HIPPOCAMPUS, NEIGHBOURS
from hipposeg.models.architectures import RECIPES
from hipposeg.models.onnx_backend import GRAPHS, INPUT, WEIGHT_PREFIX
from hipposeg.models.torch_backend import build
from hipposeg.models.weights import Description
from hipposeg.nn.base import Network, Output, restack
from hipposeg.nn.capsules import CapsuleStack, length, squash
from hipposeg.nn.compact import Block, CompactTrCapsNet, Decoder, Features

HANDS = 4  # the compact networks halve the slices twice, which leaves one
WIDE = 32  # with fewer channels, the sums in `winograd` cost more than it saves
BLOCK = 16  # the fast layout holds channels in blocks of up to this many
TINY = 1e-12  # what `length` adds under its root


class Predictor(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, crop: Tensor) -> list[Tensor]:
        return self.network.predict(crop)


class Hands(tuple[Tensor, ...]):
    """A volume's axial slices, dealt out in turn like cards. Each hand is a batch (N, C, X, Y).

    ONNX Runtime has fast convolutions for 2D only, in a layout of its own, and moving data in and
    out of that costs half as much again. A hand's neighbouring slices are the hands beside it, so a
    3D convolution is a sum of 2D ones, and only the first and last hands are ever moved.
    """

    @classmethod
    def dealt(cls, slices: Tensor) -> "Hands":
        return cls(slices.unflatten(0, (-1, HANDS)).unbind(1))

    def slices(self) -> Tensor:
        """(Z, C, X, Y)."""
        return torch.stack(self, dim=1).flatten(0, 1)

    def each(self, layer: Callable[[Tensor], Tensor]) -> "Hands":
        return Hands(map(layer, self))

    def __add__(self, other: "Hands") -> "Hands":
        return Hands(map(torch.add, self, other))

    def convolved(self, kernel: Tensor, bias: Tensor, stride: Sequence[int]) -> "Hands":
        """`kernel` is (out, in, Z, 3, 3), with 1 or 3 along Z. The volume is padded with zeros."""
        taps, padded = kernel.unbind(2), list(self)
        if len(taps) > 1:
            blank = torch.zeros_like(self[0][:1])
            padded = [torch.cat([blank, self[-1][:-1]]), *self, torch.cat([self[0][1:], blank])]
        if len(taps) > 1 and stride[0] == 1 and len(self) > 1 and kernel.shape[1] >= WIDE:
            pairs = (winograd(padded[n : n + 4], taps, bias) for n in range(0, len(self), 2))
            return Hands(hand for pair in pairs for hand in pair)
        sums = []
        for first in range(0, len(self), stride[0]):
            terms = (
                F.conv2d(padded[first + z], tap, None if z else bias, stride[1:], padding=1)
                for z, tap in enumerate(taps)
            )
            sums.append(reduce(torch.add, terms))
        return Hands(sums)

    def grown(self, kernel: Tensor, bias: Tensor, stride: Sequence[int]) -> "Hands":
        """A transposed convolution whose `kernel` (in, out, Z, X, Y) is as large as its stride."""
        taps = kernel.unbind(2)
        return Hands(
            F.conv_transpose2d(hand, tap, bias, stride[1:]) for hand in self for tap in taps
        )


def winograd(hands: Sequence[Tensor], taps: Sequence[Tensor], bias: Tensor) -> list[Tensor]:
    """The two middle hands of four, convolved, with four 2D convolutions in place of six.

    This is F(2, 3) of Lavin and Gray (2016), along Z.
    """
    (a, b, c, d), (below, level, above) = hands, taps
    even = F.conv2d(b + c, (below + level + above) / 2, bias, padding=1)
    odd = F.conv2d(less(c, b), (below - level + above) / 2, padding=1)
    return [
        F.conv2d(less(a, c), below, padding=1) + (even + odd),
        F.conv2d(less(d, b), above, padding=1) + less(even, odd),
    ]


def less(one: Tensor, other: Tensor) -> Tensor:
    """The difference, through a convolution, since a subtraction would leave the fast layout."""
    return one + times(other, -1)


def times(hand: Tensor, factor: float) -> Tensor:
    """A product as a convolution, so that it and any sum with it are in the fast layout."""
    channels = hand.shape[1]
    return F.conv2d(hand, hand.new_full((channels, 1, 1, 1), factor), groups=channels)


class DealtBlock(Block):
    """With the batch norm folded into the kernel."""

    def forward(self, hands: Hands) -> Hands:
        conv, norm, _ = self
        gain = norm.weight / (norm.running_var + norm.eps).sqrt()
        bias, gain = norm.bias - norm.running_mean * gain, gain.view(-1, 1, 1, 1)
        if conv.transposed:
            grown = hands.grown(conv.weight * gain, bias, conv.stride).each(F.relu)
            return grown if len(bias) % BLOCK else grown.each(lambda hand: times(hand, 1))
        return hands.convolved(conv.weight * gain[:, None], bias, conv.stride).each(F.relu)


class DealtFeatures(Features):
    def forward(self, crops: Tensor) -> tuple[Hands, Hands]:
        first = self.first(Hands.dealt(crops[0].movedim(-1, 0)))
        fine = self.fine(first)
        middle = self.middle(fine)
        return first, self.join(fine + self.rise(middle + self.coarse(middle)))


class DealtDecoder(Decoder):
    """The last, linear, layer is a 1 × 1 convolution, which saves transposing its large input."""

    def forward(self, coarse: Hands, first: Hands) -> Tensor:
        weight, bias = self.classify.weight[..., None, None], self.classify.bias
        refined = self.refine(first + self.grow(coarse))
        return restack(refined.each(lambda hand: F.conv2d(hand, weight, bias)).slices(), 1)


class DealtCapsules(CapsuleStack):
    """The same routing, with fewer passes over the primary capsules, which are the large tensor.

    They are never squashed: each one's factor goes into its couplings. And a slice's T types share
    one matrix product, in which a type's votes are 0 for the channels of the others.
    """

    def forward(self, features: Hands) -> tuple[Tensor, Tensor]:
        types, classes, dims, _ = self.classes.weight.shape
        is_own = torch.eye(types).repeat_interleave(dims, 1)  # (T, C)
        votes = self.classes.weight.repeat(1, 1, types, 1) * is_own[:, None, :, None]
        votes = votes.transpose(0, 1).flatten(1, 2)  # (J, T·C, D)
        raw = features.each(self.primary.conv)
        squares = raw.each(lambda hand: F.conv2d(hand * hand, is_own[..., None, None])).slices()
        grid, squares = squares.shape[2:], squares.flatten(2)[:, :, None]  # (Z, T, 1, N)
        factors = (squares + TINY).sqrt() / (squares + (1 + TINY))
        children = raw.slices().flatten(2)  # (Z, C, N)
        gains = votes / math.sqrt(types * grid.numel())
        couplings = factors.new_full((1, 1, classes, 1), 1 / classes)
        pooled = (factors[:, :, 0] @ children.mT).flatten(1)
        capsules = earlier = squash(pooled @ (gains / classes))  # (J, Z, D)
        for _ in range(self.classes.rounds - 1):
            expected = (earlier @ votes.mT).unflatten(2, (types, -1)).permute(1, 2, 0, 3)
            agreement = (expected.flatten(1, 2) @ children).unflatten(1, (types, classes))
            couplings = (agreement * factors).softmax(dim=2)  # (Z, T, J, N)
            pooled = ((couplings * factors).flatten(1, 2) @ children.mT).unflatten(1, (types, -1))
            capsules = squash(pooled.permute(2, 0, 1, 3).flatten(2) @ gains)
            earlier = earlier + capsules
        lengths = (squares * factors * factors + TINY).sqrt()
        return length(capsules).T, (lengths * couplings).sum(dim=1).unflatten(2, grid)


class DealtTrCapsNet(CompactTrCapsNet):
    def forward(self, crops: Tensor) -> Output:
        first, features = self.features(crops)
        lengths, traceback = self.capsules(features)
        return Output(
            self.decoder(Hands.dealt(traceback), first),
            restack(lengths, 1),
            restack(traceback, 1),
            restack(features.each(self.neighbours).slices(), 1) if self.neighbours else None,
        )


DEALT = {
    Block: DealtBlock,
    Features: DealtFeatures,
    Decoder: DealtDecoder,
    CapsuleStack: DealtCapsules,
    CompactTrCapsNet: DealtTrCapsNet,
}


def softmax(logits: Tensor, dim: int) -> Tensor:
    """Class by class, since ONNX Runtime's own transposes the tensor to put a few classes last."""
    powers = (logits - reduce(torch.maximum, logits.split(1, dim))).exp()
    return powers / reduce(torch.add, powers.split(1, dim))


def export(description: Description) -> None:
    network = build(description).eval()
    for block in () if network.planar else network.modules():
        block.__class__ = DEALT.get(type(block), type(block))
    with patch.multiple(Tensor, softmax=softmax, square=lambda x: x * x):
        model = torch.onnx.export(
            Predictor(network).eval(),
            (torch.rand(1, *SHAPE),),
            input_names=[INPUT],
            opset_version=18,
            optimize=False,
            verbose=False,
        ).model_proto
    # While the graph is simplified the weights are inputs, so that their values stay out of it.
    weights = [t for t in model.graph.initializer if t.name.startswith(WEIGHT_PREFIX)]
    for tensor in weights:
        model.graph.initializer.remove(tensor)
        model.graph.input.append(make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
    model = optimize(model, output_size_limit=256)
    graph = model.graph
    del graph.input[1:], graph.value_info[:]
    for tensor in weights:
        set_external_data(tensor, "given-at-run-time")
        tensor.ClearField("raw_data")
        graph.initializer.append(tensor)
    for part in (model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del part.metadata_props[:]  # they hold stack traces
    model.ir_version = 8  # the oldest that holds this opset
    (GRAPHS / f"{description.layers}.onnx").write_bytes(model.SerializeToString())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archs", nargs="*", metavar="ARCH", default=list(RECIPES))
    for arch in parser.parse_args().archs:
        export(Description(arch))
        if RECIPES[arch].can_draw_neighbours:
            export(Description(arch, structures=(HIPPOCAMPUS, *NEIGHBOURS)))


if __name__ == "__main__":
    main()
