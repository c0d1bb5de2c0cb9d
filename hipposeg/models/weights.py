"""The weights file: a network's tensors and their description, as safetensors. No torch here."""

import json
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from hipposeg.core import crop_grid
from hipposeg.core.errors import HipposegError
from hipposeg.core.structures import HIPPOCAMPUS, NEIGHBOURS
from hipposeg.io.files import check_version, digest, write_atomic
from hipposeg.models.architectures import RECIPES
from hipposeg.models.catalogue import (
    CATALOGUE,
    ModelChoice,
    WarningLevels,
    entry_of,
    locate,
    name_of,
)

FORMAT_VERSION = 2
T1_ONLY, EVERY_CONTRAST = ("t1",), ("t1", "t2", "flair")
USUAL_THRESHOLD = 0.45  # Dice is highest at about half the Dice to be expected, not at 0.5
DAMAGED = "is damaged or holds no hipposeg weights. Give a model.safetensors from train."
OTHER_CROP = "was trained on another crop size. Train it again."


@dataclass(frozen=True)
class Description:
    """What is stored beside the tensors."""

    arch: str
    has_parts: bool = False  # whether it learnt to tell anterior from posterior
    contrasts: tuple[str, ...] = T1_ONLY  # those that it was trained for
    licence: str = ""
    training: list[dict[str, Any]] = field(default_factory=list)  # one record a run, oldest first
    threshold: float = USUAL_THRESHOLD  # a voxel is in the mask above this probability
    structures: tuple[str, ...] = (HIPPOCAMPUS,)  # those that it draws
    spacing_mm: tuple[float, ...] = crop_grid.SPACING_MM  # of the crop's voxels

    @property
    def neighbours(self) -> tuple[str, ...]:
        """The hippocampus's neighbours that it draws."""
        return tuple(name for name in NEIGHBOURS if name in self.structures)

    @property
    def layers(self) -> str:
        """The name of the network's layers, which the neighbours add a head to."""
        return f"{self.arch}-neighbours" if self.neighbours else self.arch


@dataclass(frozen=True, eq=False)
class Weights:
    """An opened weights file. It is shared between callers, so its tensors must not be changed."""

    path: Path
    digest: str  # of the file; it identifies the model in tables
    description: Description
    tensors: dict[str, NDArray[Any]]

    @property
    def name(self) -> str:
        """A shipped model's name; else the file's, or that of the training run that holds it."""
        own = self.path.parent.name if self.path.stem == "model" else self.path.stem
        return name_of(self.digest) or (self.path.name if own in CATALOGUE else own)

    @property
    def warning_levels(self) -> WarningLevels:
        edition = entry_of(self.digest)
        return edition.warning_levels if edition else WarningLevels()

    def require(self, images: Collection[str], flag: str | None = None) -> None:
        """Refuse `images` beside the mask that it cannot give. Their flags begin with `flag`."""
        if lacking := [kind for kind in images if not self.gives(kind)]:
            fix = f"Leave out {flag}{lacking[0]}" if flag else "Choose another"
            raise HipposegError(f"The model {self.name} gives no {lacking[0]}. {fix}.")

    def gives(self, image: str) -> bool:
        needs = {"parts": self.description.has_parts, "structures": self.description.neighbours}
        return bool(needs.get(image, True))


def open_weights(model: ModelChoice = None, structure: str = HIPPOCAMPUS) -> Weights:
    """Open a named model or a file, which must draw `structure`.

    It is read and hashed once, for as long as it is unchanged.
    """
    path = locate(model).absolute()
    stat = path.stat()
    weights = _read(path, (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    if structure not in weights.description.structures:
        raise HipposegError(f"draws no {structure}. Give a model.safetensors from train.", path)
    if structure == HIPPOCAMPUS and weights.description.spacing_mm != crop_grid.SPACING_MM:
        raise HipposegError(OTHER_CROP, path)
    return weights


@lru_cache(maxsize=8)
def _read(path: Path, _version_on_disk: tuple[int, ...]) -> Weights:
    file_digest = digest([path])
    try:
        with safetensors.safe_open(path, "np") as file:
            metadata = file.metadata()
            tensors = {name: file.get_tensor(name).copy() for name in file.keys()}  # noqa: SIM118
        arch = metadata["architecture"]
        check_version(int(metadata["format_version"]), FORMAT_VERSION, path)
        if arch not in RECIPES:
            raise HipposegError(f"holds a newer hipposeg's network, {arch}. Upgrade.", path)
        crop = json.loads(metadata["crop"])
        if tuple(crop["shape"]) != crop_grid.SHAPE:
            raise HipposegError(OTHER_CROP, path)
        description = Description(
            arch,
            json.loads(metadata["has_parts"]),
            tuple(json.loads(metadata.get("contrasts", '["t1"]'))),
            metadata["licence"],
            json.loads(metadata["training"]),
            float(metadata.get("threshold", USUAL_THRESHOLD)),
            tuple(json.loads(metadata.get("structures", f'["{HIPPOCAMPUS}"]'))),
            tuple(crop["spacing_mm"]),
        )
    except (safetensors.SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
        raise HipposegError(DAMAGED, path) from error
    if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
        raise HipposegError("holds weights that are not numbers. Train it again.", path)
    return Weights(path, file_digest, description, tensors)


def save_weights(description: Description, tensors: dict[str, NDArray[Any]], path: Path) -> None:
    """Write atomically. Equal weights give equal bytes, and so equal digests."""
    metadata = {
        "format": "hipposeg-weights",
        "format_version": str(FORMAT_VERSION),
        "architecture": description.arch,
        "crop": json.dumps({"shape": crop_grid.SHAPE, "spacing_mm": description.spacing_mm}),
        "structures": json.dumps(description.structures),
        "has_parts": json.dumps(description.has_parts),
        "contrasts": json.dumps(description.contrasts),
        "threshold": str(description.threshold),
        "licence": description.licence,
        "training": json.dumps(description.training),
    }
    content = safetensors.numpy.save(tensors, metadata)
    # The library orders metadata at random, so the header is written again in sorted order.
    end = 8 + int.from_bytes(content[:8], "little")
    header = json.dumps(json.loads(content[8:end]), sort_keys=True).encode()
    header += b" " * (-len(header) % 8)
    write_atomic(path, len(header).to_bytes(8, "little") + header + content[end:])
