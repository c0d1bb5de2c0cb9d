"""Every way of running a model gives the same output, and a device's faults get one line."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from hipposeg import HipposegError
from hipposeg.core.crop_grid import SHAPE
from hipposeg.core.errors import DeviceError
from hipposeg.models import devices
from hipposeg.models.architectures import RECIPES
from hipposeg.models.backends import shared_model
from hipposeg.models.model import CropOutput
from hipposeg.models.server import serve
from hipposeg.models.torch_backend import TorchModel
from hipposeg.models.weights import Description, open_weights

CROP = np.random.default_rng(0).random(SHAPE, np.float32)
CROP[:3] = np.nan


@pytest.mark.parametrize(
    ("arch", "neighbours"), [*((arch, ()) for arch in RECIPES), ("compact", ("amygdala", "horn"))]
)
def test_onnx_runtime_agrees_with_torch_on_any_weights(arch, neighbours, tmp_path):
    torch.manual_seed(0)
    model = TorchModel.untrained(arch)
    model.draw_only(("hippocampus", *neighbours))
    for name, tensor in model.network.state_dict().items():
        if tensor.ndim == 1:  # batch norm starts as the identity, which would hide its faults
            tensor += 0.2 * torch.rand_like(tensor) - 0.1 * ("var" not in name)
    model.save(tmp_path / "m.safetensors")
    (expected,), (found,) = model.run([CROP]), shared_model(tmp_path / "m.safetensors").run([CROP])
    assert np.ptp(expected.probabilities[0]) > 0.005
    assert (found.neighbours is not None) == bool(neighbours)
    for one, other in zip(expected, found, strict=True):
        assert (one is None) == (other is None)
        if one is not None:
            np.testing.assert_allclose(other, one, atol=1e-4, rtol=1e-4)


def test_weights_are_opened_again_only_when_the_file_changes(tmp_path):
    path = tmp_path / "study" / "model.safetensors"
    TorchModel.untrained("compact").save(path)
    first = open_weights(path)
    assert (open_weights(path) is first, first.name) == (True, "study")
    TorchModel.untrained("compact").save(path)
    assert open_weights(path).digest != first.digest


def test_prediction_turns_tf32_off_and_puts_it_back(monkeypatch):
    model, seen = TorchModel.untrained("compact"), []

    def predict(batch):
        seen.append(torch.backends.cudnn.conv.fp32_precision)
        return [batch]

    monkeypatch.setattr(model.network, "predict", predict)
    model.run([CROP])
    assert (seen, torch.backends.cudnn.conv.fp32_precision) == (["ieee"], "tf32")


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError("CUDA"), RuntimeError("MPS backend out of memory")]
)
def test_a_full_gpu_gets_one_line_with_the_fix(monkeypatch, error):
    def predict(_):
        raise error

    model = TorchModel.untrained("compact")
    monkeypatch.setattr(model.network, "predict", predict)
    with pytest.raises(DeviceError, match=r"out of memory.*--device cpu"):
        model.run([CROP])
    with serve(model) as remote, pytest.raises(DeviceError, match=r"out of memory.*--device cpu"):
        remote.run([CROP])


def test_each_worker_gets_the_outputs_for_its_own_crops():
    class Doubling:
        description = Description("compact")

        def run(self, crops):
            return [CropOutput(2 * crop) for crop in crops]

    with serve(Doubling()) as remote, ThreadPoolExecutor(8) as pool:
        worker = pickle.loads(pickle.dumps(remote))
        replies = list(pool.map(lambda n: worker.run([np.array(n), np.array(-n)]), range(40)))
    assert [[int(o.probabilities) for o in r] for r in replies] == [
        [2 * n, -2 * n] for n in range(40)
    ]


def test_devices_are_chosen_by_name_and_number(monkeypatch):
    monkeypatch.setattr(devices, "_has_gpu_driver", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    choose = devices.choose_device.__wrapped__
    names = ["cpu", "cuda", "cuda:1", "mps"]
    assert [choose(name) for name in ["auto", *names]] == ["cuda", *names]
    for name, fix in (("cuda:2", "cuda:0 to cuda:1"), ("gpu", "Choose auto")):
        with pytest.raises(HipposegError, match=fix):
            choose(name)


def test_auto_takes_a_gpu_only_where_the_job_pays_for_starting_it(monkeypatch):
    monkeypatch.setattr(devices, "choose_device", lambda name: "cuda")
    enough = devices.GPU_PAYS_FROM_SCANS_A_WORKER
    chosen = [devices.prediction_device("auto", scans) for scans in (1, enough - 1, enough)]
    assert (chosen, devices.prediction_device("cuda")) == (["cpu", "cpu", "cuda"], "cuda")
    monkeypatch.setitem(sys.modules, "torch", None)
    assert devices.prediction_device("auto", enough) == "cpu"
