"""Run a network through torch: on a GPU, and for training."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from hipposeg.core.errors import DeviceError, HipposegError
from hipposeg.core.geometry import Array
from hipposeg.models.model import CropOutput
from hipposeg.models.weights import DAMAGED, Description, Weights, save_weights
from hipposeg.nn import paper
from hipposeg.nn.base import Network
from hipposeg.nn.compact import CompactTrCapsNet, UNet3d

# A name stands for its layers for good, because stored weights give only the name.
BUILDERS: dict[str, Callable[[], Network]] = {
    "compact": lambda: CompactTrCapsNet(),
    "compact-1round": lambda: CompactTrCapsNet(rounds=1),
    "unet-3d": lambda: UNet3d(),
    "trcaps-2x6": lambda: paper.TrCapsNet(paper.PLAN_2X6),
    "trcaps-4x12": lambda: paper.TrCapsNet(paper.PLAN_4X12),
    "trcaps-4x12-d2": lambda: paper.TrCapsNet(paper.PLAN_4X12, depth=2),
    "trcaps-4x20": lambda: paper.TrCapsNet(paper.PLAN_4X20),
    "unet-3x7": lambda: paper.UNet3x7(),
    "unet-4x12": lambda: paper.UNet(paper.PLAN_4X12, 128),
    "unet-4x20": lambda: paper.UNet(paper.PLAN_4X20, 224),
}


def build(description: Description) -> Network:
    """An untrained network with the layers that `description` asks for."""
    network = BUILDERS[description.arch]()
    if isinstance(network, CompactTrCapsNet):
        network.draw_neighbours(bool(description.neighbours))
    return network


@dataclass
class TorchModel:
    """A network that can be run, trained and saved."""

    network: Network
    description: Description

    @classmethod
    def untrained(cls, arch: str, device: str = "cpu") -> "TorchModel":
        """Random weights, drawn from torch's global generator."""
        with gpu_memory_guard():
            return cls(BUILDERS[arch]().to(device), Description(arch))

    @classmethod
    def load(cls, weights: Weights, device: str = "cpu") -> "TorchModel":
        """A copy of the stored weights on `device`, which is a name from `choose_device`."""
        network = build(weights.description)
        try:
            network.load_state_dict({k: torch.from_numpy(t) for k, t in weights.tensors.items()})
        except RuntimeError as error:
            raise HipposegError(DAMAGED, weights.path) from error
        with gpu_memory_guard():
            return cls(network.to(device).eval(), weights.description)

    def draw_only(self, structures: tuple[str, ...]) -> None:
        """Prepare to learn these structures: the neighbours' head comes or goes with them."""
        self.description = replace(self.description, structures=structures)
        if isinstance(self.network, CompactTrCapsNet):
            self.network.draw_neighbours(bool(self.description.neighbours))

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    @torch.inference_mode()
    def run(self, crops: list[Array]) -> list[CropOutput]:
        """See `Model.run`."""
        with gpu_memory_guard(), without_tf32():
            batch = torch.stack([torch.from_numpy(one) for one in crops]).to(self.device)
            outputs = [part.cpu().numpy() for part in self.network.eval().predict(batch)]
        return list(map(CropOutput, *outputs))

    def save(self, path: Path) -> None:
        state = self.network.state_dict()
        tensors = {name: tensor.cpu().contiguous().numpy() for name, tensor in state.items()}
        save_weights(self.description, tensors, path)


@contextmanager
def without_tf32() -> Iterator[None]:
    """Compute in true float32. TF32, NVIDIA's default, keeps ten bits and moves border voxels."""
    switches = (torch.backends.cuda.matmul, torch.backends.cudnn.conv)  # type: ignore[attr-defined]
    before = [switch.fp32_precision for switch in switches]
    for switch in switches:
        switch.fp32_precision = "ieee"
    try:
        yield
    finally:
        for switch, precision in zip(switches, before, strict=True):
            switch.fp32_precision = precision


@contextmanager
def gpu_memory_guard(fix: str = "Free it") -> Iterator[None]:
    """Turn a full GPU into one line that starts its advice with `fix`."""
    try:
        yield
    except RuntimeError as error:  # CUDA's start-up and MPS raise no type of their own for it
        if not isinstance(error, torch.OutOfMemoryError) and "out of memory" not in str(error):
            raise
        raise DeviceError(
            f"The GPU is out of memory. {fix}, choose another with --device cuda:N, or use "
            "--device cpu."
        ) from error
