"""Where the default weights are."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
_IN_WHEEL = _PACKAGE / "data" / "default.safetensors"
DEFAULT_WEIGHTS = _IN_WHEEL if _IN_WHEEL.exists() else _PACKAGE.parent / "models" / _IN_WHEEL.name
