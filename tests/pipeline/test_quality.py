"""A wrong mask is never `ok`, and a small hippocampus is no failure."""

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

import hipposeg
from helpers import REAL, assert_refused, needs_real_scans, save
from hipposeg.core.geometry import Volume, affine, dice, rotation, translation
from hipposeg.io.read import read_image
from hipposeg.pipeline import run as pipeline
from release.support import noisy


def noise(head, sd):
    return np.random.default_rng(0).normal(0, sd, head.data.shape)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda h: (ndimage.gaussian_filter(noise(h, 50), 2), h.grid), "no T1 brain"),
        (lambda h: (np.where(h.data > 15, np.maximum(150 - h.data, 20), h.data), h.grid), "not T1"),
        (
            lambda h: (
                np.where(h.data > 15, 30 + 1200 * (h.data < 35), -1000) + noise(h, 5),
                h.grid,
            ),
            "CT",
        ),
        (lambda h: (h.data, affine(np.eye(3) / 2) @ h.grid), "voxel size in the header"),
        (lambda h: (h.data, rotation(yaw=180) @ h.grid), "orientation"),
        (lambda h: (h.data, np.diag([1, 1, -1, 1]) @ h.grid), "orientation"),
        (lambda h: (h.data[20:45, 35:65, 20:45], h.grid), "too small for a head"),
    ],
    ids=["texture", "t2", "ct", "voxel size", "back to front", "upside down", "crop"],
)
def test_what_is_no_t1_head_is_refused_with_its_cause(cli, head, tmp_path, spoil, cause):
    assert_refused(
        cli("predict", save("s.nii", *spoil(head)), "-o", "m.nii", "--qc", "q.png"), cause
    )
    assert sorted(path.name for path in tmp_path.glob("[!.]*")) == ["q.png", "s.nii"]


def test_force_writes_the_mask_but_keeps_the_verdict(cli, head):
    ran = cli("predict", save("s.nii", noisy(head), head.grid), "-o", "m.nii", "--force")
    assert (ran.code, "status failed" in ran.out) == (1, True)
    assert nib.load("m.nii").shape == head.data.shape


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda h: (h.data[::2], h.grid @ np.diag([2, 1, 1, 1])), "4.0 mm are too thick"),
        (lambda h: (h.data, rotation(72) @ h.grid), "turned by 7"),
        (lambda h: (h.data, affine(np.eye(3) * 1.2) @ h.grid), "not an adult's"),
        (lambda h: (h.data[:, :, 27:], h.grid @ translation((0, 0, 27))), "cut off"),
        (lambda h: (h.data[31:], h.grid @ translation((31, 0, 0))), "left hippocampus is cut off"),
    ],
)
def test_doubts_give_a_mask_and_a_warning(head, tmp_path, spoil, reason):
    found = hipposeg.predict(save(tmp_path / "s.nii", *spoil(head)))
    assert found.status == "warn"
    assert reason in " ".join(found.reasons)


def test_noise_is_flagged_before_the_mask_goes_wrong(head, tmp_path):
    scores = []
    for sd in (0, 12, 24, 48):
        found = hipposeg.predict(
            save(tmp_path / "s.nii", head.data + noise(head, sd), head.grid), force=True
        )
        assert found.status != "ok" or head.agreement(found.mask) > 0.8
        scores.append(found.quality)
    assert scores == sorted(scores, reverse=True)
    assert found.status != "ok"


def test_a_shrunken_hippocampus_is_a_finding(head, tmp_path):
    rim = (head.mask == 17) & ~np.roll(head.mask == 17, (1, -1), axis=(0, 2))
    found = hipposeg.predict(save(tmp_path / "s.nii", np.where(rim, 30, head.data), head.grid))
    assert found.status == "ok"
    assert found.left_mm3 < 0.85 * 8 * (head.mask == 17).sum()


def resected(head, from_y):
    """The right hippocampus as fluid, from `from_y` forwards, and what is left of its mask."""
    cavity = ndimage.binary_dilation(head.mask == 53, iterations=2)
    cavity[:, :from_y] = False
    return np.where(cavity, 28 + noise(head, 3), head.data), (head.mask == 53) & ~cavity


