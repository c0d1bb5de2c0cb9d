"""Export each architecture's ONNX graph, without weights, to `hipposeg/models/graphs/`.

python tools/export_graphs.py [ARCH ...]

Run it after adding an architecture; it needs `pip install onnx onnxscript`. The graph names each
tensor as the weights file does, so one graph serves every file of that architecture.
"""

import argparse

import torch
from onnx.external_data_helper import set_external_data
from onnx.helper import make_tensor_value_info
from onnxscript import FLOAT
from onnxscript import opset18 as op
from onnxscript.optimizer import optimize
from torch import Tensor, nn
from torch.nn import functional as F

from hipposeg.core.crop_grid import SHAPE
from hipposeg.core.structures import HIPPOCAMPUS, NEIGHBOURS
from hipposeg.models.architectures import RECIPES
from hipposeg.models.onnx_backend import GRAPHS, INPUT, WEIGHT_PREFIX
from hipposeg.models.torch_backend import build
from hipposeg.models.weights import Description
from hipposeg.nn.base import Network
from hipposeg.nn.compact import Decoder

CONVOLUTIONS_3D = (nn.Conv3d, nn.ConvTranspose3d)


class Predictor(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, crop: Tensor) -> list[Tensor]:
        return self.network.predict(crop)


class SliceBySlice(nn.Sequential):
    """A 3D convolution, batch norm and ReLU, as 2D ones with the slices for a batch.

    ONNX Runtime has fast kernels for 2D only. Each slice gets its neighbours as more channels.
    """

    def forward(self, volume: Tensor) -> Tensor:
        conv, norm, _ = self
        gain = norm.weight / (norm.running_var + norm.eps).sqrt()
        bias = norm.bias - norm.running_mean * gain
        slices = volume.transpose(1, 2).squeeze(0)  # (Z, C, X, Y)
        if isinstance(conv, nn.ConvTranspose3d):  # its kernel is its stride: no outputs overlap
            depth = conv.stride[0]  # the slices that each one grows into, at first as channels
            kernels = (conv.weight * gain[:, None, None, None]).transpose(1, 2).flatten(1, 2)
            out = F.conv_transpose2d(slices, kernels, bias.repeat(depth), conv.stride[1:]).relu()
            out = out.reshape(len(out) * depth, -1, *out.shape[2:])
        elif conv.stride == (1, 2, 2):  # its output is smaller, so that is shifted, not its input
            kernels = (conv.weight * gain[:, None, None, None, None]).movedim(2, 0).flatten(0, 1)
            out = F.conv2d(slices, kernels, None, conv.stride[1:], conv.padding[1:])
            below, level, above = F.pad(out, (0, 0, 0, 0, 0, 0, 1, 1)).chunk(3, dim=1)
            out = (below[:-2] + level[1:-1] + above[2:] + bias[:, None, None]).relu()
        else:
            if conv.kernel_size[0] > 1:
                padded, step = F.pad(slices, (0, 0, 0, 0, 0, 0, 1, 1)), conv.stride[0]
                slices = torch.cat([padded[z : z + len(slices) : step] for z in range(3)], dim=1)
            kernels = conv.weight.transpose(1, 2).flatten(1, 2) * gain[:, None, None, None]
            out = F.conv2d(slices, kernels, bias, conv.stride[1:], conv.padding[1:]).relu()
        return out.unsqueeze(0).transpose(1, 2)


class ChannelsFirstDecoder(Decoder):
    """The last, linear, layer as a 1 × 1 convolution, which saves transposing its large input."""

    def forward(self, coarse: Tensor, first: Tensor) -> Tensor:
        slices = self.refine(first + self.grow(coarse)).transpose(1, 2).squeeze(0)
        logits = F.conv2d(slices, self.classify.weight[..., None, None], self.classify.bias)
        return logits.permute(1, 2, 3, 0).unsqueeze(0)


def softmax(logits: FLOAT, dim: int, dtype: int = -1) -> FLOAT:
    """Written out, since ONNX Runtime's own transposes the tensor to put a few classes last."""
    powers = op.Exp(op.Sub(logits, op.ReduceMax(logits, [dim])))
    return op.Div(powers, op.ReduceSum(powers, [dim]))


def export(description: Description) -> None:
    network = build(description).eval()
    for block in network.modules():
        if isinstance(block, Decoder):
            block.__class__ = ChannelsFirstDecoder
        elif isinstance(block, nn.Sequential) and isinstance(block[0], CONVOLUTIONS_3D):
            block.__class__ = SliceBySlice
    model = torch.onnx.export(
        Predictor(network).eval(),
        (torch.rand(1, *SHAPE),),
        input_names=[INPUT],
        opset_version=18,
        custom_translation_table={torch.ops.aten.softmax.int: softmax},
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
