"""Record a training step as a CUDA graph, and replay it.

A step is some two thousand small kernels. Python launches them more slowly than a GPU runs them,
whereas a graph launches them all at once.
"""

import warnings
from collections.abc import Callable, Hashable

import torch
from torch import Tensor


class Replayer:
    """Runs work on `device`. Anywhere but on CUDA, it only calls it."""

    def __init__(self, device: torch.device) -> None:
        self._stream = torch.cuda.Stream(device) if device.type == "cuda" else None
        if self._stream:
            torch.cuda.empty_cache()  # what earlier graphs held cannot be freed while recording
        self._graph: torch.cuda.CUDAGraph | None = None
        self._first_graph: torch.cuda.CUDAGraph | None = None  # all share its memory
        self._key: Hashable = None
        self._result = torch.empty(0)

    def run(self, work: Callable[[], Tensor], key: Hashable) -> Tensor:
        """`work()`, which must not wait for the device. Calls with equal keys do the same work.

        A replay reads the same tensors as they then are, and draws fresh random numbers from torch.
        """
        if not self._stream:
            return work()
        with torch.cuda.device(self._stream.device):
            if self._graph and key == self._key:
                self._graph.replay()
                return self._result.clone()
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                result = self._run_and_record(work)
            torch.cuda.current_stream().wait_stream(self._stream)
        self._key = key
        return result

    def _run_and_record(self, work: Callable[[], Tensor]) -> Tensor:
        """The plain run comes first, since libraries cannot set up their plans while recording."""
        self._graph = None  # before the plain run, since a graph takes cuBLAS's workspace with it
        was_tuning, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, True
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "This instance was constructed with capturable")
                result = work()
            # `torch.cuda.graph` would wait for the last graph's replays. This records meanwhile.
            graph = torch.cuda.CUDAGraph()
            graph.capture_begin(pool=self._first_graph.pool() if self._first_graph else None)
            try:
                self._result = work()
            finally:
                graph.capture_end()
        finally:
            torch.backends.cudnn.benchmark = was_tuning
        self._graph, self._first_graph = graph, self._first_graph or graph
        return result
