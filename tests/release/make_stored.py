"""Make `stored/` with the released commit. See README.md beside this file.

Usage: python make_stored.py CHECKOUT STUDY

CHECKOUT is a checkout of the release, and STUDY a folder that does not exist yet.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np

# These two run inside the release, so they may use its internal modules.
STOP_IN_SECOND_FOLD = """
import itertools
from hipposeg.cli.app import main
from hipposeg.training import loop

calls, take_step = itertools.count(1), loop.Optimiser.step
def step(*arguments):
    if next(calls) == 8:  # the last of the second fold's four steps
        raise KeyboardInterrupt
    take_step(*arguments)
loop.CHECKPOINT_SECONDS, loop.Optimiser.step = 0, step
main()
"""
LIST_LAYERS = """
import json
from hipposeg.nn.model import BUILDERS

states = {arch: build().state_dict() for arch, build in BUILDERS.items()}
print(json.dumps({a: {n: t.shape for n, t in state.items()} for a, state in states.items()}))
"""


def python(*arguments, status=0):
    """Run Python on the release, require this exit status, and return what it printed."""
    ran = subprocess.run([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, text=True)
    assert ran.returncode == status, arguments
    return ran.stdout


def hipposeg(*arguments, status=0):
    python("-m", "hipposeg", *arguments, "--threads", 1, status=status)


def save(path, data, voxel_to_world):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(data.astype(np.uint8), voxel_to_world), path)


def make_scans(example):
    """The example at 2 mm, its mirror image, a piece too small to be a head, and a broken file."""
    image = nib.load(example)
    data = image.get_fdata()[:180, :216, :180].reshape(90, 2, 108, 2, 90, 2).mean(axis=(1, 3, 5))
    data = np.rint(data * 127 / data.max())
    grid = image.affine @ nib.affines.from_matvec(2 * np.eye(3), [0.5] * 3)
    save("scans/a.nii.gz", data, grid)
    save("scans/site/b.nii.gz", data[::-1], grid)
    save("scans/piece.nii.gz", data[30:42, 40:52, 30:42], grid)
    Path("scans/broken.nii").write_text("no image\n")
    Path("raw/sub-01/ses-1/anat").mkdir(parents=True)
    shutil.copy("scans/a.nii.gz", "raw/sub-01/ses-1/anat/sub-01_ses-1_T1w.nii.gz")
    description = {"Name": "Example", "BIDSVersion": "1.10.0"}
    Path("raw/dataset_description.json").write_text(json.dumps(description) + "\n")
    return data, grid


def make_run(data, mask):
    """Three crops of two people, and a run on them that has one fold done and the next stopped."""
    box = np.s_[22:42, 38:66, 19:41]
    parts = np.where(mask == 17, 1 + (np.arange(108) < 52)[:, None], 0)
    assert parts[box].sum() == parts.sum()
    for seed, name in enumerate(("sub-01_ses-1", "sub-01_ses-2", "sub-02_ses-1")):
        noise = np.random.default_rng(seed).integers(0, 4, data[box].shape)
        save(f"crops/images/{name}.nii.gz", data[box] + noise, np.diag([2, 2, 2, 1]))
        save(f"crops/labels/{name}.nii.gz", parts[box], np.diag([2, 2, 2, 1]))
    command = ["train", "--data", "crops", "--folds", 2, "--steps", 4, "--init", "default"]
    python("-c", STOP_IN_SECOND_FOLD, *command, "-o", "run", "--threads", 1, status=130)


def make_evaluation(mask, grid):
    """Four references; predictions with a hole, an island, an empty side, a gap and an extra."""
    for shift, case in enumerate("abcd"):
        truth = np.roll(mask, shift, axis=2)
        pred = np.roll(mask, 1, axis=shift % 3)
        if case == "a":
            truth[30:35, 30:35, 30:35] = pred[30:35, 30:35, 30:35] = 17
            pred[32, 32, 32], pred[60, 70, 30] = 0, 53
        if case == "c":
            pred[pred == 53] = 0
        save(f"evaluation/gt/{case}_seg.nii.gz", truth, grid)
        save(f"evaluation/pred/{case.replace('d', 'extra')}.nii.gz", pred, grid)
        save(f"evaluation/other/{case}.nii.gz", np.roll(truth, -1, axis=1), grid)
    hipposeg(
        *("eval", "evaluation/pred", "evaluation/gt", "--versus", "evaluation/other"),
        *("--csv", "evaluation/scores.csv", "--json", "evaluation/scores.json"),
    )


def make_masks(example, models):
    """What each set of weights drew, and the layers that each architecture's weights hold."""
    hipposeg("predict", example, "-o", "masks/example.nii.gz")
    extras = ["--parts", "masks/tta-parts.nii.gz", "--probabilities", "masks/tta-soft.nii.gz"]
    hipposeg("predict", "scans/a.nii.gz", "-o", "masks/tta.nii.gz", "--tta", *extras)
    for name, weights in {
        "fine-tuned": "run/fold-0/model.safetensors",
        "miccai2012": models / "miccai2012.safetensors",
        "trcaps-4x20": models / "trcaps-4x20.safetensors",
    }.items():
        hipposeg("predict", "scans/a.nii.gz", "-o", f"masks/{name}.nii.gz", "--model", weights)
    Path("layers.json").write_text(python("-c", LIST_LAYERS))


def main(checkout, study):
    stored, example = (
        Path(__file__).resolve().parent / "stored",
        checkout / "examples/colin27.nii.gz",
    )
    os.environ["PYTHONPATH"] = str(checkout)
    study.mkdir(parents=True)
    os.chdir(study)
    data, grid = make_scans(example)
    hipposeg("predict", "scans", "-o", "cohort", status=1)
    hipposeg("bids", "raw", "derivative", "participant")
    mask = np.asarray(nib.load("cohort/a.nii.gz").dataobj)
    make_run(data, mask)
    make_evaluation(mask, grid)
    make_masks(example, checkout / "models")
    shutil.copytree(study, stored)


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
