"""Load a model into the back end that suits the device: ONNX Runtime on a CPU, else torch."""

import logging
from functools import lru_cache

from hipposeg.models.catalogue import ModelChoice
from hipposeg.models.devices import choose_device
from hipposeg.models.model import Model
from hipposeg.models.weights import Weights, open_weights

_log = logging.getLogger(__name__)


def shared_model(model: ModelChoice = None, device: str = "cpu") -> Model:
    """A model ready to predict. It is loaded once for as long as its file stays the same."""
    return _load(open_weights(model), choose_device(device))


@lru_cache(maxsize=2)
def _load(weights: Weights, device: str) -> Model:
    _log.info("loading model %s (%s) on %s", weights.name, weights.digest, device)
    if device == "cpu":
        from hipposeg.models.onnx_backend import OnnxModel

        return OnnxModel(weights)
    from hipposeg.models.torch_backend import TorchModel

    return TorchModel.load(weights, device)
