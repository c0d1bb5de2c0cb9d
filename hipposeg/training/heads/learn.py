"""Fit a network to painted half-heads."""

from collections.abc import Iterator

import torch
from torch import Tensor

from hipposeg.nn.base import Network, Output
from hipposeg.nn.capsules import margin_loss
from hipposeg.nn.standardise import standardise
from hipposeg.training.heads.anatomy import paint
from hipposeg.training.heads.fields import Chance
from hipposeg.training.heads.maps import HalfHeads
from hipposeg.training.heads.scanning import scan
from hipposeg.training.optimise import Optimiser, training_precision

BATCH_SIZE, LEARNING_RATE = 3, 8e-3
# Painting a crop costs as much as learning from it, so each pool of crops is gone through twice.
POOL_BATCHES, PASSES = 16, 2
FROZEN_NORM_SHARE = 0.35  # of the steps, which use batch norm's averages as prediction does
CAVITY_WEIGHT, VOLUME_WEIGHT, MARGIN_WEIGHT = 6.0, 0.5, 0.1


def draw(source: HalfHeads, batch: int) -> tuple[Tensor, Tensor]:
    """Random crops and their truth (see `scan`), from torch's global generator."""
    chance = Chance(batch, source.cavity.device)
    return scan(paint(source, chance), chance)


def learn(network: Network, source: HalfHeads, steps: int) -> Iterator[float]:
    """Train in place, drawing from torch's global generator, and yield each step's loss."""
    optimiser = Optimiser(network, LEARNING_RATE, steps)
    for step, (crops, truth) in zip(range(steps), _batches(source), strict=False):
        network.train(step < (1 - FROZEN_NORM_SHARE) * steps)
        with training_precision(crops.device):
            output = network.on_crops(standardise(crops))
        loss = _loss(output, truth)
        optimiser.schedule(step)
        optimiser.step(loss)
        yield loss.item()


def _batches(source: HalfHeads) -> Iterator[tuple[Tensor, Tensor]]:
    while True:
        pool = [draw(source, BATCH_SIZE) for _ in range(POOL_BATCHES)]
        crops, truth = (torch.cat(column) for column in zip(*pool, strict=True))
        for _ in range(PASSES):
            for chosen in torch.randperm(len(crops), device=crops.device).split(BATCH_SIZE):
                yield crops[chosen], truth[chosen]


def _loss(output: Output, truth: Tensor) -> Tensor:
    """Cross-entropy, mostly of the cavity against the rest; its volume's error; and margin loss."""
    log_p = output.logits.float().contiguous().log_softmax(dim=1)
    target = torch.cat([(1 - truth.sum(1, keepdim=True)).clamp(min=0), truth], 1)
    cavity, log_cavity = truth[:, 0], log_p[:, 1]
    log_rest = log_p[:, 0].logaddexp(log_p[:, 2])
    volumes = log_cavity.exp().sum((1, 2, 3)) / cavity.sum((1, 2, 3))
    assert output.lengths is not None
    is_in_slice = (target.amax(dim=(2, 3)) > 0.5).float()
    return (
        -(target * log_p).sum(1).mean()
        - CAVITY_WEIGHT * (cavity * log_cavity + (1 - cavity) * log_rest).mean()
        + VOLUME_WEIGHT * volumes.log().abs().mean()
        + MARGIN_WEIGHT * margin_loss(output.lengths.mT, is_in_slice.mT)
    )
