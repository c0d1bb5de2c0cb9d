"""The default weights, and a way to load any without importing torch until they are needed."""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from hipposeg.errors import HipposegError
from hipposeg.files import digest

if TYPE_CHECKING:
    from hipposeg.nn.model import Model

_PACKAGE = Path(__file__).parent
_IN_WHEEL = _PACKAGE / "data" / "default.safetensors"
DEFAULT_WEIGHTS = _IN_WHEEL if _IN_WHEEL.exists() else _PACKAGE.parent / "models" / _IN_WHEEL.name


def identity(weights: Path | None) -> str:
    """What names a model in tables: the digest of its file."""
    path = weights or DEFAULT_WEIGHTS
    if not path.is_file():
        raise HipposegError("no such weights file. Give a model.safetensors from train.", path)
    return digest([path])


def shared_model(weights: Path | None = None, device: str = "cpu") -> "Model":
    """Loaded once for as long as the file stays the same. Callers must not change it."""
    return _load(weights or DEFAULT_WEIGHTS, identity(weights), device)


@lru_cache(maxsize=2)
def _load(path: Path, _identity: str, device: str) -> "Model":
    from hipposeg.nn.model import load_model

    return load_model(path, device)
