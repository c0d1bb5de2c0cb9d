"""Scripts written against the release keep working: its flags, outputs and exit statuses.

The flags of `train` and `eval` are put to work beside their stored folders.
"""

import re
import subprocess
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from distributed import LocalCluster

import hipposeg
from helpers import COMMAND, assert_refused, rows, save
from release.dicom_series import write_series
from release.support import (
    SCAN,
    STORED,
    WEIGHTS,
    WEIGHTS_DIGEST,
    agreement,
    assert_same_columns,
    noisy,
    voxels,
)

MASK, MASKS = STORED / "cohort" / "a.nii.gz", STORED / "masks"
SEGMENTING = "--model --tta --force --xform --device --threads --jobs --scheduler"
FLAGS = {
    "predict": f"-o --output --probabilities --parts --qc --series {SEGMENTING}",
    "bids": f"--participant-label --participant_label {SEGMENTING}",
    "train": "--data -o --output --folds --fold --labels --steps --seed --arch --init "
    "--margin-weight --learning-rate --licence --dry-run --device --threads",
    "eval": "--gt-labels --pred-labels --resample --csv --json --plot --versus --versus-labels "
    "--xform --threads",
    "explain": "-o --output --slices --side --model --xform --series --device --threads",
}
RELEASED_MODEL = ["--model", WEIGHTS, "--device", "cpu", "--threads", 1]


def save_with_mirrored_sform(path):
    """`SCAN`, with a header that is refused unless `--xform qform` is given."""
    image = nib.load(SCAN)
    image.set_qform(image.affine, "scanner")
    image.set_sform(np.diag([-1, 1, 1, 1]) @ image.affine, "scanner")
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    nib.save(image, path)
    return path


@pytest.fixture(scope="module")
def two_series(tmp_path_factory):
    """A DICOM folder with `SCAN` as series 4, and five of its slices as series 7."""
    folder = write_series(SCAN, tmp_path_factory.mktemp("dicom"), 4)
    return write_series(SCAN, folder, 7, count=5)


@pytest.mark.parametrize("command", FLAGS)
@pytest.mark.parametrize("ask", ["-h", "--help"])
def test_help_lists_every_flag(cli, command, ask):
    ran = cli(command, ask)
    assert ran.code == 0
    assert set(FLAGS[command].split()) <= set(re.findall(r"--?[\w-]+", ran.out))


def test_the_module_runs_and_gives_its_version():
    ran = subprocess.run([*COMMAND, "--version"], capture_output=True, text=True, check=True)
    assert ran.stdout == f"hipposeg {hipposeg.__version__}\n"


def test_one_scan_under_every_flag(cli):
    scan = save_with_mirrored_sform("s.nii")
    assert_refused(cli("predict", scan, "-o", "m.nii"), "--xform")
    ran = cli(
        *("predict", scan, "--output", "m.nii", "--xform", "qform", "--tta", "--jobs", 1),
        *("--probabilities", "soft.nii.gz", "--parts", "parts.nii", "--qc", "qc.png"),
        *RELEASED_MODEL,
    )
    assert ran.code == 0, ran.err
    assert agreement("m.nii", MASKS / "tta.nii.gz") >= 0.997
    assert agreement("parts.nii", MASKS / "tta-parts.nii.gz", (1, 2, 3, 4)) >= 0.99
    np.testing.assert_allclose(voxels("soft.nii.gz"), voxels(MASKS / "tta-soft.nii.gz"), atol=0.05)
    assert Path("qc.png").read_bytes().startswith(b"\x89PNG")
    left, right = (8 * (voxels("m.nii") == label).sum() for label in (17, 53))
    assert re.match(f"left   {left} mm³\nright  {right} mm³\nstatus (ok|warn)\n", ran.out)


