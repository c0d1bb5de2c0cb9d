"""A run's flags, and the folder that lets it resume."""

import json
import re
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import torch

from helpers import assert_refused, rows, save, write_crops
from hipposeg.cli import train, train_output
from hipposeg.models.weights import open_weights
from hipposeg.training import dataset, loop, task
from hipposeg.training.run import Run
from hipposeg.training.settings import Pace, Settings

TRAIN = ["train", "--data", "d"]
QUICK = [*TRAIN, "--steps", 1, "--init", "decathlon", "-o", "run"]


@pytest.fixture
def data(head, tmp_path):
    return write_crops(tmp_path / "d", head, "ab")


def write_heads(head):
    for i in range(2):
        save(f"d/images/{i}.nii", head.data + i, head.grid)
        save(f"d/labels/{i}.nii", head.mask, head.grid)


def test_flags_reach_the_steps_the_settings_and_the_weights(cli, data, monkeypatch):
    shapes, real = [], task.segmentation_loss
    monkeypatch.setattr(
        task, "segmentation_loss", lambda *a: shapes.append(len(a[1].crops)) or real(*a)
    )
    Path("run").mkdir()
    for name in ("Thumbs.db", ".DS_Store", "desktop.ini"):
        Path("run", name).touch()
    ran = cli(*QUICK, "--batch-size", 3, "--contrast", "any")
    assert (ran.code, shapes) == (0, [3])
    assert ("nan" in ran.out, "±" in ran.out) == (False, False)  # one hippocampus is held out
    settings = json.loads(Path("run/settings.json").read_text())
    assert (settings["batch_size"], settings["contrast"]) == (3, "any")
    assert "t2" in open_weights("run/model.safetensors").description.contrasts
    assert_refused(cli(*QUICK, "--contrast", "any"), "batch_size")
    assert cli(*QUICK, "--learning-rate", 0).code == 2

    assert cli(*TRAIN, "--steps", 1, "--init", "run/model.safetensors", "-o", "next").code == 0
    assert json.loads(Path("next/settings.json").read_text())["contrast"] == "any"


def test_a_run_keeps_its_names_and_leaves_out_what_it_skipped(cli, head, data):
    assert cli(*QUICK).code == 0
    scores = rows("run/cv.csv")
    for kind in ("images", "labels"):
        (data / kind / "a.nii.gz").rename(data / kind / "z.nii.gz")
    Path("run/fold-0/scores.json").unlink()
    assert cli(*QUICK).code == 0
    assert rows("run/cv.csv") == scores

    write_crops(data, head, "zbc")
    ran = cli(*QUICK)
    assert "other data: it began without c" in ran.err
    Path("run/skipped.csv").write_text("file,reason\nd/labels/c.nii.gz,it has no scan\n")
    assert "c.nii.gz: the run began without it" in cli(*QUICK).out


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs Linux's /proc")
def test_a_resumed_run_does_not_keep_its_checkpoint_mapped(cli, data, monkeypatch):
    mapped, real = {}, loop.Optimiser.step

    def step(self, loss, number):
        if number == 1 and not mapped:
            mapped[number] = None
            raise KeyboardInterrupt
        if number:
            mapped[number] = "checkpoint.safetensors" in Path("/proc/self/maps").read_text()
        real(self, loss, number)

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(loop.Optimiser, "step", step)
    command = ["train", "--data", "d", "--steps", 2, "--init", "decathlon"]
    assert [cli(*command).code for _ in range(2)] == [130, 0]
    assert mapped == {1: False}


