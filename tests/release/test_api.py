"""Python programs written against the release keep working."""

import inspect
import pickle
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

import hipposeg
from helpers import save
from release.support import SCAN, STORED, WEIGHTS, agreement, noisy, voxels

KEYWORDS = {
    "model": None,
    "device": "auto",
    "tta": False,
    "force": False,
    "xform": None,
    "series": None,
}


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    """A prediction for a copy of `SCAN`, and that copy's path."""
    scan = str(shutil.copy(SCAN, tmp_path_factory.mktemp("api")))
    given = {"model": str(WEIGHTS), "device": "cpu", "tta": True, "xform": "sform"}
    return hipposeg.predict(scan=scan, **KEYWORDS | given), scan


def test_the_names_and_signatures():
    assert {"HipposegError", "Prediction", "__version__", "predict"} <= set(hipposeg.__all__)
    assert isinstance(hipposeg.__version__, str)
    signature = inspect.signature(hipposeg.predict)
    call = signature.bind("scan.nii")
    call.apply_defaults()
    assert ({"scan": "scan.nii"} | KEYWORDS).items() <= call.arguments.items()
    inspect.signature(hipposeg.Prediction.save).bind("self", path="mask.nii")


def test_a_predictions_values(found):
    prediction, _ = found
    assert isinstance(prediction, hipposeg.Prediction)
    assert isinstance(prediction.reasons, list)
    assert prediction.status == ("warn" if prediction.reasons else "ok")
    released = voxels(STORED / "masks" / "tta.nii.gz")
    for name, value in {
        "left_mm3": 8 * (released == 17).sum(),
        "right_mm3": 8 * (released == 53).sum(),
        "head_size_mm3": 1_799_266,
    }.items():
        assert isinstance(getattr(prediction, name), float)
        assert getattr(prediction, name) == pytest.approx(value, rel=0.005)
    assert isinstance(prediction.quality, float)
    assert 0.5 < prediction.quality <= 1
    assert f"left {prediction.left_mm3:.0f}" in repr(prediction)


def test_a_predictions_images(found):
    prediction, _ = found
    for name, dtype in {"mask": np.uint8, "parts": np.uint8, "probabilities": np.float32}.items():
        image = getattr(prediction, name)
        assert isinstance(image, nib.Nifti1Image)
        assert (image.get_data_dtype(), voxels(image).dtype) == (dtype, dtype)
        np.testing.assert_array_equal(image.affine, nib.load(SCAN).affine)
    masks = STORED / "masks"
    assert agreement(prediction.mask, masks / "tta.nii.gz") >= 0.997
    assert agreement(prediction.parts, masks / "tta-parts.nii.gz", (1, 2, 3, 4)) >= 0.99
    soft = voxels(masks / "tta-soft.nii.gz")
    np.testing.assert_allclose(voxels(prediction.probabilities), soft, atol=0.05)


def test_saving_takes_text_or_a_path_and_spares_the_scan(found, tmp_path):
    prediction, scan = found
    for path in (tmp_path / "new" / "m.nii.gz", str(tmp_path / "m.nii"), tmp_path / "m.nii"):
        assert prediction.save(path) is None
        assert agreement(path, prediction.mask) == 1
    with pytest.raises(hipposeg.HipposegError):
        prediction.save(scan)
    assert Path(scan).read_bytes() == SCAN.read_bytes()


@pytest.mark.parametrize("name", ["absent.nii", "broken.nii", "piece.nii.gz"])
def test_a_bad_scan_raises_one_line_that_names_it(name):
    with pytest.raises(hipposeg.HipposegError) as raised:
        hipposeg.predict(STORED / "scans" / name)
    error = raised.value
    assert Path(error.path).name == name
    assert str(error).splitlines() == [f"{error.path}: {error.cause}"]
    assert str(pickle.loads(pickle.dumps(error))) == str(error)


@pytest.mark.parametrize("keyword", [{"device": "abacus"}, {"model": "absent.safetensors"}])
def test_a_bad_option_raises(keyword):
    with pytest.raises(hipposeg.HipposegError, match=next(iter(keyword.values()))):
        hipposeg.predict(SCAN, **keyword)


def test_force_returns_a_failed_prediction(head, tmp_path):
    prediction = hipposeg.predict(save(tmp_path / "s.nii", noisy(head), head.grid), force=True)
    assert (prediction.status, prediction.mask.shape) == ("failed", head.data.shape)
    assert {type(reason) for reason in prediction.reasons} == {str}
