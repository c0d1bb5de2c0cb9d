import io
import json
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import hipposeg
from helpers import save
from hipposeg.core.geometry import Volume, affine, dice, transform, translation
from hipposeg.pipeline import cranium, quality
from hipposeg.pipeline.checks.fit import of_size
from hipposeg.pipeline.checks.stripping import of_stripping
from hipposeg.pipeline.head_size import head_size_mm3
from hipposeg.pipeline.intensity import prepare
from hipposeg.pipeline.registration import register
from hipposeg.report import overlay


@pytest.fixture(scope="module")
def depth_mm(head, intact):
    """How far each voxel lies inside the cranial cavity; negative outside."""
    cavity = intact.cranium.mask_on(head.grid, head.data.shape)
    return ndimage.distance_transform_edt(cavity, 2) - ndimage.distance_transform_edt(~cavity, 2)


@pytest.fixture(scope="module")
def places(head):
    """The voxels' x, y and z in the example, which lies in MNI space."""
    return np.moveaxis(transform(head.grid, np.stack(np.indices(head.data.shape), -1)), -1, 0)


def measured(data, grid):
    """The cranium, the head size, and every reason that the scan as a whole gives."""
    scaled = prepare(Volume(data.astype(np.float32), grid), None)
    fit = register(scaled)
    found = cranium.measure_cranium(fit)
    findings = [*quality.of_registration(scaled, fit), *of_stripping(fit, found)]
    return found, head_size_mm3(scaled, fit, found), " ".join(f.reason for f in findings)


def test_the_volume_follows_the_heads_size(head, intact):
    assert 1.8e6 < intact.cranium.mm3 < 2.1e6  # the example was scaled up to the template
    smaller = measured(head.data, affine(0.85 * np.eye(3)) @ head.grid)[0]
    assert smaller.mm3 / intact.cranium.mm3 == pytest.approx(0.85**3, rel=0.03)


def test_a_defaced_head_with_a_clipped_scalp_keeps_its_volume(head, intact, places, depth_mm):
    _, y, z = places
    kept = (y - z < (y - z)[depth_mm > 0].max() + 4) & (z < z[depth_mm > 0].max() + 4)
    found, head_size, _ = measured(head.data * kept, head.grid)
    assert found.mm3 == pytest.approx(intact.cranium.mm3, rel=0.02)
    assert head_size == pytest.approx(intact.head_size_mm3, rel=0.03)


def test_a_bright_centre_warns_and_spares_the_volume(head, intact, places):
    field = 0.15 + np.exp(-np.square(places.T - (0, -18, 10)).sum(-1).T / (2 * 35**2))
    found, head_size, said = measured(head.data * field, head.grid)
    assert found.mm3 == pytest.approx(intact.cranium.mm3, rel=0.02)
    assert head_size is None or head_size == pytest.approx(intact.head_size_mm3, rel=0.1)
    assert "bias field" in said and "voxel size" not in said


@pytest.mark.parametrize(("edge_mm", "is_tight"), [(-5, False), (2, False), (14, True)])
def test_a_stripped_brain_has_no_volume(head, intact, depth_mm, edge_mm, is_tight):
    found, head_size, said = measured(head.data * (depth_mm > edge_mm), head.grid)
    assert (found.mm3, found.reason) == (None, cranium.STRIPPED)
    assert not found.mask_on(head.grid, head.data.shape).any()
    assert ("Skull stripping has cut" in said) == is_tight
    assert head_size == (None if is_tight else pytest.approx(intact.head_size_mm3, rel=0.1))


@pytest.mark.parametrize("noise", [0, 2])
def test_an_erased_top_leaves_no_volume_and_no_head_size(head, places, noise):
    filling = np.abs(np.random.default_rng(0).normal(0, noise, head.data.shape))
    found, head_size, _ = measured(np.where(places[2] < 55, head.data, filling), head.grid)
    assert (found.mm3, found.reason, head_size) == (None, cranium.CUT, None)


def test_a_slab_has_no_volume(head):
    found, head_size, _ = measured(head.data[:, :, 14:54], head.grid @ translation((0, 0, 14)))
    assert (found.mm3, found.reason, head_size) == (None, cranium.SLAB, None)


def test_only_a_fit_that_agrees_with_itself_blames_the_voxel_size(intact):
    def squashed(fit):
        to_world = fit.template_to_world @ affine(np.diag([1, 1, 0.6]))
        return replace(fit, template_to_world=to_world)

    fit = intact.registration
    collapsed = replace(fit, whole=squashed(fit.whole))
    (finding,) = of_size(collapsed)
    assert "outline" in finding.reason and "voxel size" not in finding.reason
    (finding,) = of_size(replace(collapsed, sides={s: squashed(f) for s, f in fit.sides.items()}))
    assert "voxel size" in finding.reason


def test_the_mask_lies_on_the_scans_own_grid(cli, head, intact):
    turned = nib.load(head.path).as_reoriented([[2, -1], [0, 1], [1, -1]])
    nib.save(turned, "scan.nii")
    ran = cli("predict", "scan.nii", "-o", "m.nii", "--icv-mask", "icv.nii.gz", "--json")
    found, mask = json.loads(ran.out), nib.load("icv.nii.gz")
    assert (found["icv_mm3"], found["icv_message"]) == (round(intact.cranium.mm3), None)
    np.testing.assert_allclose(mask.affine, turned.affine)
    upright = Volume(np.asarray(mask.dataobj), mask.affine).upright().data
    assert 8 * np.count_nonzero(upright) == pytest.approx(found["icv_mm3"], rel=0.01)
    assert dice(upright == 1, intact.cranium.mask_on(head.grid, head.data.shape)) > 0.999
    assert upright[head.mask > 0].all()


def test_a_missing_volume_gives_its_reason_and_no_warning(cli, head, depth_mm, tmp_path):
    path = save(tmp_path / "brain.nii", head.data * (depth_mm > 0), head.grid)
    ran = cli("predict", path, "-o", "m.nii", "--icv-mask", "icv.nii", "--json")
    found = json.loads(ran.out)
    assert (ran.code, found["status"], found["icv_mm3"]) == (0, "ok", None)
    assert found["icv_message"] == cranium.STRIPPED and cranium.STRIPPED in ran.err
    assert not (tmp_path / "icv.nii").exists()
    with pytest.raises(hipposeg.HipposegError, match="stripped"):
        _ = hipposeg.predict(path).icv_mask


def test_the_overlay_outlines_only_a_cavity_that_was_measured(intact):
    def outline_pixels(result):
        picture = np.asarray(Image.open(io.BytesIO(overlay.draw(result, 100, "PNG"))))
        return np.count_nonzero((picture == overlay.CRANIUM_COLOUR).all(axis=-1))

    assert outline_pixels(intact) > 150
    refused = replace(intact.cranium, reason=cranium.UNSURE)
    assert outline_pixels(replace(intact, cranium=refused)) == 0
