import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import hipposeg
from helpers import assert_refused, rows, save, save_minc, write_crops
from hipposeg.core.geometry import translation
from hipposeg.models.weights import open_weights
from hipposeg.training import loop, task
from hipposeg.training.dataset import gather

NAMES = [f"hippocampus_00{n}" for n in range(1, 7)]


@pytest.fixture(scope="module")
def crops(head, tmp_path_factory):
    return write_crops(tmp_path_factory.mktemp("crops"), head, NAMES, "imagesTr", "labelsTr")


def test_cross_validation_fills_the_run_folder(cli, crops, head, last_curves):
    command = [
        "train",
        "--data",
        crops,
        "--folds",
        3,
        "--steps",
        2,
        "--init",
        "decathlon",
        "-o",
        "run",
    ]
    assert cli(*command, "--fold", 1).code == 0
    assert {row["fold"] for row in rows("run/cv.csv")} == {"1"}
    first = Path("run/fold-1/model.safetensors").stat().st_mtime_ns
    ran = cli(*command)
    assert (ran.code, "±" in ran.out) == (0, True)
    assert Path("run/fold-1/model.safetensors").stat().st_mtime_ns == first

    table = rows("run/cv.csv")
    assert list(table[0])[:5] == ["case", "subject", "fold", "side", "dice"]
    assert sorted(row["case"] for row in table) == NAMES
    assert len({(row["subject"], row["fold"]) for row in table}) == 3
    assert min(float(row["dice"]) for row in table) > 0.8
    cases = json.loads(Path("run/splits.json").read_text())["cases"]
    for row in table:
        weights = open_weights(f"run/fold-{row['fold']}/model.safetensors")
        trained_on = weights.description.training[-1]["scans"]
        assert (len(trained_on), cases[row["case"]]["scan"] in trained_on) == (4, False)
    last_curves()
    assert Image.open("run/curves.png").width > 500
    assert (
        head.agreement(hipposeg.predict(head.path, model="run/model.safetensors", force=True).mask)
        > 0.8
    )

    before = Path("run/model.safetensors").read_bytes()
    assert_refused(cli(*command, "--seed", 1), "other settings (seed)")
    assert Path("run/model.safetensors").read_bytes() == before
    ran = cli(
        "train", "--data", crops, "--steps", 1, "--init", "run/model.safetensors", "-o", "again"
    )
    assert "--init was trained on 1 of the people scored" in ran.err


# Dies as by kill -9, in the third step, with a checkpoint of the second.
KILLED = """
import os
from hipposeg.cli.app import main
from hipposeg.training import loop

step = loop.Optimiser.step
loop.Optimiser.step = lambda self, loss, n: step(self, loss, n) if n < 2 else os._exit(137)
loop.CHECKPOINT_SECONDS = 0
main()
"""


def test_a_killed_run_resumes_to_the_very_same_weights(cli, crops):
    command = ["train", "--data", str(crops), "--steps", "5", "--device", "cpu", "-o"]
    assert subprocess.call([sys.executable, "-c", KILLED, *command, "killed"]) == 137
    assert Path("killed/fold-0/checkpoint.safetensors").exists()
    assert not Path("killed/fold-0/model.safetensors").exists()
    assert [cli(*command, name).code for name in ("killed", "whole")] == [0, 0]
    resumed, whole = (Path(name, "model.safetensors").read_bytes() for name in ("killed", "whole"))
    assert resumed == whole


def test_resuming_repeats_no_step(cli, crops, monkeypatch):
    steps, real = [], loop.Optimiser.step

    def step(self, loss, number):
        steps.append(number)
        if steps == [0, 1, 2]:
            raise KeyboardInterrupt
        real(self, loss, number)

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(loop.Optimiser, "step", step)
    codes = [
        cli("train", "--data", crops, "--steps", 4, "--arch", "trcaps-2x6").code for _ in range(2)
    ]
    assert (codes, steps) == ([130, 0], [0, 1, 2, 2, 3])


def test_training_from_scratch_learns(cli, crops):
    assert cli("train", "--data", crops, "--steps", 40, "-o", "run").code == 0
    assert min(float(row["dice"]) for row in rows("run/cv.csv")) > 0.5