def test_a_dicom_series_is_chosen(cli, two_series):
    assert cli("predict", two_series, "-o", "m.nii", "--series", 4, *RELEASED_MODEL).code == 0
    mask = nib.as_closest_canonical(nib.load("m.nii"))
    assert agreement(mask, MASK) >= 0.997
    np.testing.assert_allclose(mask.affine, nib.load(SCAN).affine, atol=1e-4)


def test_explain_under_every_flag(cli, two_series):
    ran = cli(
        *("explain", two_series, "--series", 4, "--output", "e.png", "--slices", "18,24"),
        *("--side", "right", "--xform", "sform", *RELEASED_MODEL),
    )
    assert ran.code == 0, ran.err
    assert Path("e.png").read_bytes().startswith(b"\x89PNG")


def test_bids_and_cohorts_under_every_flag(cli):
    scan = save_with_mirrored_sform("raw/sub-1/anat/sub-1_T1w.nii")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **local) as cluster:
        flags = ["--tta", "--force", "--xform", "qform", "--jobs", 1, *RELEASED_MODEL]
        flags += ["--scheduler", cluster.scheduler_address]
        assert cli("bids", "raw", "bids", "participant", *flags).code == 0
        assert cli("predict", scan, "-o", "plain", *flags).code == 0
    for folder in ("bids", "plain"):
        assert_same_columns(f"{folder}/volumes.csv", STORED / "cohort" / "volumes.csv")
        (row,) = rows(f"{folder}/volumes.csv")
        assert row["model"] == WEIGHTS_DIGEST
        assert agreement(Path(folder, row["mask"]), MASKS / "tta.nii.gz") >= 0.997


def test_a_warning_exits_with_0(cli, head):
    scan = save("thick.nii", head.data[::2], head.grid @ np.diag([2, 1, 1, 1]))
    ran = cli("predict", scan, "-o", "m.nii")
    assert (ran.code, "status warn" in ran.out, Path("m.nii").exists()) == (0, True, True)
    assert ran.err.startswith("warning: thick.nii: ")


def test_a_failed_scan_exits_with_1_and_gets_a_mask_only_by_force(cli, head):
    command = ["predict", save("s.nii", noisy(head), head.grid), "-o", "m.nii"]
    assert (cli(*command).code, Path("m.nii").exists()) == (1, False)
    ran = cli(*command, "--force")
    assert (ran.code, "status failed" in ran.out, Path("m.nii").exists()) == (1, True, True)


@pytest.mark.parametrize(
    "command",
    [
        "predict absent.nii -o m.nii",
        "predict SCAN -o m.nii --model absent.safetensors",
        "bids absent out participant",
        "train --data absent",
        "eval absent.nii SCAN",
        "explain absent.nii -o e.png",
    ],
)
def test_bad_input_exits_with_1_and_one_line(cli, command):
    ran = cli(*(SCAN if word == "SCAN" else word for word in command.split()))
    assert ran.code == 1
    assert re.fullmatch("error: .*absent.*\n", ran.err[ran.err.index("error: ") :])


@pytest.mark.parametrize(
    "command",
    [
        "segment",
        "predict",
        "predict a.nii -o m.nii --unheard-of",
        "predict a.nii b.nii -o m.nii",
        "predict a.nii -o m.nii --qc q.txt",
        "predict a.nii -o m.nii --device abacus",
        "predict a.nii -o m.nii --xform neither",
        "predict a.nii -o m.nii --threads 0",
        "predict a.nii -o out --jobs 0",
        "bids raw out",
        "bids raw out participant 01",
        "train",
        "train --data d --folds 1",
        "train --data d --folds 3 --fold 3",
        "train --data d --arch unheard-of",
        "train --data d --labels 17",
        "eval a.nii",
        "eval a.nii b.nii --gt-labels 17,17",
        "explain a.nii -o e.png --slices 48",
        "explain a.nii -o e.png --side middle",
    ],
)
def test_a_usage_error_exits_with_2(cli, command):
    assert cli(*command.split()).code == 2
