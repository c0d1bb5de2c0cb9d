"""Decide where a network runs. Where there can be no GPU, this does not import torch."""

import ctypes
import re
import sys
from functools import cache
from pathlib import Path

from hipposeg.core.errors import HipposegError

DEVICE_NAME = re.compile(r"auto|cpu|mps|cuda(:[0-9]{1,3})?")
DEVICE_CHOICES = "auto, cpu, cuda, cuda:N or mps"


@cache
def choose_device(name: str) -> str:
    """The torch name of the device asked for. `auto` is a CUDA GPU if there is one, else `cpu`."""
    if not DEVICE_NAME.fullmatch(name):
        raise HipposegError(f"There is no device '{name}'. Choose {DEVICE_CHOICES}.")
    if name == "cpu" or (name == "auto" and not _has_gpu_driver()):
        return "cpu"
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


def _has_gpu_driver() -> bool:
    """Whether NVIDIA's driver is installed, or AMD's, whose GPUs torch also calls `cuda`."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return Path("/dev/kfd").exists()
    return True