def test_clear_errors(cli, crops, head, tmp_path, monkeypatch):
    def fails(*arguments):
        ran = cli("train", "--steps", 1, *arguments)
        assert ran.code == 1
        return ran.err

    (tmp_path / "nothing").mkdir()
    assert "no scan and label pairs" in fails("--data", "nothing")
    assert "come from 3, and 10 folds need 10" in fails("--data", crops, "--folds", 10)
    assert "no training run" in fails("--data", crops, "-o", crops)
    assert "harvard, freesurfer, decathlon" in fails("--data", crops, "--init", "default")
    assert "Leave out --arch" in fails("--data", crops, "--init", "decathlon", "--arch", "unet-3d")
    assert cli("train", "--data", crops, "--folds", 3, "--fold", 3).code == 2
    monkeypatch.setattr(
        task, "segmentation_loss", lambda output, *_: output.logits.sum() * torch.nan
    )
    assert "NaN" in fails("--data", crops, "-o", "run")
    assert not Path("run/model.safetensors").exists()
    assert "other data" in fails("--data", write_crops(tmp_path / "more", head, "abc"), "-o", "run")


def test_one_scan_under_two_names_is_used_once(crops, head, tmp_path):
    dataset = gather([crops, write_crops(tmp_path, head, ["alias"])], None, tmp_path, keep=False)
    assert len(dataset.cases) == 6
    assert [s.reason for s in dataset.skipped] == ["it is a copy of case hippocampus_001"]


def test_labels_that_do_not_overlay_are_named_and_left_out(cli, head, tmp_path):
    # Off centre in its grid, as real heads are, so that a flipped label misses.
    data, mask = head.data[2:], head.mask[2:]
    labels = {
        "binary": (mask > 0).astype(np.uint8),
        "numbered": mask,
        "flipped": (mask[::-1] > 0).astype(np.uint8),
        "shifted": np.roll(mask, 3, axis=1),
        "far": np.roll(mask, 15, axis=2),
        "swapped": np.where(mask, 70 - mask, 0).astype(np.uint8),
        "empty": 0 * mask,
    }
    for i, (name, label) in enumerate(labels.items()):
        save(f"d/images/{name}.nii", data + i, head.grid)
        save(f"d/labels/{name}.nii", label, head.grid)
    lines = cli("train", "--data", "d", "--dry-run").out.splitlines()
    assert [line.split()[1] for line in lines if line.startswith("pair")] == ["binary", "numbered"]
    for name in ("flipped", "shifted", "far", "swapped"):
        assert any(f"{name}.nii: the label does not overlay" in line for line in lines)
    assert [path.name for path in tmp_path.iterdir()] == ["d"]


def test_a_harp_download_trains_with_its_float_labels_on_their_own_grids(cli, head, tmp_path):
    for i in range(2):
        case = f"ADNI_002_S_000{i}_123"
        save_minc(tmp_path / "harp" / f"{case}_ACPC.mnc", head.data + i, head.grid)
        for side, label in (("L", 17), ("R", 53)):
            values = (head.mask[10:, 20:] == label) + np.float32(26896.988)
            save(f"harp/{case}_{side}.nii", values, head.grid @ translation((10, 20, 0)))
    assert (
        cli(
            "train",
            "--data",
            "harp",
            "--folds",
            2,
            "--steps",
            1,
            "--init",
            "decathlon",
            "-o",
            "run",
        ).code
        == 0
    )
    table = rows("run/cv.csv")
    assert [row["side"] for row in table] == ["left", "right"] * 2
    assert float(table[1]["gt_mm3"]) == pytest.approx(8 * (head.mask == 53).sum())
    assert min(float(row["dice"]) for row in table) > 0.8
    assert open_weights("run/model.safetensors").description.has_parts  # as it had at the start


def test_a_subject_in_another_letter_case_is_the_same_person(crops, tmp_path):
    lines = [
        f"{crops}/imagesTr/{n}.nii.gz,{crops}/labelsTr/{n}.nii.gz,{who}"
        for n, who in zip(NAMES, "aAb", strict=False)
    ]
    (tmp_path / "m.csv").write_text("\n".join(["scan,label,subject", *lines]))
    cases = gather([tmp_path / "m.csv"], None, tmp_path, keep=False).cases
    assert [case.pair.subject for case in cases] == ["a", "a", "b"]
