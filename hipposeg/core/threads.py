"""How many threads the numerical libraries may use. This must be settled before they load."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager


def available() -> int:
    """The cores that this process may use, or fewer if OMP_NUM_THREADS asks for that."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, int(asked)) if asked.isdecimal() and int(asked) else cores


def limit(threads: int | None) -> int:
    """Bind torch, ITK and BLAS, here and in child processes."""
    threads = threads or available()
    for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"):
        os.environ[name] = str(threads)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy's products are too small to share out
    return threads


@contextmanager
def limited(threads: int) -> Iterator[None]:
    """Bind only the child processes that start within this block."""
    before = dict(os.environ)
    limit(threads)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


def reuse_freed_memory() -> None:
    """Have glibc keep freed blocks. Mapping them afresh slows training and cohorts by a quarter."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        for option, value in ((trim_threshold, 1 << 30), (mmap_max, 0)):
            ctypes.CDLL(None).mallopt(option, value)
