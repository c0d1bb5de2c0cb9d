"""Decide where a network runs. This imports torch only where a GPU may be used."""

import ctypes
import platform
import re
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from hipposeg.core.errors import HipposegError

DEVICE_NAME = re.compile(r"auto|cpu|mps|cuda(:[0-9]{1,3})?")
DEVICE_CHOICES = "auto, cpu, cuda, cuda:N or mps"
# Importing torch and starting CUDA take seconds, and a GPU wins back only a part of each scan.
GPU_PAYS_FROM_SCANS_A_WORKER = 100


def prediction_device(name: str, scans_a_worker: float = 1) -> str:
    """Like `choose_device`, but `auto` is the CPU unless a GPU would finish the job sooner."""
    if name == "auto" and (scans_a_worker < GPU_PAYS_FROM_SCANS_A_WORKER or not find_spec("torch")):
        return "cpu"
    return choose_device(name)


@cache
def choose_device(name: str) -> str:
    """The torch name of the device asked for. `auto` is a CUDA GPU if there is one, else `cpu`."""
    if not DEVICE_NAME.fullmatch(name):
        raise HipposegError(f"There is no device '{name}'. Choose {DEVICE_CHOICES}.")
    if name == "cpu" or (name == "auto" and not _has_gpu_driver()):
        return "cpu"
    require_torch(f"--device {name}", "Use --device cpu.")
    import torch

    if name == "mps":
        if not torch.backends.mps.is_available():
            raise HipposegError("torch finds no Apple GPU (mps). Use --device cpu.")
        return name
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if name == "auto":
        return "cuda" if count else "cpu"
    if not count:
        raise HipposegError("torch finds no CUDA GPU. Use --device cpu, or install a CUDA build.")
    number = int(name.partition(":")[2] or 0)
    if number >= count:
        raise HipposegError(f"There is no GPU {name}. Choose from cuda:0 to cuda:{count - 1}.")
    return name if name == "cuda" else f"cuda:{number}"


def require_torch(purpose: str, instead: str) -> None:
    """Refuse `purpose` where torch is missing. `instead` says what can be done without it."""
    if find_spec("torch"):
        return
    if (sys.platform, platform.machine()) == ("darwin", "x86_64"):
        raise HipposegError(
            f"{purpose} needs torch, which has no build for Intel Macs, or for an Intel Python on "
            f"Apple silicon. {instead}"
        )
    raise HipposegError(f"{purpose} needs torch, which `pip install torch` installs. {instead}")


def _has_gpu_driver() -> bool:
    """Whether NVIDIA's driver is installed, or AMD's, whose GPUs torch also calls `cuda`."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return Path("/dev/kfd").exists()
    return True
