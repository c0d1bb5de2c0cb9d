"""One scan, through the command and the API."""

import logging
import os
import re
import subprocess
import sys
import zipfile

import nibabel as nib
import numpy as np
import pytest
import torch
from PIL import Image

import hipposeg
from helpers import EXAMPLE, ROOT, assert_refused, save
from hipposeg.cli.app import COMMANDS
from hipposeg.core import threads
from hipposeg.core.geometry import dice, rotation, transform, translation
from hipposeg.core.structures import COLOURS
from hipposeg.models import intracranial
from hipposeg.models.backends import shared_model
from hipposeg.models.catalogue import EDITIONS, locate
from hipposeg.pipeline import crop
from hipposeg.pipeline.segment import segment


def test_the_example_gets_a_mask_on_its_own_grid_and_in_the_right_place(cli):
    ran = cli("predict", EXAMPLE, "-o", "m.nii.gz", "--probabilities", "p.nii", "--parts", "a.nii")
    assert (ran.code, ran.err.count("warning"), "native" in ran.err) == (0, 1, True)
    scan, image = nib.load(EXAMPLE), nib.load("m.nii.gz")
    mask, parts = np.asarray(image.dataobj), np.asarray(nib.load("a.nii").dataobj)
    assert (mask.dtype, mask.shape, set(np.unique(mask))) == (np.uint8, scan.shape, {0, 17, 53})
    assert (image.header["qform_code"], image.header["sform_code"]) == (
        0,
        scan.header["sform_code"],
    )
    for label, x, (front, back) in ((17, -26, (1, 2)), (53, 27, (3, 4))):
        centre = transform(scan.affine, np.argwhere(mask == label).mean(axis=0))
        assert np.linalg.norm(centre - (x, -21, -13)) < 4  # Colin27 is in MNI space
        assert f"{(mask == label).sum()} mm³" in ran.out
        np.testing.assert_array_equal(np.isin(parts, (front, back)), mask == label)
        assert (
            np.argwhere(parts == front)[:, 1].mean() > np.argwhere(parts == back)[:, 1].mean() + 10
        )
    probability = nib.load("p.nii").get_fdata()
    assert 0 <= probability[mask == 0].max() <= probability[mask > 0].min() < probability.max() <= 1


def test_the_api_does_the_same_job(head, tmp_path):
    found = hipposeg.predict(str(head.path))
    assert (found.status, found.reasons) == ("ok", [])
    assert found.left_mm3 == pytest.approx(8 * (head.mask == 17).sum())
    assert found.right_mm3 == pytest.approx(8 * (head.mask == 53).sum())
    found.save(tmp_path / "m.nii")
    assert head.agreement(nib.load(tmp_path / "m.nii")) == 1
    with pytest.raises(hipposeg.HipposegError, match="also an input"):
        found.save(head.path)
    with pytest.raises(hipposeg.HipposegError, match="did not write it"):
        found.save(save(tmp_path / "other.nii", head.data, head.grid))
    found.save(tmp_path / "m.nii")


def test_the_api_takes_an_image_in_memory_and_refuses_a_bare_array(head):
    assert head.agreement(hipposeg.predict(nib.Nifti1Image(head.data, head.grid)).mask) == 1
    with pytest.raises(hipposeg.HipposegError, match="also an input"):
        hipposeg.predict(nib.load(head.path)).save(head.path)
    with pytest.raises(hipposeg.HipposegError, match="a path or a nibabel image"):
        hipposeg.predict(head.data)


@pytest.mark.parametrize("order", [("--verbose", "predict"), ("predict", "--verbose")])
def test_verbose_shows_the_log_for_one_command(cli, head, order):
    assert "Registered" in cli(*order, head.path, "-o", "m.nii").err
    assert not logging.getLogger("hipposeg").handlers


def test_more_views_give_nearly_the_same_mask(head):
    assert 0.95 < head.agreement(hipposeg.predict(head.path, tta=True).mask) < 1


def test_a_misplaced_crop_is_recentred(head, intact):
    frame = crop.frames(intact.registration)["left"] @ translation((0, 13, 0))
    found = segment(intact.scaled, {"left": frame}, shared_model(), intact.scaled.stored)["left"]
    moved = np.linalg.inv(frame) @ found.views[-1].frame
    assert (moved[1, 3] < -6, any(view.is_cut for view in found.views)) == (True, False)
    assert dice(found.mask, head.mask[found.box] == 17) > 0.93


def test_head_size_follows_the_heads_size(head, tmp_path):
    smaller = save(tmp_path / "s.nii", head.data, np.diag([0.9, 0.9, 0.9, 1]) @ head.grid)
    ratio = hipposeg.predict(smaller).head_size_mm3 / hipposeg.predict(head.path).head_size_mm3
    assert ratio == pytest.approx(0.9**3, rel=0.02)


