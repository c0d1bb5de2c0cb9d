"""Run a network on the CPU through ONNX Runtime, which starts far faster than torch.

`graphs/` holds each architecture's graph without weights (see `tools/export_graphs.py`), and the
tensors of a weights file are fed in. So a user's own model needs no export.
"""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnxruntime

from hipposeg.core import threads
from hipposeg.core.errors import HipposegError
from hipposeg.core.geometry import Array
from hipposeg.models.model import CropOutput
from hipposeg.models.weights import DAMAGED, Weights

GRAPHS = Path(__file__).parent / "graphs"
INPUT = "crop"  # (1, X, Y, Z); the outputs are those of `Network.predict`
WEIGHT_PREFIX = "network."
FATAL_ONLY = 4


class OnnxModel:
    """A `Model` whose crops run side by side, one on each thread."""

    def __init__(self, weights: Weights) -> None:
        self.description = weights.description
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False  # it would set memory aside twice over
        options.log_severity_level = FATAL_ONLY
        # The session reads these in place, so they must live as long as it does.
        self._tensors = {
            WEIGHT_PREFIX + name: onnxruntime.OrtValue.ortvalue_from_numpy(tensor)
            for name, tensor in weights.tensors.items()
            if not name.endswith("num_batches_tracked")  # only training counts batches
        }
        options.add_external_initializers(list(self._tensors), list(self._tensors.values()))
        graph = (GRAPHS / f"{self.description.arch}.onnx").read_bytes()
        try:
            self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        except Exception as error:  # a missing, extra or misshapen tensor; it has no common type
            raise HipposegError(DAMAGED, weights.path) from error

    def run(self, crops: list[Array]) -> list[CropOutput]:
        """See `Model.run`."""
        with ThreadPoolExecutor(threads.available()) as pool:
            return list(pool.map(self._run_one, crops))

    def _run_one(self, crop: Array) -> CropOutput:
        return CropOutput(*(batch[0] for batch in self._session.run(None, {INPUT: crop[None]})))
