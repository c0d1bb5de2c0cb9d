"""MNIST (LeCun, Cortes and Burges), and how the three digit experiments train on it."""

import argparse
import gzip
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from PIL import Image, ImageDraw
from torch import Tensor, nn

from hipposeg.io.files import read_json, write_json
from hipposeg.training.loop import fit
from hipposeg.training.optimise import Optimiser, training_precision

DATA_HELP = "the folder with MNIST's four idx .gz files"
RESULT_VERSION = 1
CURVE_DIGITS = 1000  # of the test set, which draw the learning curve and choose nothing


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
    return Digits(
        torch.tensor(images, device=device)[:, None] / 255,
        torch.tensor(labels, device=device).long(),
    )


def _idx(path: Path, header_bytes: int) -> np.ndarray:
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header_bytes)


def _printed(digit: int) -> np.ndarray:
    image = Image.new("L", (28, 28))
    ImageDraw.Draw(image).text((14, 14), str(digit), 255, anchor="mm", font_size=24)
    return np.asarray(image)


@dataclass
class DigitTask:
    """A task for the product's training loop: random batches of `data`."""

    data: Digits
    batch_size: int
    loss_of: Callable[[Digits], Tensor]
    held_out_score: Callable[[], float]

    def begin(self, step: int) -> None:
        """Every step is alike."""

    def loss(self, rng: Generator) -> Tensor:
        device = self.data.labels.device
        chosen = torch.randint(len(self.data.labels), (self.batch_size,), device=device)
        with training_precision(device):
            return self.loss_of(self.data.take(chosen))


def result_of(
    name: str,
    network: nn.Module,
    task: DigitTask,
    rate: float,
    test: Callable[[], dict[str, Any]],
    args: argparse.Namespace,
    seed: int,
) -> dict[str, Any]:
    """Train and `test` the network, with its history. Work that was done before is not repeated."""
    file, checkpoint = (args.output / "models" / f"{name}.{end}" for end in ("json", "checkpoint"))
    if not file.exists():
        print(f"training {name}", flush=True)
        optimiser = Optimiser(network.to(args.device), rate, args.steps)
        history = fit(task, optimiser, seed, checkpoint)
        with torch.no_grad():
            result = test() | {"history": asdict(history)}
        result["parameters"] = sum(parameter.numel() for parameter in network.parameters())
        write_json(file, {"format_version": RESULT_VERSION, **result})
        checkpoint.unlink(missing_ok=True)
    return read_json(file, RESULT_VERSION)


def in_parts(images: Tensor) -> tuple[Tensor, ...]:
    """As many at a time as suits their device."""
    return images.split(500 if images.is_cuda else 32)
