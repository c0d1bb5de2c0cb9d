"""The paper's experiments: their networks keep their sizes, learn, and are scored rightly."""

import importlib
import runpy
import sys

import numpy as np
import pytest
import torch
from PIL import Image

from helpers import ROOT, rows

EXAMPLES = ROOT / "examples"


@pytest.fixture
def load(monkeypatch):
    """Import a module of `examples/`."""
    monkeypatch.syspath_prepend(EXAMPLES)
    return importlib.import_module


@pytest.fixture
def task(load, monkeypatch):
    """The digit segmentation task, with batches small enough for a test."""
    module = load("support.digit_segmentation")
    monkeypatch.setattr(module, "BATCH", 4)
    return module


@pytest.fixture
def quick(monkeypatch, tmp_path):
    """Call a script's `main` under `--quick`, check its figure, and return its table's rows."""

    def run(main, *arguments):
        given = ["script", "--quick", "--device", "cpu", "-o", tmp_path, *arguments]
        monkeypatch.setattr(sys, "argv", list(map(str, given)))
        main()
        (figure,), (table,) = (tmp_path.glob(f"quick/{name}*") for name in ("figure", "table"))
        assert np.asarray(Image.open(figure).convert("L")).std() > 10
        return rows(table)

    return run


@pytest.fixture
def trained(load, monkeypatch):
    """The digit networks that get trained. Each must lower its loss and move every tensor."""
    digits, networks = load("support.digits"), []
    train = digits.train

    def checked(network, data, loss, *settings):
        def measure():
            with torch.random.fork_rng(), torch.no_grad():
                torch.manual_seed(0)
                return loss(data.take(slice(4))).item(), [p.clone() for p in network.parameters()]

        loss_before, before = measure()
        minutes = train(network, data, loss, *settings)
        loss_after, after = measure()
        assert loss_after < loss_before
        assert not any(map(torch.equal, before, after))
        networks.append(network)
        return minutes

    monkeypatch.setattr(digits, "train", checked)
    return networks


def script(name):
    return lambda: runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")


def sizes(table):
    return {row["model"]: int(row["parameters"]) for row in table}


def test_the_hippocampus_table_tells_good_weights_from_untrained_ones(load, quick, monkeypatch):
    hippocampus = load("hippocampus")
    for name, file in {"compact": "decathlon", "trcaps-4x20": "trcaps-4x20"}.items():
        start = ["--init", ROOT / "models" / f"{file}.safetensors", "--learning-rate", 1e-6]
        monkeypatch.setitem(hippocampus.MODELS, name, start)
    table = quick(hippocampus.main, "--steps", 1, "--models", "compact", "trcaps-4x20", "unet-3x7")
    assert sizes(table) == {"compact": 446_419, "trcaps-4x20": 3_021_058, "unet-3x7": 1_140_482}
    compact, paper, untrained = table
    assert [row["people"] for row in table] == ["1"] * 3
    for row in (compact, paper):
        assert float(row["dice"]) > 80
        assert float(row["slices_right"]) > 80
    # Only `compact` has no way round the traceback.
    assert float(compact["dice_flat_traceback"]) < 20 < 70 < float(paper["dice_flat_traceback"])
    assert (float(untrained["dice"]) < 40, untrained["slices_right"]) == (True, "")


def test_noisy_mnist_trains_its_five_models(quick, task, trained):
    assert sizes(quick(script("noisy_mnist"))) == {
        "Tr-CapsNet-7, λ1 = 1": 2_894_507,
        "Tr-CapsNet-9, λ1 = 2": 3_320_491,
        "Tr-CapsNet-9, λ1 = 1": 3_320_491,
        "Tr-CapsNet-11, λ1 = 1": 4_278_955,
        "U-Net-6": 2_363_755,
    }
    assert len(trained) == 5


def test_a_tr_capsnet_learns_to_segment_and_recognise(load, quick, task, trained, monkeypatch):
    occlusion = load("occlusion")
    monkeypatch.setattr(occlusion, "MODELS", occlusion.MODELS[:1])
    (row,) = quick(occlusion.main, "--steps", 80)
    digits = occlusion.zeros_and_eights(load("support.digits").load(None, "t10k", "cpu"))
    whole = task.predicted(trained[0], task.noisy(digits.images))
    dice = task.scores(whole, task.truth_of(digits).numpy())["dice"]
    assert dice > max(90, float(row["dice"]))
    present = trained[0](digits.images).lengths > 0.5
    assert present.tolist() == [[True, True, False], [True, False, True]] * 2


def test_occlusion_counts_the_hidden_ink(load, quick, task, monkeypatch):
    """A stand-in that marks exactly the ink it is shown must lose exactly the hidden ink."""
    digits = load("occlusion").zeros_and_eights(load("support.digits").load(None, "t10k", "cpu"))
    monkeypatch.setattr(task, "NOISE_SD", 0)
    monkeypatch.setattr(
        task, "predicted", lambda _, images: task.truth_of(digits._replace(images=images)).numpy()
    )
    table = quick(script("occlusion"), "--steps", 0)
    assert list(sizes(table)) == ["Tr-CapsNet-9, λ1 = 2", "Tr-CapsNet-9, λ1 = 3", "U-Net-6"]
    assert float(table[0]["dice_visible_rows"]) == 100
    for digit, ink in zip("08", digits.images[:2, 0].numpy() > 0.5, strict=True):
        shown = ink.sum() - ink[12:16].sum()
        assert float(table[0][f"dice_{digit}"]) == pytest.approx(200 * shown / (shown + ink.sum()))


def test_the_classifier_learns(quick, trained):
    (row,) = quick(script("capsnet_classifier"), "--steps", 5)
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
            "mean_class_accuracy": 100 * (37 / 38 + 8 / 9 + 1) / 3,
            "dice": 100 * (16 / 17 + 6 / 7) / 2,
        }
    )
    assert task.count_holes(pred, truth) == 1