def test_the_overlay_shows_left_on_the_left_in_any_axis_order(cli, head):
    flipped = nib.load(head.path).as_reoriented([[2, -1], [0, 1], [1, -1]])
    save("s.nii", np.asarray(flipped.dataobj), rotation(10) @ flipped.affine)
    assert cli("predict", "s.nii", "-o", "m.nii", "--qc", "q.png").code == 0
    coronal = np.asarray(Image.open("q.png"))[60:, :532]
    left, right = (np.nonzero((coronal == COLOURS[side]).all(axis=2))[1] for side in COLOURS)
    assert left.max() < 266 < right.min()


def test_explain_draws_a_row_for_each_slice(cli, head):
    assert cli("explain", head.path, "-o", "a.png", "--slices", "20", "--side", "right").code == 0
    assert cli("explain", head.path, "-o", "b.png").code == 0
    assert Image.open("b.png").height > 3 * Image.open("a.png").height
    assert cli("explain", head.path, "-o", "c.png", "--slices", "48").code == 2


def test_outputs_never_replace_inputs_or_each_other(cli, head, tmp_path):
    scan = save(tmp_path / "s.nii", head.data, head.grid)
    before = scan.read_bytes()
    os.link(scan, "hard.nii")
    (tmp_path / "soft.nii").symlink_to(scan)
    for output in ("s.nii", "hard.nii", "soft.nii"):
        assert_refused(cli("predict", scan, "-o", output), "also an input")
    assert_refused(cli("predict", scan, "-o", "m.nii", "--parts", "m.nii"), "another output")
    assert_refused(cli("predict", scan, "-o", "m.mgz"), "NIfTI")
    assert_refused(cli("predict", scan, "-o", "s.nii/m.nii"), "cannot be written")
    assert scan.read_bytes() == before


def test_a_full_disk_keeps_the_old_file_and_leaves_no_draft(cli, head, tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "m.nii").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    assert_refused(cli("predict", head.path, "-o", "m.nii"), "No space left")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["a.nii"],
        ["a.nii", "b.nii", "-o", "m.nii"],
        ["a.nii", "-o", "out", "--qc", "q.png"],
        ["a.nii", "-o", "m.nii", "--threads", "0"],
        ["a.nii", "-o", "m.nii", "--device", "tpu"],
    ],
)
def test_usage_errors_exit_with_2(cli, arguments):
    assert cli("predict", *arguments).code == 2


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
@pytest.mark.parametrize("output", ["m.nii", "out"])
def test_asking_for_an_absent_gpu_is_refused(cli, head, output):
    ran = cli("predict", head.path, "-o", output, "--device", "cuda")
    assert (ran.code, "--device cpu" in ran.err) == (1, True)


def after_running(arguments, expression, **options):
    code = f"""import sys; from hipposeg.cli.app import app
app({list(map(str, arguments))}, standalone_mode=False); print({expression})"""
    return subprocess.check_output([sys.executable, "-c", code], text=True, **options).splitlines()[
        -1
    ]


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_is_whole_on_a_narrow_terminal(cli, monkeypatch, command):
    monkeypatch.setenv("COLUMNS", "80")
    ran = cli(*command.split(), "--help")
    assert (ran.code, "--help" in ran.out) == (0, True)
    assert not re.search(r"…|<bool>|[a-z]\.\.\.$", ran.out, re.MULTILINE)


def test_threads_bind_the_network_and_itk(head, tmp_path):
    counts = "sys.modules['hipposeg.core.threads'].available(), __import__('SimpleITK').ProcessObject.GetGlobalDefaultNumberOfThreads()"  # noqa: E501
    arguments = ["predict", head.path, "-o", tmp_path / "m.nii", "--threads", 1]
    assert after_running(arguments, counts, env=os.environ | {"OMP_NUM_THREADS": "2"}) == "1 1"


def test_the_default_thread_count_respects_affinity(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {3, 4, 9}, raising=False)
    assert threads.available() == 3


def test_the_wheel_carries_the_named_models_alone_and_works_elsewhere(head, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        weights = [name for name in wheel.namelist() if name.endswith(".safetensors")]
        wheel.extractall(tmp_path)
    shipped = [intracranial.FILE_NAME, *(edition.file_name for edition in EDITIONS)]
    assert sorted(weights) == sorted(f"hipposeg/data/{name}" for name in shipped)
    where = "sys.modules['hipposeg.models.catalogue'].locate(None)"
    assert after_running(["predict", head.path, "-o", "out"], where, cwd=tmp_path) == str(
        tmp_path / "hipposeg/data" / locate(None).name
    )
    assert head.agreement(nib.load(tmp_path / "out/head.nii.gz")) > 0.995
