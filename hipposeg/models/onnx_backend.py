"""Run a network on the CPU through ONNX Runtime, which starts far faster than torch.

`graphs/` holds each architecture's graph without weights (see `tools/export_graphs.py`), and the
tensors of a weights file are fed in. So a user's own model needs no export.
"""

import os
from pathlib import Path

from hipposeg.core import threads
from hipposeg.core.errors import HipposegError
from hipposeg.core.geometry import Array
from hipposeg.models.model import CropOutput
from hipposeg.models.weights import DAMAGED, Weights

# ONNX Runtime's own builds report to their maker from the moment that they load, unless told.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

onnxruntime.disable_telemetry_events()  # Windows has a channel that the variable does not close

GRAPHS = Path(__file__).parent / "graphs"
INPUT = "crop"  # (1, X, Y, Z); the outputs are those of `Network.predict`
WEIGHT_PREFIX = "network."
FATAL_ONLY = 4
MAX_THREADS = 8  # a crop is too small to share out further


class OnnxModel:
    """A `Model` that runs one crop at a time, which keeps its memory to about 40 MB."""

    def __init__(self, weights: Weights) -> None:
        self.description = weights.description
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = min(threads.available(), MAX_THREADS)
        options.add_session_config_entry("session.force_spinning_stop", "1")  # idle between runs
        # Each of these holds on to more memory than a run needs.
        options.enable_mem_pattern = options.enable_cpu_mem_arena = False
        options.log_severity_level = FATAL_ONLY
        # The session reads these in place, so they must live as long as it does.
        self._tensors = {
            WEIGHT_PREFIX + name: onnxruntime.OrtValue.ortvalue_from_numpy(tensor)
            for name, tensor in weights.tensors.items()
            if not name.endswith("num_batches_tracked")  # only training counts batches
        }
        options.add_external_initializers(list(self._tensors), list(self._tensors.values()))
        try:
            graph = (GRAPHS / f"{self.description.layers}.onnx").read_bytes()
            self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        except Exception as error:  # a missing, extra or misshapen tensor; it has no common type
            raise HipposegError(DAMAGED, weights.path) from error

    def run(self, crops: list[Array]) -> list[CropOutput]:
        """See `Model.run`."""
        batches = (self._session.run(None, {INPUT: crop[None]}) for crop in crops)
        return [CropOutput(*(output[0] for output in batch)) for batch in batches]
