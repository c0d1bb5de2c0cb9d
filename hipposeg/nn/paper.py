"""The paper's seven networks. Each takes one 24 × 56 axial slice and has two classes.

Only Tr-CapsNet-4×20 and U-Net-3×7 have published layers. The others follow the same plan, with
kernels and pools chosen to reach the published grid and about the published size.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from hipposeg.nn.base import Network, Output
from hipposeg.nn.capsules import CapsuleStack, ClassCapsules, ConvCapsules, PrimaryCapsules

CLASSES = 2
WIDTH = 128  # of every decoder layer


class Stage(NamedTuple):
    """An encoder stage: a padded 3 × 3 convolution and a pool, or else one unpadded convolution."""

    channels: int
    unpadded_kernel: int = 0


class Plan(NamedTuple):
    """The layers down to a grid. `kernel` is that of the last, unpadded, convolution."""

    stages: tuple[Stage, ...]
    kernel: int
    grid: tuple[int, int]


PLAN_2X6 = Plan((Stage(32), Stage(64), Stage(128)), 2, (2, 6))
PLAN_4X12 = Plan((Stage(32), Stage(64)), 3, (4, 12))
PLAN_4X20 = Plan((Stage(32), Stage(64, 5)), 5, (4, 20))


def _relu(layer: nn.Conv2d | nn.ConvTranspose2d) -> nn.Sequential:
    """He initialisation: without batch norm, torch's default fades the signal layer by layer."""
    inputs = layer.in_channels * layer.kernel_size[0] ** 2
    overlap = inputs / layer.stride[0] ** 2 if layer.transposed else inputs
    nn.init.normal_(layer.weight, std=(2 / overlap) ** 0.5)
    return nn.Sequential(layer, nn.ReLU())


def _conv(channels: int, out: int = WIDTH) -> nn.Sequential:
    return _relu(nn.Conv2d(channels, out, 3, padding=1))


def _deconv(channels: int, kernel: int, stride: int) -> nn.Sequential:
    return _relu(nn.ConvTranspose2d(channels, WIDTH, kernel, stride))


class Encoder(nn.ModuleList):
    def __init__(self, stages: Sequence[Stage]) -> None:
        super().__init__()
        channels = 1
        for out, kernel in stages:
            if kernel:
                self.append(_relu(nn.Conv2d(channels, out, kernel)))
            else:
                self.append(nn.Sequential(_conv(channels, out), nn.MaxPool2d(2)))
            channels = out
        self.dropout = nn.Dropout(0.5)

    def forward(self, slices: Tensor) -> list[Tensor]:
        """Every stage's output, the last one after dropout."""
        *stages, dropout = self
        outputs = [slices.contiguous(memory_format=torch.channels_last)]
        for stage in stages:
            outputs.append(stage(outputs[-1]))
        return [*outputs[1:-1], dropout(outputs[-1])]


class Decoder(nn.Module):
    """Undo each layer of a plan in turn, joining the encoder's output of that size."""

    def __init__(self, plan: Plan, channels: int) -> None:
        super().__init__()
        self.ups = nn.ModuleList([_deconv(channels, plan.kernel, 1)])
        for _, kernel in plan.stages[:0:-1]:
            self.ups.append(_deconv(WIDTH, kernel, 1) if kernel else _deconv(WIDTH, 2, 2))
        self.joins = nn.ModuleList(_conv(WIDTH + stage.channels) for stage in plan.stages[::-1])
        self.joins[0] = nn.Sequential(nn.Dropout(0.5), self.joins[0])
        self.last = nn.Sequential(_deconv(WIDTH, 4, 2), nn.Conv2d(WIDTH, CLASSES, 3))

    def forward(self, x: Tensor, skips: list[Tensor]) -> Tensor:
        for up, join, skip in zip(self.ups, self.joins, reversed(skips), strict=True):
            x = join(torch.cat([up(x), skip], dim=1))
        logits: Tensor = self.last(x)
        return logits


class TrCapsNet(Network):
    planar = True

    def __init__(self, plan: Plan, depth: int = 1) -> None:
        super().__init__()
        channels, (height, width) = plan.stages[-1].channels, plan.grid
        self.encoder = Encoder(plan.stages)
        if depth == 1:
            self.capsules = CapsuleStack(
                PrimaryCapsules(channels, 32, 8, plan.kernel),
                ClassCapsules(32, 8, plan.grid, CLASSES),
            )
        else:
            self.capsules = CapsuleStack(
                PrimaryCapsules(channels, 64, 3, plan.kernel),
                ClassCapsules(24, 8, (height - 3, width - 3), CLASSES),
                between=[ConvCapsules(64, 3, 24, 8, kernel=4)],
            )
        self.widen = _conv(CLASSES, 256)
        self.decoder = Decoder(plan, 256)

    def forward(self, slices: Tensor) -> Output:
        skips = self.encoder(slices)
        lengths, traceback = self.capsules(skips[-1])
        traceback = self.ablated(traceback)
        # The map sums over the types; their mean is on the scale of the skip connections.
        mean = (traceback / self.capsules.primary.types).to(memory_format=torch.channels_last)
        return Output(self.decoder(self.widen(mean), skips), lengths, traceback)


class UNet(Network):
    """A Tr-CapsNet's plan with one plain convolution in place of the capsules."""

    planar = True

    def __init__(self, plan: Plan, channels: int) -> None:
        super().__init__()
        self.encoder = Encoder(plan.stages)
        self.bottom = _relu(nn.Conv2d(plan.stages[-1].channels, channels, plan.kernel))
        self.decoder = Decoder(plan, channels)

    def forward(self, slices: Tensor) -> Output:
        skips = self.encoder(slices)
        return Output(self.decoder(self.bottom(skips[-1]), skips))


class UNet3x7(Network):
    planar = True

    def __init__(self) -> None:
        super().__init__()
        self.encoder = Encoder(PLAN_2X6.stages)
        self.ups = nn.ModuleList(
            nn.Sequential(_deconv(WIDTH, 2, 2), _conv(WIDTH)) for _ in range(3)
        )
        self.joins = nn.ModuleList(
            nn.Sequential(nn.Dropout(0.5), _conv(WIDTH + c)) for c in (64, 32)
        )
        self.last = nn.Conv2d(WIDTH, CLASSES, 3, padding=1)

    def forward(self, slices: Tensor) -> Output:
        *skips, x = self.encoder(slices)
        for up, join, skip in zip(self.ups, self.joins, reversed(skips), strict=False):
            x = join(torch.cat([up(x), skip], dim=1))
        return Output(self.last(self.ups[-1](x)))
