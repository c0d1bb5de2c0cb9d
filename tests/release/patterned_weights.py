"""Weights of any architecture that need no training, and are the same on every machine."""

import json
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

STORED = Path(__file__).parent / "stored"
LAYERS = json.loads((STORED / "layers.json").read_text())
CROP_SHAPE = (24, 56, 48)


def patterned_tensors(arch):
    """Each layer keeps the scale of its input, so that every one bears on the output."""
    tensors = {}
    for number, (name, shape) in enumerate(sorted(LAYERS[arch].items())):
        waves = np.sin(number + np.arange(np.prod(shape)) ** 1.5).reshape(shape)
        if len(shape) > 1:
            tensors[name] = 2 * waves / np.sqrt(np.prod(shape[1:]))
        else:
            tensors[name] = 0.1 * waves + name.endswith(("weight", "running_var"))
    return {name: np.asarray(tensor, np.float32) for name, tensor in tensors.items()}


def save_weights(tensors, arch, path):
    """Write them with the metadata that the first release gave its weights."""
    with safetensors.safe_open(STORED / "run" / "fold-0" / "model.safetensors", "np") as file:
        safetensors.numpy.save_file(tensors, path, file.metadata() | {"architecture": arch})
    return path


def output_sums(model):
    """For a crop of waves, the sum of each class's squared probabilities."""
    crop = 2 + np.sin(np.arange(np.prod(CROP_SHAPE)) ** 1.1).reshape(CROP_SHAPE)
    (output,) = model.run([crop.astype(np.float32)])
    return np.square(output.probabilities, dtype=np.float64).sum(axis=(1, 2, 3)).tolist()
