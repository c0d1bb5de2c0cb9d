"""Pairing goes by names alone, so empty files will do."""

import pytest

from hipposeg import HipposegError
from hipposeg.evaluation.pairing import match

ADNI = "ADNI_002_S_0295_MR_{}_S{}_I{}.nii"


def paired(folder, preds, truths):
    for name in [f"pred/{name}" for name in preds] + [f"gt/{name}" for name in truths]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    matches, unpaired, _ = match(folder / "pred", folder / "gt")
    return [
        tuple(
            " ".join(f.relative_to(folder / root).as_posix() for f in files.values())
            for root, files in (("pred", m.pred), ("gt", m.truth))
        )
        for m in matches
    ], [file.name for file in unpaired]


@pytest.mark.parametrize(
    "pairs",
    [
        [("s1_0000.nii.gz", "s1.nii.gz"), ("s2.nii", "s2_0000.nii")],
        [("p_0000.nii", "p_0000.nii"), ("p_0001.nii", "p_0001.nii")],
        [("Mu\u0308ller.nii", "MÜLLER_seg.nii")],
        [("s1/anat/mprage.nii", "s1.nii"), ("s2/anat/mprage.nii", "s2_aseg.mgz")],
        [(f"sub-A_0{n}_seg-hipposeg_dseg.nii", f"sub-A_0{n}_space-T1w_dseg.nii") for n in (1, 2)],
        [(ADNI.format("MPR", n, 5), ADNI.format("Hippocampal_Mask", n, 9)) for n in (1, 2)],
        [("ADNI_002_S_0295_77_ACPC.nii", "ADNI_002_S_0295_77_L.nii ADNI_002_S_0295_77_R.nii")],
    ],
)
def test_names_that_stand_for_one_scan(tmp_path, pairs):
    preds, truths = (" ".join(names).split() for names in zip(*pairs, strict=True))
    assert paired(tmp_path, preds, truths) == (pairs, [])


def test_other_scans_of_a_person_do_not_pair(tmp_path):
    found = paired(tmp_path, ["a.nii", "sub-1_ses-1_dseg.nii"], ["a.nii", "sub-1_ses-2_dseg.nii"])
    assert found == ([("a.nii", "a.nii"), ("", "sub-1_ses-2_dseg.nii")], ["sub-1_ses-1_dseg.nii"])


def test_a_choice_of_partners_is_refused(tmp_path):
    with pytest.raises(HipposegError, match="same case"):
        paired(tmp_path, ["sub-1.nii"], ["sub-1_space-a_dseg.nii", "sub-1_space-b_dseg.nii"])


def test_a_freesurfer_subject_is_its_aseg(tmp_path):
    volumes = ("T1", "aseg", "aparc+aseg", "orig/001", "wm")
    truths = [f"{s}/mri/{name}.mgz" for s in ("s1", "s2", "fsaverage") for name in volumes]
    assert paired(tmp_path, ["s1.nii", "s2/mri/orig.nii.gz"], truths) == (
        [("s1.nii", "s1/mri/aseg.mgz"), ("s2/mri/orig.nii.gz", "s2/mri/aseg.mgz")],
        [],
    )


def test_predictions_inside_the_reference_folder_are_no_references(tmp_path):
    paired(tmp_path, ["a.nii"], ["a.nii", "out/a_mask.nii"])
    (only,), *_ = match(tmp_path / "gt/out", tmp_path / "gt")
    assert only.truth == {None: tmp_path / "gt/a.nii"}
