"""The training loop. Each step has its own seed, so on a CPU a resumed run ends the same."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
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

CHECKPOINT_SECONDS = 20
VALIDATIONS = 10  # points on the learning curve


class Task(Protocol):
    """What a network is to learn."""

    def begin(self, step: int) -> None:
        """Get ready for a step. This alone may copy to the device."""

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
) -> History:
    """Train the optimiser's network in place, going on from the checkpoint if there is one."""
    network, steps = optimiser.network, optimiser.steps
    history = History()
    if checkpoint_file.exists():
        history = checkpoint.resume(checkpoint_file, network, optimiser)
    losses: list[Tensor] = []  # of the steps that the host has not waited for yet
    saved_at = time.monotonic()
    for step in range(len(history.losses), steps):
        started = time.process_time()
        losses.append(take_step(task, optimiser, seed, step))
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


def take_step(task: Task, optimiser: Optimiser, seed: int, step: int) -> Tensor:
    """Learn from one batch, with no wait for the device. Returns the loss."""
    optimiser.network.train()
    task.begin(step)
    torch.manual_seed(np.random.default_rng([seed, step]).integers(2**62))
    with _fastest_convolutions():
        loss = task.loss(np.random.default_rng([seed, step, 1]))
        optimiser.step(loss, step)
    return loss.detach()


@contextmanager
def _fastest_convolutions() -> Iterator[None]:
    """Every step has the same shapes, so it pays cuDNN to time its methods once."""
    before, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, True
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = before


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
