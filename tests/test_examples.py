"""The paper's experiments: their networks keep their sizes, learn, and are scored rightly."""

import importlib
import runpy
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

from helpers import COMMAND, ROOT, rows

EXAMPLES = ROOT / "examples"


@pytest.fixture
def load(monkeypatch):
    """Import a module of `examples/`."""
    monkeypatch.syspath_prepend(EXAMPLES)
    return importlib.import_module


@pytest.fixture
def task(load):
    return load("support.digit_segmentation")


@pytest.fixture
def quick(monkeypatch, tmp_path):
    """Call a script's `main` under `--quick`, check its figures, and return its table's rows."""

    def run(main, *arguments, table="table"):
        given = ["script", "--quick", "--device", "cpu", "-o", tmp_path, *arguments]
        monkeypatch.setattr(sys, "argv", list(map(str, given)))
        main()
        (figure,), (curves,), (table,) = (
            tmp_path.glob(f"quick/*/{name}*") for name in ("figure", "curves", table)
        )
        for picture in (figure, curves):
            assert np.asarray(Image.open(picture).convert("L")).std() > 10
        return rows(table)

    return run


@pytest.fixture
def trained(load, monkeypatch):
    """The digit networks that get trained. Each must lower its loss and move every tensor."""
    digits, networks = load("support.digits"), []
    fit = digits.fit

    def checked(task, optimiser, *rest):
        def measure():
            with torch.random.fork_rng(), torch.no_grad():
                torch.manual_seed(0)
                return task.loss_of(task.data).item(), [p.clone() for p in network.parameters()]

        network = optimiser.network
        loss_before, before = measure()
        history = fit(task, optimiser, *rest)
        loss_after, after = measure()
        assert loss_after < loss_before
        assert not any(map(torch.equal, before, after))
        networks.append(network)
        return history

    monkeypatch.setattr(digits, "fit", checked)
    return networks


def script(name):
    return lambda: runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")


def sizes(table):
    return {row["model"]: int(row["parameters"]) for row in table}


def test_the_hippocampus_table_tells_good_weights_from_untrained_ones(
    load, quick, cli, monkeypatch
):
    def train_here(command, **_):
        """A process of its own would spend most of its time importing torch."""
        assert command[:3] == COMMAND
        ran = cli(*command[3:])
        assert ran.code == 0, ran.err

    hippocampus = load("hippocampus")
    monkeypatch.setattr(hippocampus, "subprocess", SimpleNamespace(run=train_here, DEVNULL=None))
    for name, file in {"compact": "decathlon", "trcaps-4x20": "trcaps-4x20"}.items():
        start = ["--init", ROOT / "models" / f"{file}.safetensors", "--learning-rate", 1e-6]
        monkeypatch.setitem(hippocampus.MODELS, name, start)
    table = quick(
        hippocampus.main,
        "--steps",
        1,
        "--batch-size",
        1,
        "--models",
        "compact",
        "trcaps-4x20",
        "unet-3x7",
    )
    assert sizes(table) == {"compact": 446_419, "trcaps-4x20": 3_021_058, "unet-3x7": 1_140_482}
    compact, paper, untrained = table
    assert [row["people"] for row in table] == ["1"] * 3
    for row in (compact, paper):
        assert float(row["dice"]) > 80
        assert float(row["slices_right"]) > 80
    # Only `compact` has no way round the traceback.
    assert float(compact["dice_flat_traceback"]) < 20 < 70 < float(paper["dice_flat_traceback"])
    assert (float(untrained["dice"]) < 40, untrained["slices_right"]) == (True, "")


def test_noisy_mnist_trains_its_five_models_once(quick, trained):
    table = quick(script("noisy_mnist"), "--noise", 0.1)
    assert quick(script("noisy_mnist"), "--noise", 0.1) == table
    assert sizes(table) == {
        "Tr-CapsNet-7, λ1 = 1": 2_894_507,
        "Tr-CapsNet-9, λ1 = 2": 3_320_491,
        "Tr-CapsNet-9, λ1 = 1": 3_320_491,
        "Tr-CapsNet-11, λ1 = 1": 4_278_955,
        "U-Net-6": 2_363_755,
    }
    assert len(trained) == 5


def test_a_tr_capsnet_learns_to_segment_and_recognise(load, quick, task, trained, monkeypatch):
    occlusion = load("occlusion")
    monkeypatch.setattr(occlusion, "PUBLISHED", {task.Model(9, 2): (0, 0)})
    (row,) = quick(occlusion.main, "--steps", 80, "--noise", 0.2, "--repeats", 1)
    digits = occlusion.zeros_and_eights(load("support.digits").load(None, "t10k", "cpu"))
    whole = task.predicted(trained[0], task.noisy_for_test(digits, 0.2))
    dice = task.scores(whole, task.truth_of(digits).numpy())["dice"]
    assert dice > max(90, float(row["dice"]))
    present = trained[0](digits.images).lengths > 0.5
    assert present.tolist() == [[True, True, False], [True, False, True]] * 2


def test_each_reading_of_the_occlusion_test_is_scored_by_its_own_truth(
    load, quick, task, monkeypatch
):
    """A stand-in that marks exactly the ink it is shown must lose exactly the hidden ink."""
    digits = load("occlusion").zeros_and_eights(load("support.digits").load(None, "t10k", "cpu"))
    monkeypatch.setattr(
        task, "predicted", lambda _, images: task.truth_of(digits._replace(images=images)).numpy()
    )
    options = ("--steps", 1, "--batch-size", 1, "--noise", 0, "--repeats", 1)
    table = quick(script("occlusion"), *options, table="readings")
    assert [row["model"] for row in table[:3]] == [
        "Tr-CapsNet-9, λ1 = 2",
        "Tr-CapsNet-9, λ1 = 3",
        "U-Net-6",
    ]
    assert len(table) == 3 * 6 * 2
    assert sorted(table, key=lambda row: float(row["distance"])) == table
    by_truth = {row["hidden_ink_counts"].lower(): row for row in table if row["hidden_rows"] == "4"}
    assert float(by_truth["false"]["dice"]) == 100
    for digit, ink in zip("08", digits.images[:2, 0].numpy() > 0.5, strict=True):
        shown = ink.sum() - ink[12:16].sum()
        dice = float(by_truth["true"][f"dice_{digit}"])
        assert dice == pytest.approx(200 * shown / (shown + ink.sum()))


def test_the_classifier_learns(quick, trained):
    (row,) = quick(script("capsnet_classifier"), "--steps", 5, "--batch-size", 8)
    assert int(row["parameters"]) == 8_215_568  # Sabour et al. give 8.2M
    assert float(row["test_accuracy"]) >= 30  # chance is 10


def test_digit_scores_worked_out_on_paper(task):
    truth = np.zeros((2, 5, 5), int)
    truth[0, 1:4, 1:4], truth[1, 2, 1:4] = 1, 2
    pred = truth.copy()
    pred[0, 2, 2], pred[1, 0, 0] = 0, 2  # a hole in the first digit, a speck beside the second
    assert task.scores(pred, truth) == pytest.approx(
        {
            "pixel_accuracy": 100 * 48 / 50,
            "ink_accuracy": 100 * 11 / 12,
            "mean_class_accuracy": 100 * (37 / 38 + 8 / 9 + 1) / 3,
            "dice": 100 * (16 / 17 + 6 / 7) / 2,
        }
    )
    assert task.count_holes(pred, truth) == 1
