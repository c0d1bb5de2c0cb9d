"""The named models: what they are, what they learnt from, and how they differ."""

import shutil

import numpy as np
import pytest

import hipposeg
from helpers import ROOT, assert_refused
from hipposeg.core.geometry import dice, transform
from hipposeg.models import catalogue
from hipposeg.models.backends import shared_model
from hipposeg.models.catalogue import CATALOGUE, EDITIONS
from hipposeg.models.torch_backend import TorchModel
from hipposeg.models.weights import open_weights
from hipposeg.pipeline import crop
from hipposeg.pipeline.segment import infer, segment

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


def test_a_name_gives_the_newest_edition_but_begun_work_keeps_its_own():
    first, newest = open_weights("harvard-1").digest, open_weights("Harvard").digest
    assert [catalogue.edition_of(one) for one in (first, newest)] == ["harvard-1", "harvard-2"]
    assert [catalogue.newer_edition(one) for one in (first, newest, "")] == [
        "harvard-2",
        None,
        None,
    ]
    asked = ("harvard", "harvard-2", "freesurfer")
    assert [catalogue.as_begun(name, first) for name in asked] == ["harvard-1", *asked[1:]]


@pytest.mark.parametrize("name", ["harvard", "freesurfer"])
def test_the_amygdala_lies_in_front_and_the_horn_beside(name, intact):
    frames, grid = crop.frames(intact.registration), intact.scaled.stored
    for found in segment(intact.scaled, frames, shared_model(name), grid).values():
        own, amygdala, horn = (
            transform(grid.part(one.box).voxel_to_world, np.argwhere(one.mask))
            for one in (found, *found.neighbours.values())
        )
        assert 1000 < len(amygdala) * grid.voxel_mm3 < 2500
        assert 10 < amygdala[:, 1].mean() - own[:, 1].mean() < 25
        assert abs(horn[:, 0].mean()) > abs(own[:, 0].mean())


def test_the_models_command_describes_each(cli):
    ran = cli("models")
    assert "harvard (the default)" in ran.out
    for name, entry in CATALOGUE.items():
        for fact in (name, entry.protocol, entry.figures, open_weights(name).description.licence):
            assert fact in ran.out
    assert ran.out.count("t1, t2, flair") == 2
    assert "earlier    harvard-1 (eb2336dba368c184)" in ran.out


def test_a_model_without_parts_refuses_to_give_them(cli, head):
    model = ROOT / "models" / "miccai2012.safetensors"
    ran = cli("predict", head.path, "-o", "m.nii", "--parts", "p.nii", "--model", model)
    assert_refused(ran, "no parts")
