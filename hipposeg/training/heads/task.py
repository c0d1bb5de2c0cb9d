"""The task of the intracranial network: find the cavity and the scalp in painted half-heads."""

import torch
from numpy.random import Generator
from torch import Tensor

from hipposeg.nn.base import Network, Output
from hipposeg.nn.capsules import margin_loss
from hipposeg.nn.standardise import standardise
from hipposeg.training.heads.anatomy import paint
from hipposeg.training.heads.fields import Chance
from hipposeg.training.heads.maps import HalfHeads
from hipposeg.training.heads.scanning import scan
from hipposeg.training.optimise import FROZEN_NORM_SHARE, freeze_norms, training_precision

# Painting a crop costs as much as learning from it, so each is drawn twice on average.
POOL_BATCHES, PASSES = 16, 2
CAVITY_WEIGHT, VOLUME_WEIGHT, MARGIN_WEIGHT = 6.0, 0.5, 0.1


def draw(source: HalfHeads, batch: int) -> tuple[Tensor, Tensor]:
    """Random crops and their truth (see `scan`), from torch's global generator."""
    chance = Chance(batch, source.cavity.device)
    return scan(paint(source, chance), chance)


class PaintedHeads:
    """A `loop.Task`. Each pool is painted from its own seed, so a resumed run sees the same."""

    def __init__(
        self, network: Network, source: HalfHeads, steps: int, batch_size: int, seed: int
    ) -> None:
        self._network, self._source, self._batch_size = network, source, batch_size
        self._frozen_from, self._seed = (1 - FROZEN_NORM_SHARE) * steps, seed
        self._turn: int | None = None

    def begin(self, step: int) -> None:
        if step >= self._frozen_from:
            freeze_norms(self._network)
        if (turn := step // (POOL_BATCHES * PASSES)) != self._turn:
            torch.manual_seed(hash((self._seed, turn)))
            pool = [draw(self._source, self._batch_size) for _ in range(POOL_BATCHES)]
            self._crops, self._truth = (torch.cat(column) for column in zip(*pool, strict=True))
            self._turn = turn

    def loss(self, rng: Generator) -> Tensor:
        device = self._crops.device
        chosen = torch.randint(len(self._crops), (self._batch_size,), device=device)
        with training_precision(device):
            output = self._network.on_crops(standardise(self._crops[chosen]))
        return _loss(output, self._truth[chosen])

    def held_out_score(self) -> None:
        """The held-out maps are kept for `tools/intracranial.py`."""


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
