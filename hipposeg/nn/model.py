"""A network with its description: built by name, run on NumPy crops, stored as safetensors."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import safetensors
import safetensors.torch
import torch

from hipposeg import crop
from hipposeg.errors import HipposegError
from hipposeg.files import write_atomic
from hipposeg.geometry import Array
from hipposeg.nn import paper
from hipposeg.nn.base import Network
from hipposeg.nn.compact import CompactTrCapsNet, UNet3d
from hipposeg.nn.standardise import standardise
from hipposeg.weights import identity

FORMAT_VERSION = 1
GEOMETRY = {"shape": list(crop.SHAPE), "spacing_mm": list(crop.SPACING_MM)}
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


class Answer(NamedTuple):
    """For one crop: class probabilities (K, X, Y, Z), and the capsules' view if there are any."""

    probabilities: Array
    lengths: Array | None
    traceback: Array | None


@dataclass
class Model:
    network: Network
    arch: str
    has_parts: bool = False  # whether it learnt to tell anterior from posterior
    licence: str = ""
    training: list[dict[str, Any]] = field(default_factory=list)  # one record a run, oldest first
    identity: str = ""

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    @torch.inference_mode()
    def run(self, crops: list[Array]) -> list[Answer]:
        batch = torch.stack([torch.from_numpy(one) for one in crops])[:, None].to(self.device)
        logits, lengths, traceback = self.network.eval().on_crops(standardise(batch))
        parts = (logits.contiguous().softmax(dim=1), lengths, traceback)
        arrays: list[Any] = [[None] * len(crops) if p is None else p.cpu().numpy() for p in parts]
        return list(map(Answer, *arrays))


def choose_device(name: str) -> torch.device:
    if name not in ("auto", "cpu", "cuda"):
        raise HipposegError(f"There is no device '{name}'. Choose auto, cpu or cuda.")
    if name != "cpu" and torch.cuda.is_available():
        return torch.device("cuda")
    if name == "cuda":
        raise HipposegError("torch finds no CUDA GPU. Use --device cpu, or install a CUDA build.")
    return torch.device("cpu")


def save_model(model: Model, path: Path) -> None:
    metadata = {
        "format": "hipposeg-weights",
        "format_version": str(FORMAT_VERSION),
        "architecture": model.arch,
        "crop": json.dumps(GEOMETRY),
        "has_parts": json.dumps(model.has_parts),
        "licence": model.licence,
        "training": json.dumps(model.training),
    }
    tensors = {name: t.cpu().contiguous() for name, t in model.network.state_dict().items()}
    content = safetensors.torch.save(tensors, metadata)
    # The library orders metadata at random. Sorted, equal weights make equal files.
    end = 8 + int.from_bytes(content[:8], "little")
    header = json.dumps(json.loads(content[8:end]), sort_keys=True).encode()
    header += b" " * (-len(header) % 8)
    write_atomic(path, len(header).to_bytes(8, "little") + header + content[end:])


def load_model(path: Path, device: str = "cpu") -> Model:
    name = identity(path)
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata, tensors = file.metadata(), file.get_tensors()
        arch = metadata["architecture"]
        if int(metadata["format_version"]) > FORMAT_VERSION or arch not in BUILDERS:
            raise HipposegError("comes from a newer hipposeg. Upgrade to use it.", path)
        if json.loads(metadata["crop"]) != GEOMETRY:
            raise HipposegError("was trained on another crop size. Train it again.", path)
        network = BUILDERS[arch]()
        network.load_state_dict(tensors)
        has_parts, training = json.loads(metadata["has_parts"]), json.loads(metadata["training"])
        model = Model(network, arch, has_parts, metadata["licence"], training, name)
    except (
        safetensors.SafetensorError,
        OSError,
        KeyError,
        TypeError,
        ValueError,
        RuntimeError,
    ) as e:
        raise HipposegError(
            "is damaged or holds no hipposeg weights. Give a model.safetensors from train.", path
        ) from e
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise HipposegError("holds weights that are not numbers. Train it again.", path)
    model.network.to(choose_device(device)).eval()
    return model
