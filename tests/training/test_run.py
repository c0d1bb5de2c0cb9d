"""A run's flags, and the folder that lets it resume."""

import json
from pathlib import Path

import pytest

from helpers import assert_refused, rows, save, write_crops
from hipposeg.models.weights import open_weights
from hipposeg.training import loop

TRAIN = ["train", "--data", "d"]
QUICK = [*TRAIN, "--steps", 1, "--init", "decathlon", "-o", "run"]


@pytest.fixture
def data(head, tmp_path):
    return write_crops(tmp_path / "d", head, "ab")


def test_flags_reach_the_steps_the_settings_and_the_weights(cli, data, monkeypatch):
    shapes, real = [], loop.segmentation_loss
    monkeypatch.setattr(
        loop, "segmentation_loss", lambda *a: shapes.append(len(a[1].crops)) or real(*a)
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
    assert [
        cli(*TRAIN, "--steps", 2, "--init", "decathlon", "-o", "run").code for _ in range(2)
    ] == [130, 0]
    assert mapped == {1: False}


def test_borrowed_parts_keep_a_model_s_parts_on_labels_without_any(cli, head):
    for i in range(2):
        save(f"d/images/{i}.nii", head.data + i, head.grid)
        save(f"d/labels/{i}.nii", head.mask, head.grid)
    assert cli(*QUICK, "--borrow-parts").code == 0
    assert open_weights("run/model.safetensors").description.has_parts
