"""The training loop. Each step draws from its own seed, so a resumed run ends the same."""

import time
from collections.abc import Callable, Hashable
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from hipposeg.core.errors import HipposegError
from hipposeg.training import checkpoint
from hipposeg.training.checkpoint import History
from hipposeg.training.optimise import Optimiser
from hipposeg.training.replay import Replayer

CHECKPOINT_SECONDS = 20
VALIDATIONS = 10  # points on the learning curve
# On CUDA, the host's choices, such as how many crops get a lesion, hold for this many steps, so
# that one recording serves them all. Which crops they are, and every strength, is drawn afresh.
REPLAYED_STEPS = 25


class Task(Protocol):
    """What a network is to learn."""

    def begin(self, step: int) -> Hashable:
        """Get ready for a step. The value changes whenever `loss` will read other tensors."""

    def loss(self, rng: Generator) -> Tensor:
        """Draw a batch and give its loss, with no wait for the device."""

    def held_out_score(self) -> float | None:
        """For the learning curve alone: the last step's weights are the ones that are kept."""


def fit(
    task: Task,
    optimiser: Optimiser,
    seed: int,
    checkpoint_file: Path,
    on_step: Callable[[int], None] = lambda _: None,
    replayed_steps: int = REPLAYED_STEPS,
) -> History:
    """Train the optimiser's network in place, going on from the checkpoint if there is one."""
    network, steps = optimiser.network, optimiser.steps
    history = History()
    if checkpoint_file.exists():
        history = checkpoint.resume(checkpoint_file, network, optimiser)
    replayer = Replayer(optimiser.device)
    steps_alike = replayed_steps if optimiser.device.type == "cuda" else 1
    losses: list[Tensor] = []  # of the steps that the host has not waited for yet
    saved_at = time.monotonic()
    for step in range(len(history.losses), steps):
        started = time.process_time()
        network.train()
        stage, choices = task.begin(step), (seed, step // steps_alike, 1)
        torch.manual_seed(np.random.default_rng([seed, step]).integers(2**62))
        optimiser.schedule(step)
        losses.append(replayer.run(partial(take_step, task, optimiser, choices), (stage, choices)))
        history.seconds += time.process_time() - started
        if (steps - step - 1) % max(steps // VALIDATIONS, 25) == 0:
            _validate(task, network, step, history)
        if time.monotonic() - saved_at > CHECKPOINT_SECONDS:
            _collect(losses, history)
            checkpoint.save(checkpoint_file, network, optimiser, history)
            saved_at = time.monotonic()
        on_step(step + 1)
    _collect(losses, history)
    if not all(parameter.isfinite().all() for parameter in network.parameters()):
        raise HipposegError("The weights became NaN. Start a new run with a lower --learning-rate.")
    network.eval()
    return history


def take_step(task: Task, optimiser: Optimiser, seed: tuple[int, ...]) -> Tensor:
    """Learn from one batch, with no wait for the device. `seed` fixes the host's choices."""
    loss = task.loss(np.random.default_rng(seed))
    optimiser.step(loss)
    return loss.detach()


@torch.no_grad()
def _validate(task: Task, network: nn.Module, step: int, history: History) -> None:
    network.eval()
    if (score := task.held_out_score()) is not None:
        history.held_out.append((step + 1, score))


def _collect(losses: list[Tensor], history: History) -> None:
    """Wait for the device, and move its losses to the history."""
    for value in torch.stack(losses).tolist() if losses else []:
        if not np.isfinite(value):
            raise HipposegError(
                f"The loss became NaN or infinite at step {len(history.losses) + 1}. Start a new "
                "run with a lower --learning-rate or --margin-weight."
            )
        history.losses.append(float(f"{value:.4g}"))
    losses.clear()
