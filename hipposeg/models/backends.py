"""Load a model into the back end that suits the device: ONNX Runtime on a CPU, else torch."""

import logging
from functools import lru_cache

from hipposeg.models.catalogue import ModelChoice
from hipposeg.models.devices import prediction_device
from hipposeg.models.model import Model
from hipposeg.models.weights import Weights, open_weights

_log = logging.getLogger(__name__)


def shared_model(model: ModelChoice = None, device: str = "cpu", scans: float = 1) -> Model:
    """A model ready for this many scans. It is loaded once while its file stays the same."""
    return _load(open_weights(model), prediction_device(device, scans))


@lru_cache(maxsize=2)
def _load(weights: Weights, device: str) -> Model:
    _log.info("loading model %s (%s) on %s", weights.name, weights.digest, device)
    if device == "cpu":
        from hipposeg.models.onnx_backend import OnnxModel

        return OnnxModel(weights)
    from hipposeg.models.torch_backend import TorchModel

    return TorchModel.load(weights, device)
