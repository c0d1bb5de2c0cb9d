"""The network that draws the cranial cavity. Every hippocampus model is used with this one."""

from functools import cache

from hipposeg.core.structures import INTRACRANIAL
from hipposeg.models.catalogue import shipped_path
from hipposeg.models.model import Model
from hipposeg.models.weights import open_weights

FILE_NAME = "intracranial.safetensors"


@cache
def intracranial_model() -> Model:
    """It always runs on this process's CPU: two crops a scan are not worth sending to a GPU."""
    from hipposeg.models.onnx_backend import OnnxModel

    return OnnxModel(open_weights(shipped_path(FILE_NAME), INTRACRANIAL))
