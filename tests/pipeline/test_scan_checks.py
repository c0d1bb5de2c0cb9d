"""What the values and the image show of a scan's history."""

from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage
from scipy.io import netcdf_file

from helpers import EXAMPLE, REAL, needs_real_scans, save_minc
from hipposeg import HipposegError
from hipposeg.core.acquisition import Acquisition
from hipposeg.core.geometry import Volume, affine, rotation, transform
from hipposeg.io.read import read_image
from hipposeg.pipeline.checks import scan as checks
from hipposeg.pipeline.checks.enhancement import of_enhancement
from hipposeg.pipeline.checks.resolution import of_resolution
from hipposeg.pipeline.checks.space import of_space
from hipposeg.pipeline.intensity import prepare
from hipposeg.pipeline.registration import register
from hipposeg.pipeline.registration.flatten import flattened


@pytest.fixture(scope="module")
def middle():
    """The middle of the example scan, at its own 1 mm."""
    scan = read_image(EXAMPLE).upright().part(np.s_[60:120, 75:135, 45:105])
    return replace(scan, data=scan.data.astype(np.float32))


def resampled(scan, axis, mm, order):
    data = np.moveaxis(scan.data, axis, 0).reshape(-1, mm, 60, 60).mean(axis=1)
    data = ndimage.zoom(data, (mm, 1, 1), order=order, grid_mode=True, mode="nearest")
    return replace(scan, data=np.moveaxis(data, 0, axis))


@pytest.mark.parametrize("order", [0, 1, 2, 3])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_resampled_thick_slices_warn(middle, intact, axis, order):
    for mm, statuses in ((1, []), (2, []), (3, ["warn"]), (4, ["warn"]), (5, ["warn"])):
        found = of_resolution(resampled(middle, axis, mm, order), intact.registration)
        assert [finding.status for finding in found] == statuses, mm


def test_oblique_thick_slices_warn(middle, intact):
    data = ndimage.rotate(
        resampled(middle, 2, 5, 1).data, 25, (1, 2), False, order=1, mode="mirror"
    )
    (finding,) = of_resolution(replace(middle, data=data), intact.registration)
    assert "too thick" in finding.reason


def test_repeated_slices_are_no_label_map(head):
    assert prepare(Volume(head.data[::5].repeat(5, axis=0), head.grid), None).high > 100


@pytest.mark.parametrize(
    ("code", "scales", "pitch", "warns"),
    [
        (4, (1, 1, 1), 15, True),
        (4, (0.9, 0.9, 0.9), 0, False),  # only turned to the template
        (3, (0.92, 0.92, 0.92), 0, True),
        (1, (0.98, 1, 0.96), 2, True),
        (2, (0.98, 1.03, 0.9), 0, False),  # a large head that was turned to the template
        (1, (1, 1, 1), 15, False),  # a very large head as it lay
    ],
)
def test_template_space_warns_unless_the_head_is_unscaled(intact, code, scales, pitch, warns):
    header = nib.Nifti1Header()
    header["sform_code"] = code
    scan = replace(intact.scan, header=header, in_template_space=code > 2)
    to_world = rotation(pitch) @ affine(np.diag(scales))
    whole = replace(intact.registration.whole, template_to_world=to_world)
    found = of_space(scan, replace(intact.registration, whole=whole))
    assert ["not native" in finding.reason for finding in found] == [True] * warns


def test_a_scaled_brain_is_found_without_its_header():
    scan = read_image(EXAMPLE)
    scan = replace(scan, data=scan.data[::2, ::2, ::2], header=None, in_template_space=False)
    scan = replace(scan, voxel_to_world=np.diag([2.0, 2, 2, 1]))
    (finding,) = of_space(scan, register(prepare(scan, None)))
    assert "not native" in finding.reason


def test_bright_veins_show_a_contrast_agent(head, intact):
    """What is dark round the brainstem and along the straight sinus is made bright."""
    to_template = np.linalg.inv(intact.registration.whole.template_to_world) @ head.grid
    x, y, z = np.moveaxis(
        transform(to_template, np.moveaxis(np.indices(head.data.shape), 0, 3)), 3, 0
    )
    veins = (abs(x) < 32) & (abs(y + 45) < 35) & (abs(z + 8) < 20) & (abs(head.data - 55) < 12)
    image = flattened(prepare(Volume(np.where(veins, 170, head.data), head.grid), None).reduced(2))
    enhanced = replace(intact.registration, image=image)
    (finding,) = of_enhancement(intact.scan, enhanced)
    assert (finding.status, "gadolinium" in finding.reason) == ("warn", True)
    assert list(of_enhancement(intact.scan, intact.registration)) == []
    said_already = replace(intact.scan, acquisition=Acquisition(contrast_agent=True))
    assert list(of_enhancement(said_already, enhanced)) == []


@needs_real_scans
@pytest.mark.parametrize(("name", "count"), [("t1", 0), ("t1ce", 1)])
def test_real_gadolinium_is_found(name, count):
    scan = read_image(REAL / "contrasts" / "aligned_ms07" / f"{name}.nii.gz")
    assert len(list(of_enhancement(scan, register(prepare(scan, None))))) == count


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