@pytest.mark.parametrize("kind", ["heads", "crops"])
def test_a_fine_tune_keeps_its_parts_and_is_scored_beside_its_start(cli, head, kind, monkeypatch):
    if kind == "heads":
        write_heads(head)
    else:
        for path in (write_crops(Path("d"), head, "ab") / "labels").iterdir():
            label = nib.load(path)
            save(path, (np.asarray(label.dataobj) > 0).astype(np.uint8), label.affine)
    batches, real = [], task.segmentation_loss
    monkeypatch.setattr(task, "segmentation_loss", lambda *a: batches.append(a[1]) or real(*a))
    ran = cli(*QUICK, "--learning-rate", 0.1)
    assert open_weights("run/model.safetensors").description.has_parts
    (batch,) = batches
    along = batch.labels[:, :2].sum((0, 2, 4))
    front, back = along @ torch.arange(56.0) / along.sum(1)
    assert (bool(batch.has_parts.all()), bool(front > back + 5)) == (True, True)

    table = rows("run/cv.csv")
    assert all(float(row["start_dice"]) > max(0.8, float(row["dice"])) for row in table)
    start = np.mean([float(row["start_dice"]) for row in table])
    printed = re.search(r"dice, starting model +([\d.]+)", ran.out)
    assert float(printed[1]) == pytest.approx(start, abs=1e-3)
    assert "The starting model did better" in ran.err


def test_borrowed_parts_give_a_new_model_parts_on_labels_without_any(cli, head):
    write_heads(head)
    ran = cli("train", "--data", "d", "--steps", 1, "-o", "run", "--borrow-parts")
    assert open_weights("run/model.safetensors").description.has_parts
    assert "starting model" not in ran.out


def test_a_run_keeps_the_defaults_of_the_device_that_it_began_on(cli, data, monkeypatch):
    command = ["train", "--data", "d", "--init", "decathlon", "--device", "cpu"]
    monkeypatch.setattr(train, "CPU_PACE", on_cpu := Pace(1, 9, 2))
    monkeypatch.setattr(train, "GPU_PACE", on_gpu := Pace(3, 9, 1))
    for name, first, then in (("a", on_cpu, on_gpu), ("b", on_gpu, on_cpu)):
        for pace in (first, then):
            monkeypatch.setattr(train, "pace_of", lambda _, pace=pace: pace)
            ran = cli(*command, "-o", name)
            assert (ran.code, f"of {first.batch_size} crops, should take" in ran.out) == (0, True)
            Path(name, "fold-0/model.safetensors").unlink()
        settings = json.loads(Path(name, "settings.json").read_text())
        assert (settings["batch_size"], settings["steps"]) == first[::2]
    assert_refused(cli(*command, "-o", "a", "--steps", 3), "(steps)")


def test_the_forecast_counts_the_steps_that_are_left(monkeypatch, capsys, tmp_path):
    now = [0.0]
    monkeypatch.setattr(train_output.time, "monotonic", lambda: now[0])
    (tmp_path / "fold-0").mkdir()
    (tmp_path / "fold-0/model.safetensors").touch()
    run = Run(tmp_path, Settings("compact", 1000, 0, 0.5, 0.01, folds=3), [])
    forecast = train_output.Forecast(run, None)
    for step in range(601, 620):  # resumed, after a slow start, at a second a step
        now[0] = step
        forecast.on_step(step)
    (line,) = capsys.readouterr().out.splitlines()
    assert ("3 model(s)" in line, "about 40 minutes" in line) == (True, True)


def test_workers_prepare_the_same_cases_in_the_same_order(head, tmp_path, monkeypatch):
    folder = write_crops(tmp_path / "d", head, "abcdef")
    (folder / "labels/b.nii.gz").write_text("damaged")
    found = []
    for cores in (1, 2):
        monkeypatch.setattr(dataset.threads, "available", lambda cores=cores: cores)
        made = dataset.gather([folder], None, tmp_path / str(cores))
        images = [case.patches[0].load().image.tobytes() for case in made.cases]
        found.append(([case.pair for case in made.cases], images, made.skipped))
        monkeypatch.setattr(dataset, "prepare_case", None)  # workers have their own
    assert (found[0] == found[1], len(made.cases), len(made.skipped)) == (True, 5, 1)
