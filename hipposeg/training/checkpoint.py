"""All that a stopped training needs to go on: the network, the optimiser and the history."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

import safetensors
import safetensors.torch
from torch import nn

from hipposeg.core.errors import HipposegError
from hipposeg.io.files import check_version, write_atomic
from hipposeg.training.optimise import Optimiser

FORMAT_VERSION = 1


@dataclass
class History:
    """The loss at each step, the held-out score as (step, score), and the processor time used."""

    losses: list[float] = field(default_factory=list)
    held_out: list[tuple[int, float]] = field(default_factory=list)
    seconds: float = 0.0


def save(path: Path, network: nn.Module, optimiser: Optimiser, history: History) -> None:
    state = {f"network.{name}": t for name, t in network.state_dict().items()} | optimiser.state()
    metadata = {"format_version": str(FORMAT_VERSION), "history": json.dumps(asdict(history))}
    tensors = {name: t.cpu().contiguous() for name, t in state.items()}
    write_atomic(path, safetensors.torch.save(tensors, metadata))


def resume(path: Path, network: nn.Module, optimiser: Optimiser) -> History:
    """Load the checkpoint into `network` and `optimiser`."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            check_version(int(file.metadata()["format_version"]), FORMAT_VERSION, path)
            history = History(**json.loads(file.metadata()["history"]))
            # Copies, or the file would stay mapped, and Windows and NFS could not replace it.
            state = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise HipposegError("is damaged. Delete it to start this fold again.", path) from error
    network.load_state_dict({name: state[f"network.{name}"] for name in network.state_dict()})
    optimiser.restore(state)
    return history
