"""The task that `train` sets a network: segment random crops of the patches."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from hipposeg.core.crop_grid import SHAPE
from hipposeg.core.geometry import dice
from hipposeg.nn.base import Network
from hipposeg.training.augment import channels
from hipposeg.training.augment.draw import Batch, centred, draw
from hipposeg.training.augment.recipe import AUGMENTATIONS
from hipposeg.training.augment.stock import Stock
from hipposeg.training.loss import segmentation_loss
from hipposeg.training.optimise import FROZEN_NORM_SHARE, freeze_norms, training_precision
from hipposeg.training.patches import Patch
from hipposeg.training.settings import Settings

SLICES = 8  # that a planar network sees of each crop
RESIDENT_PATCHES = 1000  # stay on the device, in 1.6 GB
TURNS = 4  # of a larger set, each patch is on the device about this many times in a run
VALIDATION_PATCHES = 6  # for the learning curve; or as many as a batch has, if that is more


def stock_of(patch: Patch) -> Stock:
    return Stock.of(patch.load())


class Segmentation:
    """A `loop.Task`. Each source gives as many crops as another, unless `source_shares` differ."""

    def __init__(
        self,
        network: Network,
        patches: Sequence[Patch],
        validation: Sequence[Patch],
        settings: Settings,
        load: Callable[[Patch], Stock] = stock_of,
        source_shares: Sequence[float] | None = None,
        frozen_norm_share: float = FROZEN_NORM_SHARE,
    ) -> None:
        self._network, self._patches, self._settings = network, patches, settings
        self._load, self._source_shares = load, source_shares
        self._device = next(network.parameters()).device
        frozen_share = frozen_norm_share if settings.contrast == "any" else 0
        self._frozen_from = (1 - frozen_share) * settings.steps
        self._turn: int | None = None
        count = max(VALIDATION_PATCHES, settings.batch_size)
        shown = validation[:: max(1, len(validation) // count)][:count]
        self._held_out = [
            centred(
                Stock.joined(map(load, shown[first : first + settings.batch_size]), self._device)
            )
            for first in range(0, len(shown), settings.batch_size)
        ]

    def begin(self, step: int) -> None:
        if step >= self._frozen_from:
            freeze_norms(self._network)
        count = len(self._patches)
        turns = 1 if count <= RESIDENT_PATCHES else TURNS * count // RESIDENT_PATCHES
        if (turn := step * turns // self._settings.steps) != self._turn:
            self._turn, (self._stock, self._odds) = turn, self._resident(turn)

    def loss(self, rng: Generator) -> Tensor:
        settings, recipe = self._settings, AUGMENTATIONS[self._settings.contrast]
        batch = draw(self._stock, self._odds, settings.batch_size, recipe, rng)
        if self._network.planar:
            batch = _some_slices(batch)
        with training_precision(self._device):
            output = self._network.on_crops(batch.crops)
        return segmentation_loss(output, batch, settings.margin_weight, recipe.paired_share > 0)

    def held_out_score(self) -> float | None:
        """The mean Dice of the held-out patches' crops."""
        scores: list[float] = []
        for crops, labels, *_ in self._held_out:
            background = self._network.on_crops(crops).logits.softmax(dim=1)[:, :1]
            found = (background < 0.5) & (labels[:, channels.IGNORED] <= 0.5)
            wanted = channels.hippocampus(labels) > 0.5
            scores += map(dice, found.cpu().numpy(), wanted.cpu().numpy())
        return float(np.mean(scores)) if scores else None

    def _resident(self, turn: int) -> tuple[Stock, Tensor]:
        """The patches that are on the device for one turn, and the odds of drawing each."""
        numbers = np.random.default_rng(turn).permutation(len(self._patches))[:RESIDENT_PATCHES]
        kept = [self._patches[number] for number in sorted(numbers)]
        counts, shares = Counter(patch.source for patch in kept), self._source_shares
        odds = [(shares[p.source] if shares else 1) / counts[p.source] for p in kept]
        stock = Stock.joined(map(self._load, kept), self._device)
        return stock, torch.tensor(odds, device=self._device)


def _some_slices(batch: Batch) -> Batch:
    """One axial slice from each stretch of the crops."""
    stride, device = SHAPE[2] // SLICES, batch.crops.device
    numbers = torch.arange(0, SHAPE[2], stride, device=device)
    numbers = numbers + torch.randint(stride, (SLICES,), device=device)
    crops, labels = (part.index_select(-1, numbers) for part in (batch.crops, batch.labels))
    return batch._replace(crops=crops, labels=labels)
