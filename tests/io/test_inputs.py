"""Scans as users really have them: each gives the clean mask, or a message with the cause."""

import gzip
import itertools
from pathlib import Path

import nibabel as nib
import nrrd
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hipposeg
from helpers import assert_refused, save, save_minc
from hipposeg.core.geometry import Volume, affine, centred_grid, rotation, translation
from hipposeg.io.formats.nifti import GEOMETRY_FIELDS
from hipposeg.io.read import read_image
from hipposeg.pipeline import template
from hipposeg.pipeline.intensity import prepare

AXIS_ORDERS = [
    np.array([order, signs]).T
    for order in itertools.permutations(range(3))
    for signs in itertools.product((1, -1), repeat=3)
]
MIRROR = np.diag([-1, 1, 1, 1])


def with_forms(path, head, sform, qform):
    image = nib.Nifti1Image(head.data, None)
    image.header.set_sform(sform, 0 if sform is None else 2)
    image.header.set_qform(qform, 0 if qform is None else 1)
    nib.save(image, path)
    return path


def test_all_48_axis_orders_reach_the_pipeline_as_one_image(head, tmp_path):
    expected = prepare(Volume(head.data, head.grid), head.path).reduced(4)
    for order in AXIS_ORDERS:
        nib.save(nib.load(head.path).as_reoriented(order), tmp_path / "s.nii")
        found = prepare(read_image(tmp_path / "s.nii"), tmp_path).reduced(4)
        np.testing.assert_array_equal(found.data, expected.data)
        np.testing.assert_allclose(found.voxel_to_world, expected.voxel_to_world)


@settings(max_examples=10)
@given(
    order=st.sampled_from(AXIS_ORDERS),
    angles=st.tuples(st.integers(-35, 35), st.integers(-20, 20), st.integers(-20, 20)),
    origin=st.tuples(*[st.integers(-3000, 3000)] * 3),
    dtype=st.sampled_from(["u1", "i2", "u2", "i4", "u4", "i8", "f4", "f8", "c8"]),
)
def test_orientation_origin_and_type_leave_the_mask_alone(head, order, angles, origin, dtype):
    move = translation(origin) @ rotation(*angles)
    turned = nib.load(head.path).as_reoriented(order)
    path = head.path.with_name("moved.nii")
    save(path, np.rint(turned.get_fdata()).astype(dtype), move @ turned.affine)
    assert head.agreement(hipposeg.predict(path).mask, turned.affine) > 0.98


