"""The default network, a compact Tr-CapsNet with 3D features, and its plain 3D U-Net twin."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hipposeg.nn.base import Network, Output, restack
from hipposeg.nn.capsules import ROUNDS, CapsuleStack, PrimaryCapsules, SharedClassCapsules

CLASSES = 3  # background, anterior, posterior
Triple = tuple[int, int, int]
IN_PLANE: Triple = (1, 2, 2)  # inside these networks the axes are z, x, y, so a slice is contiguous


class Block(nn.Sequential):
    """A convolution, batch norm and ReLU.

    While it trains with the norm's statistics frozen, the norm is folded into the kernel, which
    saves two passes over the output.
    """

    def forward(self, volume: Tensor) -> Tensor:
        conv, norm, _ = self
        assert isinstance(conv, nn.Conv3d | nn.ConvTranspose3d)
        assert isinstance(norm, nn.BatchNorm3d)
        if norm.training or not self.training:
            return F.relu(norm(conv(volume)), inplace=True)
        assert norm.running_mean is not None
        assert norm.running_var is not None
        gain = norm.weight / (norm.running_var + norm.eps).sqrt()
        bias = norm.bias - norm.running_mean * gain
        gain = gain.view(-1, 1, 1, 1)
        if conv.transposed:
            return F.conv_transpose3d(volume, conv.weight * gain, bias, conv.stride).relu_()
        return F.conv3d(
            volume, conv.weight * gain[:, None], bias, conv.stride, conv.padding
        ).relu_()


def _block(conv: nn.Conv3d | nn.ConvTranspose3d) -> nn.Sequential:
    return Block(conv, nn.BatchNorm3d(conv.out_channels), nn.ReLU(inplace=True))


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


class NeighboursHead(nn.Sequential):
    """Half-size slices of features to full-size logits for other tissue, amygdala and horn."""

    def __init__(self, channels: int, width: int) -> None:
        last = nn.Conv2d(width, 3 * 4, 1)
        super().__init__(
            nn.Conv2d(channels, width, 3, padding=1), nn.ReLU(), last, nn.PixelShuffle(2)
        )
        assert last.bias is not None
        nn.init.constant_(last.bias[:4], 3.0)  # most of a crop is other tissue


class CompactTrCapsNet(Network):
    """With no deep skip connection, the traceback map is the only way for "where" to get out.

    The neighbours have a head of their own, beside the capsules, so they cannot move the
    hippocampus's border.
    """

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
        self.neighbours: NeighboursHead | None = None

    def draw_neighbours(self, wanted: bool) -> None:
        """Add an untrained head for the neighbours if there is none, or take it away."""
        if not wanted:
            self.neighbours = None
        elif self.neighbours is None:
            width = self.decoder.classify.in_features
            self.neighbours = NeighboursHead(2 * width, width).to(
                self.decoder.classify.weight.device
            )

    def forward(self, crops: Tensor) -> Output:
        batch = len(crops)
        first, features = self.features(crops)
        slices = features.transpose(1, 2).flatten(0, 1)
        lengths, traceback = self.capsules(slices)
        traceback = restack(self.ablated(traceback), batch)
        logits = self.decoder(_slices_first(traceback), first)
        neighbours = restack(self.neighbours(slices), batch) if self.neighbours else None
        return Output(logits, restack(lengths, batch), traceback, neighbours)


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
