"""What the values and the image show of a scan's history."""

from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage
from scipy.io import netcdf_file

from helpers import EXAMPLE, save_minc
from hipposeg import HipposegError
from hipposeg.core.geometry import Volume, affine
from hipposeg.io.read import read_image
from hipposeg.pipeline.checks import scan as checks
from hipposeg.pipeline.intensity import prepare


@pytest.fixture(scope="module")
def middle():
    """The middle of the example scan, at its own 1 mm."""
    scan = read_image(EXAMPLE).upright().part(np.s_[60:120, 75:135, 45:105])
    return replace(scan, data=scan.data.astype(np.float32))


def resampled(scan, axis, mm, order):
    data = np.moveaxis(scan.data, axis, 0).reshape(-1, mm, 60, 60).mean(axis=1)
    data = ndimage.zoom(data, (mm, 1, 1), order=order, grid_mode=True, mode="nearest")
    return replace(scan, data=np.moveaxis(data, 0, axis))


@pytest.mark.parametrize("order", [0, 1, 3])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_resampled_thick_slices_warn(middle, intact, axis, order):
    for mm, statuses in ((1, []), (2, []), (4, ["warn"]), (5, ["warn"])):
        found = checks.of_resolution(resampled(middle, axis, mm, order), intact.registration)
        assert [finding.status for finding in found] == statuses, mm


def test_oblique_thick_slices_warn(middle, intact):
    data = ndimage.rotate(
        resampled(middle, 2, 5, 1).data, 25, (1, 2), False, order=1, mode="mirror"
    )
    (finding,) = checks.of_resolution(replace(middle, data=data), intact.registration)
    assert "too thick" in finding.reason


def test_repeated_slices_are_no_label_map(head):
    assert prepare(Volume(head.data[::5].repeat(5, axis=0), head.grid), None).high > 100


@pytest.mark.parametrize(
    ("code", "size", "warns"), [(4, 1.0, True), (4, 0.9, False), (3, 0.92, True), (1, 1.0, False)]
)
def test_template_space_warns_unless_the_head_is_unscaled(intact, code, size, warns):
    header = nib.Nifti1Header()
    header["sform_code"] = code
    scan = replace(intact.scan, header=header, in_template_space=code > 2)
    whole = replace(intact.registration.whole, template_to_world=affine(size * np.eye(3)))
    found = checks.of_space(scan, replace(intact.registration, whole=whole))
    assert ["not native" in finding.reason for finding in found] == [True] * warns


@pytest.mark.parametrize(("space", "is_template"), [("talairach_", True), ("native____", False)])
def test_a_minc_file_names_its_space(tmp_path, space, is_template):
    path = save_minc(tmp_path / "s.mnc", np.ones((4, 5, 6), np.float32), np.eye(4))
    with netcdf_file(path, "a") as file:
        for name in ("xspace", "yspace", "zspace"):
            file.variables[name].spacetype = space
    assert read_image(path).in_template_space == is_template


@pytest.mark.parametrize("padding", [-32768, -1000, 32767])
def test_padding_leaves_the_window_alone(head, padding):
    data = head.data.round().astype(np.int16)
    plain = prepare(Volume(data.copy(), head.grid), None)
    data[:, -12:, :30] = padding
    padded = prepare(Volume(data, head.grid), None)
    assert (padded.low, padded.high) == pytest.approx((plain.low, plain.high), rel=0.03)
    assert list(checks.of_values(padded)) == []


@pytest.mark.parametrize("bits", [8, 16])
def test_wrapped_values_are_refused_and_a_full_signed_range_is_not(head, bits):
    values = (head.data / head.data.max() * (2**bits - 1)).round()
    wrapped = values.astype(f"uint{bits}").view(f"int{bits}")
    with pytest.raises(HipposegError, match="wrap round"):
        prepare(Volume(wrapped, head.grid), None)
    shifted = prepare(Volume((values - 2 ** (bits - 1)).astype(f"int{bits}"), head.grid), None)
    assert shifted.low == -(2 ** (bits - 1))
    assert list(checks.of_values(shifted)) == []