@settings(max_examples=4)
@given(spacing=st.tuples(*[st.sampled_from([1.0, 1.2, 1.5, 1.9])] * 3))
def test_spacing_leaves_the_volumes_alone(head, spacing):
    shape = (np.array([180, 216, 180]) // spacing).astype(int)
    grid = translation((0, -17, 19)) @ centred_grid(shape, spacing)
    data = Volume(head.data, head.grid).on_grid(grid, shape)
    found = hipposeg.predict(save(head.path.with_name("spaced.nii"), data, grid))
    assert found.left_mm3 == pytest.approx(8 * (head.mask == 17).sum(), rel=0.05)
    assert head.agreement(found.mask) > 0.88


def test_a_mirrored_head_swaps_the_sides(head, tmp_path):
    mask = np.asarray(
        hipposeg.predict(save(tmp_path / "s.nii", head.data, MIRROR @ head.grid)).mask.dataobj
    )
    assert np.count_nonzero(np.where(mask, 70 - mask, 0) != head.mask) < 0.02 * np.count_nonzero(
        mask
    )


def sform_only(path, head):
    return with_forms(path / "s.nii", head, head.grid, None)


def qform_only(path, head):
    return with_forms(path / "s.nii", head, None, head.grid)


def sheared(path, head):
    return with_forms(
        path / "s.nii", head, affine([[1, 0.004, 0], [0, 1, 0.003], [0, 0, 1]]) @ head.grid, None
    )


def fourth_axis(path, head):
    return save(path / "s.nii", head.data[..., None], head.grid)


def big_endian_and_scaled(path, head):
    image = nib.Nifti1Image(head.data - 40, head.grid, nib.Nifti1Header(endianness=">"), dtype="i2")
    nib.save(image, path / "s.nii")
    assert nib.load(path / "s.nii").dataobj.slope != 1
    return path / "s.nii"


def nifti_2(path, head):
    return save(path / "s.nii.gz", head.data, head.grid, nib.Nifti2Image)


def header_and_image(path, head):
    return save(path / "s.hdr", head.data, head.grid, nib.Nifti1Pair)


def odd_name(path, head):
    return save(path / "é ü" / "s.nii.gz", head.data, head.grid).rename(
        path / "é ü" / "Zoë [1].NII.GZ"
    )


def in_units(unit, mm):
    def write(path, head):
        image = nib.Nifti1Image(head.data, np.diag([1 / mm] * 3 + [1]) @ head.grid)
        image.header.set_xyzt_units(unit, "sec")
        image.header["descrip"] = b"Jane Patient"
        nib.save(image, path / "s.nii")
        return path / "s.nii"

    return pytest.param(write, id=unit)


def bad_voxels(path, head):
    data, rng = head.data.copy(), np.random.default_rng(0)
    data[data == 0] = np.nan
    for value in (np.nan, np.inf, -np.inf, 1e7, -1e7):
        data.flat[rng.integers(data.size, size=60)] = value
    return save(path / "s.nii", data, head.grid)


def negative(path, head):
    return save(path / "s.nii", head.data * 10 - 1024, head.grid)


def tiny_values(path, head):
    return save(path / "s.nii", head.data * 1e-9, head.grid)


@pytest.mark.parametrize(
    "write",
    [
        *(sform_only, qform_only, sheared, fourth_axis, big_endian_and_scaled, nifti_2, odd_name),
        *(header_and_image, in_units("meter", 1000), in_units("micron", 0.001)),
        *(bad_voxels, negative, tiny_values),
    ],
)
def test_nifti_variants_give_the_same_mask_with_their_own_geometry(cli, head, tmp_path, write):
    path = write(tmp_path, head)
    ran = cli("predict", path, "-o", "m.nii")
    assert (ran.code, "ITK" in ran.err if write is sheared else ran.err == "") == (0, True)
    scan, mask = nib.load(path), nib.load("m.nii")
    assert head.agreement(mask, head.grid) > 0.98
    assert float(ran.out.split()[1]) == pytest.approx(8 * (head.mask == 17).sum(), rel=0.02)
    for field in GEOMETRY_FIELDS:
        np.testing.assert_array_equal(mask.header[field], scan.header[field])
    assert (mask.get_data_dtype(), mask.dataobj.slope, mask.dataobj.inter) == (np.uint8, 1, 0)
    assert b"Patient" not in (tmp_path / "m.nii").read_bytes()


def save_nrrd(path, data, grid, space, signs, **more):
    stored = np.diag([*signs, 1]) @ grid
    header = {"space": space, "space directions": stored[:3, :3].T, "space origin": stored[:3, 3]}
    nrrd.write(str(path), data, header | more)
    return path


@pytest.mark.parametrize(
    "write",
    [
        lambda p, d, g: save(p / "s.mgz", d, g, nib.MGHImage),
        lambda p, d, g: save_minc(p / "s.mnc", d, g),
        lambda p, d, g: save_nrrd(p / "s.nrrd", d, g, "left-posterior-superior", (-1, -1, 1)),
        lambda p, d, g: save_nrrd(p / "s.nhdr", d, g, "LAS", (-1, 1, 1)),
        lambda p, d, g: save_nrrd(
            p / "s.nrrd", d, g, "RAS", [0.1] * 3, **{"space units": ["cm"] * 3}
        ),
    ],
    ids=["mgz", "minc", "nrrd", "detached nrrd", "nrrd in cm"],
)
def test_other_formats_give_the_same_mask_in_world_space(head, tmp_path, write):
    move = translation((5, 6, 7)) @ rotation(10, 5, -8)
    mask = hipposeg.predict(write(tmp_path, head.data, move @ head.grid)).mask
    assert head.agreement(mask, np.linalg.inv(move) @ mask.affine) > 0.98


def test_minc_2_matches_minc_1():
    samples = nib.__path__[0] + "/tests/data/"
    one, two = (read_image(Path(samples + f"minc{n}_1_scale.mnc")) for n in (1, 2))
    np.testing.assert_allclose(one.data, two.data)
    np.testing.assert_allclose(one.voxel_to_world, two.voxel_to_world)


def long_neck_and_padding(head):
    data = np.pad(head.data, ((40, 10), (0, 50), (90, 20)))
    data[60:110, 25:75, :92] = np.random.default_rng(0).uniform(60, 140, (50, 50, 92))
    return data, head.grid @ translation((-40, 0, -90))


def stripped(head):
    brain = Volume(template.brain_mask().astype(np.uint8), template.brain().voxel_to_world)
    return head.data * brain.on_grid(head.grid, head.data.shape), head.grid


def defaced(head):
    _, y, z = np.indices(head.data.shape)
    return head.data * (y - z < 62), head.grid


def strong_bias(head):
    x, y, z = np.ix_(*(np.linspace(-1, 1, n) for n in head.data.shape))
    return head.data * np.exp(0.5 * x - 0.7 * y + 0.4 * z + x**2), head.grid


def mp2rage_background(head):
    noise = np.random.default_rng(0).uniform(0, 140, head.data.shape)
    padded = np.pad(np.where(head.data < 12, noise, head.data), 15, constant_values=-1)
    noise = np.random.default_rng(1).uniform(0, 140, padded.shape)
    return np.where(padded < 0, noise, padded), head.grid @ translation((-15, -15, -15))


def slab(head):
    return head.data[:, :, 14:54], head.grid @ translation((0, 0, 14))


@pytest.mark.parametrize(
    "spoil", [long_neck_and_padding, stripped, defaced, strong_bias, mp2rage_background, slab]
)
def test_awkward_heads_get_a_good_mask(head, tmp_path, spoil):
    found = hipposeg.predict(save(tmp_path / "s.nii", *spoil(head)))
    assert (found.status, found.reasons) == ("ok", [])
    assert head.agreement(found.mask) > 0.92
    assert (found.head_size_mm3 is None) == (spoil is slab)


def test_forms_that_differ_follow_the_sform_and_warn(head, tmp_path):
    found = hipposeg.predict(
        with_forms(tmp_path / "s.nii", head, head.grid, rotation(9) @ head.grid)
    )
    assert (found.status, "sform was followed" in found.reasons[0]) == ("warn", True)
    assert head.agreement(found.mask) == 1


@pytest.mark.parametrize("turn", [MIRROR, rotation(yaw=180)])
def test_forms_that_differ_on_the_sides_need_a_choice(cli, head, tmp_path, turn):
    path = with_forms(tmp_path / "s.nii", head, turn @ head.grid, head.grid)
    assert_refused(cli("predict", path, "-o", "m.nii"), "left and right", "--xform")
    assert cli("predict", path, "-o", "m.nii", "--xform", "qform").code == 0
    assert head.agreement(nib.load("m.nii"), head.grid) > 0.99


def cut_short(path, keep=0.6):
    path.write_bytes(path.read_bytes()[: int(keep * path.stat().st_size)])
    return path


def wrong_checksum(path, head):
    content = bytearray(gzip.compress(nib.Nifti1Image(head.data, head.grid).to_bytes(), 0))
    content[len(content) // 2] ^= 1
    (path / "s.nii.gz").write_bytes(content)
    return path / "s.nii.gz"


def header_alone(path, shape):
    header = nib.Nifti1Header()
    header.set_data_shape(shape)
    header.set_sform(np.eye(4), 1)
    (path / "s.nii").write_bytes(header.binaryblock + bytes(100))
    return path / "s.nii"


def mgh_without_orientation(path, head):
    content = bytearray(save(path / "s.mgh", head.data, head.grid, nib.MGHImage).read_bytes())
    content[28:30] = bytes(2)
    (path / "s.mgh").write_bytes(content)
    return path / "s.mgh"


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda p, h: p / "absent.nii", "no such file"),
        (lambda p, h: cut_short(save(p / "s.nii", h.data)), "truncated"),
        (lambda p, h: cut_short(save(p / "s.nii.gz", h.data)), "truncated"),
        (lambda p, h: cut_short(save(p / "s.nii.gz", h.data), 0), "truncated"),
        (lambda p, h: cut_short(save_minc(p / "s.mnc", h.data, h.grid)), "truncated"),
        (
            lambda p, h: cut_short(save_nrrd(p / "s.nrrd", h.data, h.grid, "RAS", [1] * 3)),
            "truncated",
        ),
        (wrong_checksum, "damaged"),
        (lambda p, h: save(p / "s.nii", h.data).rename(p / "s.txt"), "not in a format"),
        (lambda p, h: save(p / "s.nii", h.data[45]), "2D"),
        (lambda p, h: save(p / "s.nii", h.data[:, :, 45:46]), "2D"),
        (lambda p, h: save(p / "s.nii", np.stack([h.data] * 2, -1)), "4D"),
        (lambda p, h: save(p / "s.nii", h.mask, h.grid), "label map"),
        (lambda p, h: save(p / "s.nii", h.data // 50, h.grid), "label map"),
        (lambda p, h: save(p / "s.nii", h.data * 0 + 7, h.grid), "blank"),
        (lambda p, h: save(p / "s.nii", h.data * np.nan, h.grid), "blank"),
        (lambda p, h: header_alone(p, (30000, 30000, 30000)), "limit of 600,000,000"),
        (lambda p, h: header_alone(p, (800, 800, 800)), "truncated"),
        (lambda p, h: with_forms(p / "s.nii", h, None, None), "left and right are unknown"),
        (lambda p, h: with_forms(p / "s.nii", h, np.diag([1, 0, 1, 1]), None), "singular"),
        (lambda p, h: save(p / "s.img", h.data, h.grid, nib.AnalyzeImage), "Analyze"),
        (mgh_without_orientation, "left and right are unknown"),
        (lambda p, h: save_nrrd(p / "s.nrrd", h.data, h.grid, "scanner-xyz", [1] * 3), "unknown"),
        (lambda p, h: save(p / "s.nii", h.data, np.diag([2000, 2000, 2000, 1])), "too large"),
    ],
)
def test_a_bad_file_gets_one_line_and_no_mask(cli, head, tmp_path, write, cause):
    path = write(tmp_path, head)
    assert_refused(cli("predict", path, "-o", "m.nii"), path, cause)
    assert not (tmp_path / "m.nii").exists()
