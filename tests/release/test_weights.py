"""Weights that the release shipped or trained still load, and still draw the same masks."""

import hashlib
import json

import numpy as np
import pytest

import hipposeg
from helpers import EXAMPLE, ROOT
from hipposeg.models.backends import shared_model
from hipposeg.models.torch_backend import TorchModel
from hipposeg.models.weights import open_weights
from release.patterned_weights import LAYERS, output_sums, patterned_tensors, save_weights
from release.support import SCAN, SHA256_0_2, STORED, STORED_0_2, WEIGHTS, agreement, weights_0_2

TRAINED = STORED / "run" / "fold-0" / "model.safetensors"
SHIPPED = {
    "decathlon": "ab84b76a362dba41aab75c44022ac95839764a1a9d8803498f99290dca3dfb76",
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


@pytest.mark.parametrize("digest", SHA256_0_2)
def test_the_named_weights_of_0_2_still_ship(digest):
    assert weights_0_2(digest).is_file()


def assert_gives_the_released_output(tensors, arch, folder):
    """It runs one crop, below the public API: a whole scan would cost four crops and a fit."""
    weights = save_weights(tensors, arch, folder / "w.safetensors")
    released = json.loads((STORED_0_2 / "architectures.json").read_text())[arch]
    assert output_sums(shared_model(weights)) == pytest.approx(released, rel=1e-4)
    TorchModel.load(open_weights(weights))  # as `train --init` and a GPU load it


@pytest.mark.parametrize("arch", LAYERS)
def test_weights_of_every_architecture_give_the_released_output(arch, tmp_path):
    assert_gives_the_released_output(patterned_tensors(arch), arch, tmp_path)


def test_weights_with_one_nonsense_tensor_do_not_pass(tmp_path):
    with pytest.raises(hipposeg.HipposegError, match=r"w\.safetensors"):
        assert_gives_the_released_output({"nonsense": np.ones(3, np.float32)}, "compact", tmp_path)


def test_weights_with_one_wrong_layer_do_not_pass(tmp_path):
    tensors = patterned_tensors("compact")
    tensors["features.fine.0.weight"] *= -1
    with pytest.raises(AssertionError):
        assert_gives_the_released_output(tensors, "compact", tmp_path)
