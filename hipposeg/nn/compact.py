"""The default network, a compact Tr-CapsNet with 3D features, and its plain 3D U-Net twin."""

import torch
from torch import Tensor, nn

from hipposeg.nn.base import Network, Output, restack
from hipposeg.nn.capsules import ROUNDS, CapsuleStack, PrimaryCapsules, SharedClassCapsules

CLASSES = 3  # background, anterior, posterior
Triple = tuple[int, int, int]
IN_PLANE: Triple = (1, 2, 2)  # inside these networks the axes are z, x, y, so a slice is contiguous


def _block(conv: nn.Conv3d | nn.ConvTranspose3d) -> nn.Sequential:
    return nn.Sequential(conv, nn.BatchNorm3d(conv.out_channels), nn.ReLU(inplace=True))


def _conv(channels: int, out: int, stride: Triple | int = 1) -> nn.Sequential:
    return _block(nn.Conv3d(channels, out, 3, stride, padding=1, bias=False))


def _up(channels: int, out: int, stride: Triple | int) -> nn.Sequential:
    return _block(nn.ConvTranspose3d(channels, out, stride, stride, bias=False))


def _slices_first(crops: Tensor) -> Tensor:
    return crops.movedim(-1, 2).contiguous(memory_format=torch.channels_last_3d)


class Features(nn.Module):
    """Crops to `width` channels at full size, and twice as many at 12 × 28 × 48."""

    def __init__(self, width: int) -> None:
        super().__init__()
        w = width
        self.first = _conv(1, w)
        self.fine = _conv(w, 2 * w, IN_PLANE)
        self.middle = nn.Sequential(_conv(2 * w, 3 * w, 2), _conv(3 * w, 3 * w))
        self.coarse = nn.Sequential(
            _conv(3 * w, 4 * w, 2), _conv(4 * w, 4 * w), _up(4 * w, 3 * w, 2)
        )
        self.rise = nn.Sequential(_conv(3 * w, 3 * w), _up(3 * w, 2 * w, 2))
        self.join = _conv(2 * w, 2 * w)

    def forward(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        first = self.first(_slices_first(crops))
        fine = self.fine(first)
        middle = self.middle(fine)
        return first, self.join(fine + self.rise(middle + self.coarse(middle)))


class Decoder(nn.Module):
    """A half-size map to class logits. Only the first convolution's output joins it."""

    def __init__(self, channels: int, width: int, classes: int) -> None:
        super().__init__()
        self.grow = nn.Sequential(_conv(channels, width), _up(width, width, IN_PLANE))
        in_slice = nn.Conv3d(width, width, (1, 3, 3), padding=(0, 1, 1), bias=False)
        self.refine = _block(in_slice)
        self.classify = nn.Linear(width, classes)

    def forward(self, coarse: Tensor, first: Tensor) -> Tensor:
        logits: Tensor = self.classify(self.refine(first + self.grow(coarse)).movedim(1, -1))
        return logits.permute(0, 4, 2, 3, 1)


class CompactTrCapsNet(Network):
    """With no deep skip connection, the traceback map is the only way for "where" to get out."""

    planar = False

    def __init__(self, classes: int = CLASSES, width: int = 16, rounds: int = ROUNDS) -> None:
        super().__init__()
        types, dims = 4, 8
        self.features = Features(width)
        self.capsules = CapsuleStack(
            PrimaryCapsules(2 * width, types, dims, kernel=1),
            SharedClassCapsules(types, dims, classes, rounds=rounds),
        )
        self.decoder = Decoder(classes, width, classes)

    def forward(self, crops: Tensor) -> Output:
        batch = len(crops)
        first, features = self.features(crops)
        lengths, traceback = self.capsules(features.transpose(1, 2).flatten(0, 1))
        traceback = restack(self.ablated(traceback), batch)
        logits = self.decoder(_slices_first(traceback), first)
        return Output(logits, restack(lengths, batch), traceback)


class UNet3d(Network):
    """The compact net with its capsules taken out: the features go straight to the decoder."""

    planar = False

    def __init__(self, classes: int = CLASSES, width: int = 16) -> None:
        super().__init__()
        self.features = Features(width)
        self.decoder = Decoder(2 * width, width, classes)

    def forward(self, crops: Tensor) -> Output:
        first, features = self.features(crops)
        return Output(self.decoder(features, first))
