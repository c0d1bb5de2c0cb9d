"""The networks, the task and the scores of the two digit segmentation experiments."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hipposeg.evaluation.metrics import added_holes
from hipposeg.nn.base import Network, Output
from hipposeg.nn.capsules import CapsuleStack, ClassCapsules, PrimaryCapsules, margin_loss
from hipposeg.report.figures import panels, save_figure
from support import digits
from support.digits import Digits

# The paper states neither its noise nor what counts as ink.
NOISE_SDS = (0.02, 0.2)
INK = 0.5
RATE = 4e-3
EXAMPLES = 12  # the first test digits, which the figure shows


class Model(NamedTuple):
    """A Tr-CapsNet, or the U-Net if it has no primary grid."""

    grid: int | None
    margin_weight: float = 0  # the paper's λ1

    @property
    def name(self) -> str:
        return f"Tr-CapsNet-{self.grid}, λ1 = {self.margin_weight}" if self.grid else "U-Net-6"

    @property
    def file_name(self) -> str:
        return f"trcaps-{self.grid}-margin-{self.margin_weight}" if self.grid else "unet-6"


def _relu(*layers: nn.Module) -> nn.Sequential:
    return nn.Sequential(*(part for layer in layers for part in (layer, nn.ReLU())))


class DigitTrCapsNet(Network):
    """One convolution, 24 × 8D primary capsules at `grid` × `grid` places, and class capsules."""

    planar = True

    def __init__(self, grid: int, classes: int) -> None:
        super().__init__()
        kernel = 26 - 2 * grid  # with stride 2, from 24 × 24
        self.first = _relu(nn.Conv2d(1, 32, 5))
        self.capsules = CapsuleStack(
            PrimaryCapsules(32, 24, 8, kernel, stride=2),
            ClassCapsules(24, 8, (grid, grid), classes),
        )
        self.up = _relu(nn.Conv2d(classes, 64, 3, padding=1), nn.ConvTranspose2d(64, 32, kernel, 2))
        self.last = nn.Sequential(_relu(nn.ConvTranspose2d(64, 32, 5)), nn.Conv2d(32, classes, 1))

    def forward(self, images: Tensor) -> Output:
        first = self.first(images).contiguous(memory_format=torch.channels_last)
        lengths, traceback = self.capsules(first)
        return Output(self.last(torch.cat([self.up(traceback), first], 1)), lengths, traceback)


class DigitUNet(Network):
    """U-Net-6: five convolutions from 28 × 28 down to 6 × 6, and five transposed ones back."""

    planar = True

    def __init__(self, classes: int) -> None:
        super().__init__()
        plan = [(1, 32, 5, 1), (32, 64, 2, 2), (64, 128, 3, 1), (128, 256, 3, 1), (256, 256, 3, 1)]
        self.down = nn.ModuleList(_relu(nn.Conv2d(*layer)) for layer in plan)
        self.up = nn.ModuleList(
            _relu(nn.ConvTranspose2d(out * (2 if i else 1), max(inputs, 32), kernel, stride))
            for i, (inputs, out, kernel, stride) in enumerate(reversed(plan))
        )
        self.last = nn.Conv2d(32, classes, 1)

    def forward(self, images: Tensor) -> Output:
        skips = [images]
        for layer in self.down:
            skips.append(layer(skips[-1]).contiguous(memory_format=torch.channels_last))
        x = self.up[0](skips.pop())
        for layer in self.up[1:]:
            x = layer(torch.cat([x, skips.pop()], 1))
        return Output(self.last(x))


def truth_of(data: Digits) -> Tensor:
    """Each pixel's class, (N, 28, 28): 0 for background, and the digit's label + 1 for ink."""
    return (data.images[:, 0] > INK) * (data.labels[:, None, None] + 1)


def add_noise_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--noise",
        type=float,
        nargs="+",
        default=NOISE_SDS,
        metavar="SD",
        help="of the Gaussian noise, where ink is 1; each is tried (%(default)s)",
    )


def noisy_for_test(test: Digits, sd: float) -> Tensor:
    """The same noise for every model and on every device."""
    noise = torch.randn(test.images.shape, generator=torch.Generator().manual_seed(0))
    return (test.images + sd * noise.to(test.images.device)).clamp(0, 1)


def result_of(
    model: Model,
    noise_sd: float,
    seed: int,
    data: tuple[Digits, Digits],
    test: Callable[[Network, Tensor], dict[str, Any]],
    args: argparse.Namespace,
) -> dict[str, Any]:
    """Train on the first digits of `data`, and `test` the network on the second, made noisy."""
    train, unseen = data
    torch.manual_seed(seed)
    classes = int(train.labels.max()) + 2
    network = DigitTrCapsNet(model.grid, classes) if model.grid else DigitUNet(classes)
    images, few = noisy_for_test(unseen, noise_sd), slice(digits.CURVE_DIGITS)

    def loss(batch: Digits) -> Tensor:
        output = network((batch.images + noise_sd * torch.randn_like(batch.images)).clamp(0, 1))
        total = F.cross_entropy(output.logits.float(), truth_of(batch))
        if output.lengths is None:
            return total
        numbers = torch.arange(classes, device=batch.labels.device)
        present = (numbers == 0) | (numbers == batch.labels[:, None] + 1)
        return total + model.margin_weight * margin_loss(output.lengths, present.float())

    def dice() -> float:
        truth = truth_of(unseen.take(few)).cpu().numpy()
        return scores(predicted(network, images[few]), truth)["dice"]

    name = f"{model.file_name}-noise-{noise_sd}-seed-{seed}"
    task = digits.DigitTask(train, args.batch_size, loss, dice)
    return digits.result_of(name, network, task, RATE, lambda: test(network, images), args, seed)


@torch.no_grad()
def predicted(network: Network, images: Tensor) -> np.ndarray:
    """The likeliest class of each pixel, (N, 28, 28), for images (N, 1, 28, 28)."""
    parts = digits.in_parts(images)
    return torch.cat([network(part).logits.argmax(1) for part in parts]).cpu().numpy()


def scores(pred: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """In percent, from the pixels of all images pooled. Dice is the mean over the digits.

    `ink_accuracy` is the pixel accuracy without the background.
    """
    classes = int(max(truth.max(), pred.max())) + 1
    confusion = np.bincount((truth * classes + pred).ravel(), minlength=classes**2)
    confusion = confusion.reshape(classes, classes)
    right, true, found = confusion.diagonal(), confusion.sum(1), confusion.sum(0)
    there = true > 0
    return {
        "pixel_accuracy": 100 * right.sum() / true.sum(),
        "ink_accuracy": 100 * right[1:].sum() / true[1:].sum(),
        "mean_class_accuracy": 100 * (right[there] / true[there]).mean(),
        "dice": 200 * (right[there] / (true + found)[there])[1:].mean(),
    }


def count_holes(pred: np.ndarray, truth: np.ndarray) -> int:
    """The added holes in each image's own digit class, summed over the images (N, 28, 28)."""
    return sum(added_holes(p == t.max(), t > 0) for p, t in zip(pred, truth, strict=True))


def draw_examples(images: Tensor, maps: dict[str, np.ndarray], path: Path) -> None:
    """The first test images, unselected, above each model's classes."""
    figure, axes = panels(len(maps) + 1, 1, (10, 0.72 * (len(maps) + 1)))
    axes[0, 0].imshow(np.hstack(images[:EXAMPLES, 0].cpu().numpy()), cmap="gray")
    for (axis,), classes in zip(axes[1:], maps.values(), strict=True):
        strip = np.ma.masked_equal(np.hstack(list(classes[:EXAMPLES])), 0)
        axis.imshow(strip, cmap="tab10", vmin=0.5, vmax=10.5, interpolation="nearest")
    for (axis,), name in zip(axes, ["input", *maps], strict=True):
        axis.set(xticks=[], yticks=[])
        axis.set_ylabel(name, rotation=0, ha="right", va="center")
    save_figure(figure, path)
