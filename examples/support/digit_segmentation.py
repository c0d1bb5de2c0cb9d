"""The networks, the task and the scores of the two digit segmentation experiments."""

from pathlib import Path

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

# The paper states neither of these.
NOISE_SD = 0.2
INK = 0.5
BATCH, RATE = 16, 4e-3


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
        first = self.first(images)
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
            skips.append(layer(skips[-1]))
        x = self.up[0](skips.pop())
        for layer in self.up[1:]:
            x = layer(torch.cat([x, skips.pop()], 1))
        return Output(self.last(x))


def truth_of(data: Digits) -> Tensor:
    """Each pixel's class, (N, 28, 28): 0 for background, and the digit's label + 1 for ink."""
    return (data.images[:, 0] > INK) * (data.labels[:, None, None] + 1)


def noisy(images: Tensor) -> Tensor:
    return (images + NOISE_SD * torch.randn_like(images)).clamp(0, 1)


def fitted(
    grid: int | None, margin_weight: float, data: Digits, steps: int, seed: int
) -> tuple[Network, dict[str, object]]:
    """A trained Tr-CapsNet, or the U-Net if there is no grid, with the start of its table row."""
    torch.manual_seed(seed)
    classes = int(data.labels.max()) + 2
    network = DigitTrCapsNet(grid, classes) if grid else DigitUNet(classes)

    def loss(batch: Digits) -> Tensor:
        output = network(noisy(batch.images))
        total = F.cross_entropy(output.logits.float(), truth_of(batch))
        if output.lengths is None:
            return total
        present = F.one_hot(batch.labels + 1, classes).float()
        present[:, 0] = 1
        return total + margin_weight * margin_loss(output.lengths, present)

    minutes = digits.train(network, data, loss, steps, BATCH, RATE)
    return network, {
        "model": f"Tr-CapsNet-{grid}, λ1 = {margin_weight}" if grid else "U-Net-6",
        "parameters": sum(parameter.numel() for parameter in network.parameters()),
        "steps": steps,
        "cpu_minutes": minutes,
    }


@torch.no_grad()
def predicted(network: Network, images: Tensor) -> np.ndarray:
    """The likeliest class of each pixel, (N, 28, 28), for images (N, 1, 28, 28)."""
    return torch.cat([network(part).logits.argmax(1) for part in images.split(32)]).cpu().numpy()


def scores(pred: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """In percent, from the pixels of all images pooled. Dice is the mean over the digits."""
    classes = int(max(truth.max(), pred.max())) + 1
    confusion = np.bincount((truth * classes + pred).ravel(), minlength=classes**2)
    confusion = confusion.reshape(classes, classes)
    right, true, found = confusion.diagonal(), confusion.sum(1), confusion.sum(0)
    there = true > 0
    return {
        "pixel_accuracy": 100 * right.sum() / true.sum(),
        "mean_class_accuracy": 100 * (right[there] / true[there]).mean(),
        "dice": 200 * (right[there] / (true + found)[there])[1:].mean(),
    }


def count_holes(pred: np.ndarray, truth: np.ndarray) -> int:
    """The added holes in each image's own digit class, summed over the images (N, 28, 28)."""
    return sum(added_holes(p == t.max(), t > 0) for p, t in zip(pred, truth, strict=True))


def draw_examples(images: Tensor, maps: dict[str, np.ndarray], path: Path, count: int = 12) -> None:
    """The first test images, unselected, above each model's classes."""
    figure, axes = panels(len(maps) + 1, 1, (10, 0.72 * (len(maps) + 1)))
    axes[0, 0].imshow(np.hstack(images[:count, 0].cpu().numpy()), cmap="gray")
    for (axis,), classes in zip(axes[1:], maps.values(), strict=True):
        strip = np.ma.masked_equal(np.hstack(list(classes[:count])), 0)
        axis.imshow(strip, cmap="tab10", vmin=0.5, vmax=10.5, interpolation="nearest")
    for (axis,), name in zip(axes, ["input", *maps], strict=True):
        axis.set(xticks=[], yticks=[])
        axis.set_ylabel(name, rotation=0, ha="right", va="center")
    save_figure(figure, path)
