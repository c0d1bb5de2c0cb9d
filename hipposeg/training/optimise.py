"""The optimiser, its schedule, and the precision to train in."""

import math
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from pathlib import Path

import torch
from torch import Tensor, nn

CONVOLUTIONS = (nn.Conv2d, nn.Conv3d, nn.ConvTranspose2d, nn.ConvTranspose3d)
MOMENTUM = 0.9
KERNEL_DECAY = 0.05
# In a batch of mixed contrasts, batch norm's statistics swing from step to step, whereas
# prediction uses their average. So the last steps of such a run train with the average too.
FROZEN_NORM_SHARE = 0.35


@cache
def training_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 only with hardware support: emulated, it makes training over ten times slower."""
    if device.type == "cuda":
        with torch.cuda.device(device):
            is_fast = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_fast = device.type == "cpu" and _cpu_has_bfloat16()
    return torch.bfloat16 if is_fast else torch.float32


def training_precision(device: torch.device) -> AbstractContextManager[object]:
    """The context to run a network in while it learns."""
    dtype = training_dtype(device)
    return nullcontext() if dtype == torch.float32 else torch.autocast(device.type, dtype)


def _cpu_has_bfloat16() -> bool:
    """Only Linux says so in a file. Elsewhere training stays in float32, which is always safe."""
    flags = Path("/proc/cpuinfo")
    return flags.exists() and "avx512_bf16" in flags.read_text()


def freeze_norms(network: nn.Module) -> None:
    """Have batch norm use its averages, and keep them, until `network.train()` is next called."""
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm3d):
            layer.eval()


def orthogonalise(matrix: Tensor) -> Tensor:
    """Push the singular values towards 1, by five quintic Newton-Schulz steps."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    x: Tensor = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = x @ x.T
        x = x.addmm(gram.addmm(gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


class Optimiser:
    """Muon (Jordan et al. 2024) for hidden convolutions and AdamW for the rest.

    The rate warms up and then decays along a cosine. torch's own Muon is not used because it takes
    only matrices and always computes in bfloat16.
    """

    def __init__(self, network: nn.Module, rate: float, steps: int) -> None:
        self.network, self.rate, self.steps = network, rate, steps
        self.momenta: dict[Tensor, Tensor] = {
            layer.weight: torch.zeros_like(layer.weight)
            for layer in network.modules()
            if isinstance(layer, CONVOLUTIONS) and min(layer.weight.shape[:2]) >= 8
        }
        rest = [p for p in network.parameters() if p not in self.momenta]
        self.device = rest[0].device
        self.adam = torch.optim.AdamW(rest, rate, fused=not rest[0].is_meta)

    def step(self, loss: Tensor, step: int) -> None:
        """Back-propagate `loss`, and take step number `step`, counted from 0."""
        warm = min(1.0, (step + 1) / min(100, 1 + self.steps // 20))
        rate = self.rate * warm * (1 + math.cos(math.pi * step / self.steps)) / 2
        self.adam.param_groups[0]["lr"] = rate
        self.network.zero_grad()
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(self.network.parameters(), 2.0)
        self.adam.step()
        dtype = training_dtype(self.device)
        for kernel, momentum in self.momenta.items():
            assert kernel.grad is not None
            momentum.lerp_(kernel.grad, 1 - MOMENTUM)
            update = orthogonalise(kernel.grad.lerp(momentum, MOMENTUM).flatten(1).to(dtype))
            size = 0.2 * math.sqrt(max(update.shape))  # as large as an AdamW update
            kernel.detach().mul_(1 - rate * KERNEL_DECAY)
            kernel.detach().sub_(update.reshape(kernel.shape), alpha=rate * size)

    def state(self) -> dict[str, Tensor]:
        state = {f"muon.{i}": momentum for i, momentum in enumerate(self.momenta.values())}
        for i, entries in self.adam.state_dict()["state"].items():
            state |= {f"adam.{i}.{name}": value for name, value in entries.items()}
        return state

    def restore(self, state: dict[str, Tensor]) -> None:
        for i, momentum in enumerate(self.momenta.values()):
            momentum.copy_(state[f"muon.{i}"])
        saved = self.adam.state_dict()
        for key, value in state.items():
            if key.startswith("adam."):
                _, index, name = key.split(".")
                saved["state"].setdefault(int(index), {})[name] = value
        self.adam.load_state_dict(saved)
