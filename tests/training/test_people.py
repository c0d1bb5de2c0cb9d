"""One brain is never on both sides of a fold, and no two people are merged without a word."""

import nibabel as nib
import numpy as np
import pytest

from helpers import save, write_crops
from hipposeg.training import people
from hipposeg.training.dataset import Dataset, gather, split


def gathered(*sources):
    return gather(sources, None, sources[0], keep=False)


def test_the_same_voxels_in_another_form_are_one_case_and_one_person(head, tmp_path):
    write_crops(tmp_path, head, ["a", "b_visit2", "c"])
    for kind, gain in (("images", 1.7), ("labels", 1)):
        image = nib.load(tmp_path / kind / "a.nii.gz").as_reoriented([[1, -1], [0, 1], [2, -1]])
        save(
            tmp_path / kind / "b.mgz",
            image.get_fdata(dtype="f4") * gain,
            image.affine,
            nib.MGHImage,
        )
    dataset = gathered(tmp_path)
    assert {c.pair.case: c.pair.subject for c in dataset.cases} == {
        "a": "a",
        "b_visit2": "a",
        "c": "c",
    }
    assert [s.reason for s in dataset.skipped] == ["it is a copy of case a"]
    assert dataset.guessed_people == ["a, b_visit2 are taken for one person, a"]


def test_an_id_in_two_unicode_forms_is_one_person():
    names = ["Müller", "Mu\u0308ller", "Muller"]
    assert [*people.one_name_each(names, "xyz").values()] == ["Müller", "Müller", "Muller"]


def test_people_who_are_merged_by_a_guess_are_named(head, tmp_path):
    names = ["CON_M01", "CON_M02", "sub-1_ses-1", "sub-1_ses-2", "sub-2_a", "sub-2_b", "sub-3", "x"]
    write_crops(tmp_path / "one", head, names)
    for kind in ("images", "labels"):  # another study that also has a sub-3
        (tmp_path / "two" / kind).mkdir(parents=True)
        (tmp_path / "one" / kind / "x.nii.gz").rename(tmp_path / "two" / kind / "sub-3.nii.gz")
    guesses = gathered(tmp_path / "one", tmp_path / "two").guessed_people
    assert [line.split()[-1] for line in guesses] == ["CON", "sub-2", "sub-3"]


def test_a_rescan_looks_alike_and_the_other_side_does_not(head):
    fine = head.data.repeat(2, 0).repeat(2, 1).repeat(2, 2) / 100
    left, right = (image[40:88, 72:140, 30:90] for image in (fine, fine[::-1]))
    noise = np.random.default_rng(0).normal(0, 0.05, left.shape)
    rescan = np.sqrt(left) * np.linspace(0.8, 1.2, 60) + noise
    vectors = [people.fingerprint(patch) for patch in (left, right, rescan)]
    assert people.look_alikes("abc", vectors) == [("a", "c")]


@pytest.mark.parametrize("folds", [None, 2, 3])
def test_people_who_look_alike_share_a_fold(head, tmp_path, folds):
    cases = gathered(write_crops(tmp_path, head, "abcde")).cases
    for seed in range(8):
        groups = split(Dataset(cases, [], look_alikes=[("a", "d"), ("e", "d")]), folds, seed)
        assert all(len({*"ade"} & {*group}) in (0, 3) for group in groups)
        assert not folds or sorted(p for group in groups for p in group) == [*"abcde"]
