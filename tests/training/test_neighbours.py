"""`train` learns the amygdala and the horn from labels that have them, and keeps what it knew."""

import json
from pathlib import Path

import numpy as np
from scipy import ndimage

from helpers import rows, save
from hipposeg.models.weights import open_weights
from hipposeg.training import run
from hipposeg.training.dataset import gather

TRAIN = ["train", "--data", "d", "--steps", 1, "-o", "run"]


def write_heads(head, labels):
    for i in range(2):
        save(f"d/images/{i}.nii", head.data + i, head.grid)
        save(f"d/labels/{i}.nii", labels, head.grid)


def with_amygdalae(head):
    """The mask, with a cap in front of each hippocampus under FreeSurfer's number."""
    labels = head.mask.copy()
    for number in (17, 53):
        own = head.mask == number
        own[:, : np.nonzero(own)[1].max() - 2] = False
        labels[ndimage.binary_dilation(own, iterations=2) & (labels == 0)] = number + 1
    return labels


def test_a_model_draws_the_neighbours_that_its_labels_have(cli, head):
    labels = with_amygdalae(head)
    write_heads(head, labels)
    ran = cli(*TRAIN, "--init", "decathlon")
    assert "will draw the amygdala too" in ran.out
    assert open_weights("run/model.safetensors").description.structures == (
        "hippocampus",
        "amygdala",
    )
    assert {(bool(r["amygdala_dice"]), r["horn_dice"]) for r in rows("run/cv.csv")} == {(True, "")}
    left = gather([Path("d")], None, Path("run/cache")).cases[0].patches[0].load()
    assert 0.9 < left.neighbours["amygdala"].sum() / 255 / (8 * (labels == 18).sum()) < 1.1

    settings = json.loads(Path("run/settings.json").read_text())
    del settings["neighbours"]  # as a release that knew none stored it
    Path("run/settings.json").write_text(json.dumps(settings))
    for name in ("scores.json", "model.safetensors"):
        Path("run/fold-0", name).unlink()
    assert cli(*TRAIN, "--init", "decathlon").code == 0
    assert open_weights("run/model.safetensors").description.structures == ("hippocampus",)


def test_the_starting_weights_label_the_neighbours_that_the_labels_lack(cli, head, monkeypatch):
    loaded, real = [], run.completed
    monkeypatch.setattr(run, "completed", lambda *a: loaded.append(real(*a)) or loaded[-1])
    write_heads(head, head.mask)
    assert cli(*TRAIN, "--init", "harvard").code == 0
    assert open_weights("run/model.safetensors").description.neighbours == ("amygdala", "horn")
    assert [900 < patch.neighbours["amygdala"].sum() / 255 < 2500 for patch in loaded] == [True] * 4
