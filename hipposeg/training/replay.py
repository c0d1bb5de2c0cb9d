"""Record a training step as a CUDA graph, and replay it.

A step is some two thousand small kernels. Python launches them more slowly than a GPU runs them,
whereas a graph launches them all at once.
"""

from collections.abc import Callable, Hashable

import torch
from torch import Tensor


class Replayer:
    """Runs work on `device`. Anywhere but on CUDA, it only calls it."""

    def __init__(self, device: torch.device) -> None:
        self._stream = torch.cuda.Stream(device) if device.type == "cuda" else None
        self._graph: torch.cuda.CUDAGraph | None = None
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
        was_tuning, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, True
        try:
            result = work()
            # `torch.cuda.graph` would wait for the last graph's replays. This records meanwhile.
            graph = torch.cuda.CUDAGraph()
            graph.capture_begin(pool=self._graph.pool() if self._graph else None)
            try:
                self._result = work()
            finally:
                graph.capture_end()
        finally:
            torch.backends.cudnn.benchmark = was_tuning
        self._graph = graph
        return result
