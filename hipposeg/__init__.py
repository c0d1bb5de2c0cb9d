"""Find both hippocampi in a head MRI. The names in `__all__` are the whole public API."""

from typing import TYPE_CHECKING

from hipposeg.core.errors import HipposegError

if TYPE_CHECKING:
    from hipposeg.api import Change, Cohort, Prediction, SideChange, change, predict

__all__ = [
    "Change",
    "Cohort",
    "HipposegError",
    "Prediction",
    "SideChange",
    "__version__",
    "change",
    "predict",
]
__version__ = "0.3.0"


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def __getattr__(name: str) -> object:
    """Import NumPy only on first use, so that `--help` is quick and `--threads` can bind it."""
    if name in __all__:
        from hipposeg import api

        return getattr(api, name)
    raise AttributeError(f"module 'hipposeg' has no attribute '{name}'")
