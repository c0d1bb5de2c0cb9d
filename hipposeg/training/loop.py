"""Fit one network to patches. Each step draws from its own seed, so a resumed run ends the same."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from hipposeg.core.crop_grid import SHAPE
from hipposeg.core.errors import HipposegError
from hipposeg.core.geometry import dice
from hipposeg.nn.base import Network
from hipposeg.training import checkpoint
from hipposeg.training.augment import channels
from hipposeg.training.augment.draw import Batch, centred, draw
from hipposeg.training.augment.recipe import AUGMENTATIONS
from hipposeg.training.augment.stock import Stock
from hipposeg.training.checkpoint import History
from hipposeg.training.loss import segmentation_loss
from hipposeg.training.optimise import Optimiser
from hipposeg.training.patches import Patch, Voxels
from hipposeg.training.settings import Settings

# In a small batch of mixed contrasts, batch norm's statistics swing from step to step, whereas
# prediction uses their average. So the last steps of such a run train with the average too.
FROZEN_NORM_SHARE = 0.35
SLICES = 8  # that a planar network sees of each crop
CHECKPOINT_SECONDS = 20
RESIDENT_PATCHES = 1000  # stay on the device, in 1.6 GB
TURNS = 4  # of a larger set, each patch is on the device about this many times in a run
VALIDATION_PATCHES, VALIDATIONS = 6, 8  # held-out patches for the learning curve, and its points


def fit(
    network: Network,
    patches: Sequence[Patch],
    validation: Sequence[Patch],
    settings: Settings,
    checkpoint_file: Path,
    on_step: Callable[[int], None],
    load: Callable[[Patch], Voxels] = Patch.load,
    source_shares: Sequence[float] | None = None,
    frozen_norm_share: float = FROZEN_NORM_SHARE,
) -> History:
    """Train in place. `validation` only draws the curve: the last step's weights are kept.

    Each source gives as many crops as another, unless `source_shares` says otherwise.
    """
    device = next(network.parameters()).device
    optimiser = Optimiser(network, settings.learning_rate, settings.steps)
    history = History()
    if checkpoint_file.exists():
        history = checkpoint.resume(checkpoint_file, network, optimiser)
    turns = 1 if len(patches) <= RESIDENT_PATCHES else TURNS * len(patches) // RESIDENT_PATCHES

    @lru_cache(maxsize=1)
    def resident(turn: int) -> tuple[Stock, Tensor]:
        """The patches that are on the device for one turn, and the odds of drawing each."""
        numbers = np.random.default_rng(turn).permutation(len(patches))[:RESIDENT_PATCHES]
        kept = [patches[number] for number in sorted(numbers)]
        counts = Counter(patch.source for patch in kept)
        odds = [(source_shares[p.source] if source_shares else 1) / counts[p.source] for p in kept]
        return Stock.of(map(load, kept), device), torch.tensor(odds, device=device)

    shown = validation[:: max(1, len(validation) // VALIDATION_PATCHES)][:VALIDATION_PATCHES]
    held_out = [centred(Stock.of([patch.load()], device)) for patch in shown]
    losses: list[Tensor] = []  # of the steps that the host has not waited for yet
    saved_at = time.monotonic()
    for step in range(len(history.losses), settings.steps):
        started = time.process_time()
        network.train()
        if settings.contrast == "any" and step >= (1 - frozen_norm_share) * settings.steps:
            _freeze_batch_norm(network)
        stock, odds = resident(step * turns // settings.steps)
        losses.append(take_step(network, optimiser, stock, odds, settings, step))
        history.seconds += time.process_time() - started
        if held_out and (settings.steps - step - 1) % max(settings.steps // VALIDATIONS, 25) == 0:
            history.held_out.append(
                (step + 1, float(np.mean([_dice(network, b) for b in held_out])))
            )
        if time.monotonic() - saved_at > CHECKPOINT_SECONDS:
            _collect(losses, history)
            checkpoint.save(checkpoint_file, network, optimiser, history)
            saved_at = time.monotonic()
        on_step(step + 1)
    _collect(losses, history)
    if not all(parameter.isfinite().all() for parameter in network.parameters()):
        raise HipposegError("The weights became NaN. Start a new run with a lower --learning-rate.")
    return history


def take_step(
    network: Network,
    optimiser: Optimiser,
    stock: Stock,
    odds: Tensor,
    settings: Settings,
    step: int,
) -> Tensor:
    """Draw a batch and learn from it, with no wait for the device. Returns the loss."""
    rng = np.random.default_rng([settings.seed, step])
    torch.manual_seed(rng.integers(2**62))
    recipe = AUGMENTATIONS[settings.contrast]
    batch = draw(stock, odds, settings.batch_size, recipe, rng)
    if network.planar:  # one slice from each stretch of the crop
        stride = SHAPE[2] // SLICES
        slices = slice(int(rng.integers(stride)), None, stride)
        batch = batch._replace(crops=batch.crops[..., slices], labels=batch.labels[..., slices])
    with optimiser.precision():
        output = network.on_crops(batch.crops)
    loss = segmentation_loss(output, batch, settings.margin_weight, recipe.paired_share > 0)
    optimiser.step(loss, step)
    return loss.detach()


def _collect(losses: list[Tensor], history: History) -> None:
    """Wait for the device, and move its losses to the history."""
    for value in torch.stack(losses).tolist() if losses else []:
        if not np.isfinite(value):
            raise HipposegError(
                f"The loss became NaN or infinite at step {len(history.losses) + 1}. Start a new "
                "run with a lower --learning-rate or --margin-weight."
            )
        history.losses.append(round(value, 4))
    losses.clear()


def _freeze_batch_norm(network: Network) -> None:
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm3d):
            layer.eval()


@torch.no_grad()
def _dice(network: Network, batch: Batch) -> float:
    background = network.eval().on_crops(batch.crops).logits.softmax(dim=1)[:, :1]
    found = (background < 0.5) & (batch.labels[:, channels.IGNORED] <= 0.5)
    return dice(found.cpu().numpy(), (channels.hippocampus(batch.labels) > 0.5).cpu().numpy())
