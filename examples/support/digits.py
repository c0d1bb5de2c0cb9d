"""MNIST (LeCun, Cortes and Burges), and the training loop of the three digit experiments."""

import gzip
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor, nn

from hipposeg.models.devices import choose_device
from hipposeg.training.optimise import Optimiser

DATA_HELP = "the folder with MNIST's four idx .gz files"


class Digits(NamedTuple):
    images: Tensor  # (N, 1, 28, 28), from 0 to 1
    labels: Tensor

    def take(self, index: Tensor | slice) -> "Digits":
        return Digits(self.images[index], self.labels[index])


def load(folder: Path | None, part: str, device: str) -> Digits:
    """The part "train" or "t10k". With no folder, twenty printed digits stand in."""
    if folder is None:
        labels = np.arange(20) % 10
        images = np.stack([_printed(label) for label in labels])
    else:
        images = _idx(folder / f"{part}-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28)
        labels = _idx(folder / f"{part}-labels-idx1-ubyte.gz", 8)
    on = choose_device(device)
    return Digits(
        torch.tensor(images, device=on)[:, None] / 255, torch.tensor(labels, device=on).long()
    )


def _idx(path: Path, header_bytes: int) -> np.ndarray:
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header_bytes)


def _printed(digit: int) -> np.ndarray:
    image = Image.new("L", (28, 28))
    ImageDraw.Draw(image).text((14, 14), str(digit), 255, anchor="mm", font_size=24)
    return np.asarray(image)


def train(
    network: nn.Module,
    data: Digits,
    loss: Callable[[Digits], Tensor],
    steps: int,
    batch: int,
    rate: float,
) -> float:
    """Train with the product's optimiser, and return the processor's minutes."""
    started, device = time.process_time(), data.images.device
    optimiser = Optimiser(network.to(device).train(), rate, steps)
    epochs = 1 + steps * batch // len(data.labels)
    order = torch.cat([torch.randperm(len(data.labels)) for _ in range(epochs)])
    for step in range(steps):
        with torch.autocast(device.type, torch.bfloat16, optimiser.dtype == torch.bfloat16):
            value = loss(data.take(order[step * batch : (step + 1) * batch]))
        optimiser.step(value, step)
    network.eval()
    return (time.process_time() - started) / 60