def test_a_whole_resection_is_refused(head, tmp_path):
    path = save(tmp_path / "s.nii", resected(head, 0)[0], head.grid)
    with pytest.raises(hipposeg.HipposegError, match=r"No right hippocampus.*resection"):
        hipposeg.predict(path)
    assert "left" not in " ".join(hipposeg.predict(path, force=True).reasons)


def test_a_resection_cavity_is_left_out_of_the_mask(head, tmp_path):
    data, left_over = resected(head, 52)
    found = hipposeg.predict(save(tmp_path / "s.nii", data, head.grid))
    assert left_over.sum() < 0.7 * (head.mask == 53).sum()
    assert dice(np.asarray(found.mask.dataobj) == 53, left_over) > 0.85


def test_a_model_that_fills_a_cavity_is_flagged(head, intact, tmp_path, monkeypatch):
    monkeypatch.setattr(pipeline, "segment", lambda *_: intact.sides)
    path = save(tmp_path / "s.nii", resected(head, 52)[0], head.grid)
    reasons = " ".join(hipposeg.predict(path, force=True).reasons)
    assert "of the right mask is as dark as fluid" in reasons
    assert "left" not in reasons


@needs_real_scans
@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("ct_head", "CT"),
        ("dwi_4d", "4D"),
        ("flair_stripped", "not T1"),
        ("t1_fruit", "no T1 brain"),
        ("t1_spine", "too small"),
        ("t2_ds011_sub01", "not T1"),
        ("wrong_voxel_size", "voxel size"),
    ],
)
def test_real_wrong_inputs(name, cause):
    with pytest.raises(hipposeg.HipposegError, match=cause):
        hipposeg.predict(REAL / "not_t1" / f"{name}.nii.gz")


@needs_real_scans
@pytest.mark.parametrize(
    ("one", "other", "least"),
    [
        ("heads/prisma_neck_bias.nii", "heads/prisma_neck_normalised.nii", 0.92),
        ("dicom/prisma_enhanced", "heads/prisma_neck_bias.nii", 0.999),
        ("dicom/thick_slices_classic", "heads/thick_slices_4p8mm.nii.gz", 0.999),
    ],
)
def test_real_twins_agree(one, other, least):
    a, b = (hipposeg.predict(REAL / name).mask for name in (one, other))
    moved = Volume(np.asarray(a.dataobj), a.affine).on_grid(b.affine, b.shape, order=0)
    assert min(dice(moved == n, np.asarray(b.dataobj) == n) for n in (17, 53)) >= least


@needs_real_scans
@pytest.mark.parametrize("case", ["miccai2012/{}/1000.nii.gz", "ixi/{}/IXI104.nii.gz"])
def test_real_labelled_scans(case):
    found = hipposeg.predict(REAL / case.format("images"))
    truth = read_image(REAL / case.format("labels")).data
    assert found.status == "ok"
    assert (
        min(dice(np.asarray(found.mask.dataobj) == a, truth == b) for a, b in ((17, 48), (53, 47)))
        > 0.77
    )


def test_a_thin_hippocampus_beside_a_wide_horn_is_ok(head, tmp_path):
    """The upper, outer part of the left hippocampus is fluid, and so is 8 mm of what lay beyond."""
    own = head.mask == 17
    kept = own & np.roll(own, (1, -1), axis=(0, 2))
    swept = [np.roll(own, (-out, up), axis=(0, 2)) for out in range(5) for up in range(4)]
    horn = np.any(swept, axis=0) & ~kept
    path = save(tmp_path / "s.nii", np.where(horn, 30 + noise(head, 2), head.data), head.grid)
    found = hipposeg.predict(path)
    assert (found.status, found.reasons) == ("ok", [])
    assert found.left_mm3 < 0.75 * 8 * own.sum()
    assert dice(np.asarray(found.mask.dataobj) == 17, kept) > 0.8
