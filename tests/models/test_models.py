import json

import numpy as np
import pytest
import safetensors
import safetensors.torch
import torch

import hipposeg
from helpers import EXAMPLE, ROOT
from hipposeg.core import crop_grid
from hipposeg.core.geometry import dice
from hipposeg.models.architectures import RECIPES
from hipposeg.models.backends import shared_model
from hipposeg.models.torch_backend import BUILDERS, TorchModel
from hipposeg.models.weights import Description, open_weights
from hipposeg.training.augment.draw import Batch
from hipposeg.training.loss import segmentation_loss
from hipposeg.training.optimise import orthogonalise

# Stored weights name only their architecture, so these counts must never change.
PARAMETERS = {
    "compact": 446_419,
    "compact-1round": 446_419,
    "unet-3d": 456_355,
    "trcaps-2x6": 1_555_074,
    "trcaps-4x12": 1_595_650,
    "trcaps-4x12-d2": 1_810_626,
    "trcaps-4x20": 3_021_058,
    "unet-3x7": 1_140_482,
    "unet-4x12": 976_258,
    "unet-4x20": 2_207_202,
}


@pytest.mark.parametrize("arch", RECIPES)
def test_size_shape_and_gradients(arch):
    network = BUILDERS[arch]()
    assert sum(p.numel() for p in network.parameters()) == PARAMETERS[arch]
    depth = 2 if network.planar else 48
    output = network.on_crops(torch.randn(1, 1, 24, 56, depth))
    assert output.logits.shape == (1, 2 if network.planar else 3, 24, 56, depth)
    if arch.startswith("trcaps"):
        assert "x".join(map(str, output.traceback.shape[2:4])) == arch.split("-")[1]
    labels = torch.zeros(1, 5, 24, 56, depth)
    labels[:, :2] = torch.rand(1, 2, 24, 56, depth) / 2
    segmentation_loss(output, Batch(None, labels, torch.tensor([True]), None), 1).backward()
    assert all(p.grad.abs().sum() > 0 for p in network.parameters())


def test_a_planar_network_keeps_slices_apart_and_in_order():
    network, crops = BUILDERS["trcaps-2x6"]().eval(), torch.randn(2, 1, 24, 56, 3)
    alone = network(crops[1:, ..., 2]).logits[0]
    torch.testing.assert_close(network.on_crops(crops).logits[1, ..., 2], alone, atol=1e-4, rtol=0)


def test_a_frozen_norm_gives_the_same_output_when_it_is_folded_into_its_kernel():
    network = TorchModel.load(open_weights("decathlon")).network
    crops = torch.randn(1, 1, 24, 56, 8, generator=torch.Generator().manual_seed(0))
    expected = network(crops).logits
    for layer in network.train().modules():
        if isinstance(layer, torch.nn.BatchNorm3d):
            layer.eval()
    torch.testing.assert_close(network(crops).logits, expected, atol=1e-3, rtol=0)


def test_muon_evens_out_singular_values():
    torch.manual_seed(0)
    values = torch.linalg.svdvals(orthogonalise(torch.randn(40, 8) * torch.logspace(-1, 0, 8)))
    assert 0.6 < values.min() <= values.max() < 1.25


def test_weights_round_trip_to_the_same_bytes(tmp_path):
    model = TorchModel(
        BUILDERS["compact"](), Description("compact", True, ("t1",), "CC0 é", [{"scans": []}], 0.6)
    )
    model.save(tmp_path / "a")
    TorchModel.load(open_weights(tmp_path / "a")).save(tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert open_weights(tmp_path / "b").description == model.description
    crops = [np.random.default_rng(0).random(crop_grid.SHAPE, np.float32)]
    np.testing.assert_array_equal(
        TorchModel.load(open_weights(tmp_path / "b")).run(crops)[0][0], model.run(crops)[0][0]
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": "3"}, "newer hipposeg"),
        ({"structures": '["intracranial"]'}, "draws no hippocampus"),
        ({"crop": json.dumps({"shape": crop_grid.SHAPE, "spacing_mm": [4] * 3})}, "another crop"),
        ({"crop": json.dumps({"shape": [8, 8, 8]})}, "another crop size"),
        ({"architecture": "unet-3d"}, "damaged"),
        (None, "no hipposeg weights"),
    ],
)
def test_unusable_weights_are_named(tmp_path, change, message):
    with safetensors.safe_open(open_weights().path, "pt") as file:
        metadata = file.metadata() | change if change else None
        safetensors.torch.save_file(file.get_tensors(), tmp_path / "m", metadata)
    with pytest.raises(hipposeg.HipposegError, match=message):
        shared_model(tmp_path / "m")


def test_weights_say_what_they_draw_and_on_what_grid(tmp_path):
    description = Description("compact", structures=("intracranial",), spacing_mm=(4, 4, 4))
    TorchModel(BUILDERS["compact"](), description).save(tmp_path / "m")
    assert open_weights(tmp_path / "m", "intracranial").description == description
    assert open_weights("decathlon").description.structures == ("hippocampus",)


def test_the_released_weights_know_only_the_decathlon():
    model = open_weights("decathlon").description
    assert [data["name"] for run in model.training for data in run["data"]] == ["decathlon"]
    assert (
        "non-commercial" in open_weights(ROOT / "models/miccai2012.safetensors").description.licence
    )


@pytest.mark.parametrize("name", ["miccai2012", "trcaps-4x20"])
def test_the_other_shipped_models_agree_with_the_default(head, name):
    found = hipposeg.predict(EXAMPLE, model=ROOT / "models" / f"{name}.safetensors")
    assert all("native" in reason for reason in found.reasons)
    assert head.agreement(found.mask) > 0.75


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_a_gpu_gives_the_cpus_mask():
    cpu, gpu = (
        np.asarray(hipposeg.predict(EXAMPLE, device=d).mask.dataobj) for d in ("cpu", "cuda")
    )
    assert dice(cpu > 0, gpu > 0) >= 0.995
