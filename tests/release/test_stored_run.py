"""A training run that the release left in mid-fold resumes, and its weights train further."""

import json
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from helpers import assert_refused, rows
from release.support import SCAN, STORED, WEIGHTS_DIGEST, agreement, assert_same_columns, contents

BEGUN_WITH = [
    "train",
    "--data",
    "crops",
    "--folds",
    2,
    "--steps",
    4,
    "--init",
    "decathlon",
    "-o",
    "run",
]


def read(path):
    """A safetensors file's tensors and metadata."""
    content = Path(path).read_bytes()
    with safetensors.safe_open(path, "np") as file:
        return safetensors.numpy.load(content), file.metadata()


def mark_checkpoint(path):
    """Give it losses and a bias that training afresh could not give. Returns that bias by name."""
    tensors, metadata = read(path)
    history = json.loads(metadata["history"]) | {"losses": [7.0, 8.0, 9.0]}
    name = min(name for name in tensors if name.startswith("network.") and name.endswith("bias"))
    tensors[name] = tensors[name] + np.float32(0.1)
    safetensors.numpy.save_file(tensors, path, metadata | {"history": json.dumps(history)})
    return name.removeprefix("network."), tensors[name]


def test_a_stopped_run_goes_on_from_its_checkpoint(cli, study):
    name, bias = mark_checkpoint("run/fold-1/checkpoint.safetensors")
    done = contents("run/fold-0", "[!.]*")
    assert_refused(cli(*BEGUN_WITH, "--seed", 1), "seed")
    ran = cli(*BEGUN_WITH)
    assert ran.code == 0, ran.err

    assert contents("run/fold-0", "[!.]*") == done
    losses = json.loads(Path("run/fold-1/history.json").read_text())["losses"]
    assert (losses[:3], len(losses)) == ([7, 8, 9], 4)
    np.testing.assert_allclose(read("run/fold-1/model.safetensors")[0][name], bias, atol=0.01)

    assert_same_columns("run/cv.csv", STORED / "run" / "cv.csv")
    *first, last = rows("run/cv.csv")
    for new, old in zip(first, rows(STORED / "run" / "cv.csv"), strict=True):
        assert old.items() <= new.items()
    assert (last["case"], last["subject"], last["fold"]) == ("sub-02_ses-1", "sub-02", "1")
    assert float(last["dice"]) > 0.8
    assert Path("run/skipped.csv").read_text().startswith("file,reason")
    assert Path("run/curves.png").read_bytes() != (STORED / "run" / "curves.png").read_bytes()

    trained = json.loads(read("run/model.safetensors")[1]["training"])[-1]
    assert (trained["settings"]["init"], len(trained["scans"])) == (WEIGHTS_DIGEST, 3)
    assert cli("predict", SCAN, "-o", "m.nii", "--model", "run/model.safetensors").code == 0
    assert agreement("m.nii", STORED / "cohort" / "a.nii.gz") > 0.85


def test_released_weights_train_further_under_every_flag(cli, study):
    start = "run/fold-0/model.safetensors"
    ran = cli(
        *("train", "--data", "crops", "--output", "more", "--init", start, "--arch", "compact"),
        *("--folds", 2, "--fold", 1, "--labels", "1,2", "--steps", 1, "--seed", 3),
        *("--margin-weight", 0.25, "--learning-rate", 0.001, "--licence", "CC0"),
        *("--device", "cpu", "--threads", 1),
    )
    assert ran.code == 0, ran.err
    assert [path.name for path in Path("more").glob("fold-*")] == ["fold-1"]
    settings = json.loads(Path("more/settings.json").read_text())
    asked = {"arch": "compact", "folds": 2, "labels": [1, 2], "steps": 1, "seed": 3}
    asked |= {"margin_weight": 0.25, "learning_rate": 0.001, "licence": "CC0"}
    assert {name: settings[name] for name in asked} == asked
    metadata = read("more/fold-1/model.safetensors")[1]
    assert json.loads(metadata["training"])[:-1] == json.loads(read(start)[1]["training"])
    assert metadata["licence"] == "CC0"


def test_a_dry_run_lists_each_source_and_writes_nothing(cli, tmp_path):
    ran = cli("train", "--data", STORED / "crops", "--data", STORED / "crops", "--dry-run")
    assert (ran.code, "3 pairs from 2 people; 3 skipped" in ran.out) == (0, True)
    assert list(tmp_path.iterdir()) == []
