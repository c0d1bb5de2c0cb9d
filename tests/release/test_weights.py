"""Weights that the release shipped or trained still load, and still draw the same masks."""

import hashlib
import json

import numpy as np
import pytest
import safetensors
import safetensors.numpy

from helpers import EXAMPLE, ROOT
from release.support import SCAN, STORED, WEIGHTS, agreement

TRAINED = STORED / "run" / "fold-0" / "model.safetensors"
LAYERS = json.loads((STORED / "layers.json").read_text())
SHIPPED = {
    "default": "ab84b76a362dba41aab75c44022ac95839764a1a9d8803498f99290dca3dfb76",
    "miccai2012": "1546a91ee39ebf05f2f65de3ea1fb0f9bc6f918de665e2d593295725d7c106e8",
    "trcaps-4x20": "323aa7368e4bef95b8fbec374c3cdcca0c8eeaa43cd964cf5b86f6c9bf392e87",
}


@pytest.mark.parametrize("name", SHIPPED)
def test_each_path_under_models_keeps_its_weights(name):
    content = (ROOT / "models" / f"{name}.safetensors").read_bytes()
    assert hashlib.sha256(content).hexdigest() == SHIPPED[name]


def test_the_example_scan_gets_the_released_mask(cli):
    assert cli("predict", EXAMPLE, "-o", "m.nii.gz", "--model", WEIGHTS).code == 0
    assert agreement("m.nii.gz", STORED / "masks" / "example.nii.gz") >= 0.999


@pytest.mark.parametrize(
    ("weights", "mask"),
    [
        (TRAINED, "fine-tuned.nii.gz"),
        (ROOT / "models" / "miccai2012.safetensors", "miccai2012.nii.gz"),
        (ROOT / "models" / "trcaps-4x20.safetensors", "trcaps-4x20.nii.gz"),
    ],
)
def test_other_weights_draw_what_they_drew(cli, weights, mask):
    assert cli("predict", SCAN, "-o", "m.nii.gz", "--model", weights).code == 0
    assert agreement("m.nii.gz", STORED / "masks" / mask) >= 0.997  # three voxels at 2 mm


@pytest.mark.parametrize("arch", LAYERS)
def test_weights_of_every_architecture_load(cli, arch):
    with safetensors.safe_open(TRAINED, "np") as file:
        metadata = file.metadata() | {"architecture": arch}
    tensors = {name: np.ones(shape, np.float32) for name, shape in LAYERS[arch].items()}
    safetensors.numpy.save_file(tensors, "w.safetensors", metadata)
    ran = cli(
        "train", "--data", STORED / "crops", "--init", "w.safetensors", "--arch", arch, "--dry-run"
    )
    assert ran.code == 0, ran.err
