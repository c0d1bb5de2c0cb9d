"""The named models: what they are, what they learnt from, and how they differ."""

import shutil

import numpy as np
import pytest

import hipposeg
from hipposeg.core.geometry import dice
from hipposeg.models.catalogue import CATALOGUE, EDITIONS
from hipposeg.models.torch_backend import TorchModel
from hipposeg.models.weights import open_weights
from hipposeg.pipeline import crop
from hipposeg.pipeline.segment import infer

FREE_FOR_ANY_USE = {"decathlon", "head_maps", "hcp_more", "freesurfer", "labels"}  # and hcp/'s two


@pytest.mark.parametrize("edition", EDITIONS, ids=lambda edition: edition.name)
def test_an_edition_stands_for_its_weights_for_good(edition):
    weights = open_weights(edition.name)
    assert (weights.digest, weights.name) == (edition.digest, edition.model)
    assert weights.warning_levels == edition.warning_levels
    assert (weights.description.arch, weights.description.has_parts) == ("compact", True)
    runs = weights.description.training
    assert {data["name"] for run in runs for data in run["data"]} <= FREE_FOR_ANY_USE


@pytest.mark.parametrize("name", CATALOGUE)
def test_the_traceback_carries_the_result(name, intact):
    model, frames = TorchModel.load(open_weights(name)), [crop.frames(intact.registration)["left"]]
    (whole,) = infer(intact.scaled, frames, model)
    model.network.flat_traceback = True
    (flat,) = infer(intact.scaled, frames, model)
    assert whole.mask.sum() > 2000
    assert dice(whole.mask, flat.mask) < 0.3


def test_the_protocols_differ_in_size_as_their_labels_do(head):
    found = [hipposeg.predict(head.path, model=m) for m in ("decathlon", None, "FreeSurfer")]
    assert (np.diff([one.left_mm3 + one.right_mm3 for one in found]) > 500).all()
    assert [one.status for one in found] == ["ok"] * 3


def test_a_file_wins_over_a_name_and_an_unknown_name_lists_the_others(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(CATALOGUE["decathlon"].path, "harvard")
    assert (open_weights("harvard").name, open_weights().name) == ("decathlon", "harvard")
    with pytest.raises(hipposeg.HipposegError, match="harvard, freesurfer, decathlon"):
        open_weights("default")


def test_the_models_command_describes_each(cli):
    ran = cli("models")
    assert "harvard (the default)" in ran.out
    for name, entry in CATALOGUE.items():
        for fact in (name, entry.protocol, entry.figures, open_weights(name).description.licence):
            assert fact in ran.out
    assert ran.out.count("t1, t2, flair") == 2
