"""Finding pairs goes by names alone, so empty files will do."""

import pytest

from hipposeg import HipposegError
from hipposeg.io.cases import person
from hipposeg.training.layouts import discover


def found(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    pairs, skipped = discover(folder)
    return (
        {p.case: (p.subject, *(file.name for file in p.files)) for p in pairs},
        {s.path.name: s.reason for s in skipped},
    )


def test_the_decathlon_as_downloaded(tmp_path):
    names = [
        f"{kind}Tr/hippocampus_{n}.nii.gz"
        for kind in ("images", "labels")
        for n in ("003", "004", "005")
    ]
    pairs, skipped = found(
        tmp_path,
        *names,
        "dataset.json",
        "imagesTs/hippocampus_002.nii.gz",
        "imagesTr/._hippocampus_003.nii.gz",
    )
    assert [pair[0] for pair in pairs.values()] == [
        "decathlon_002",
        "decathlon_002",
        "decathlon_003",
    ]
    assert skipped == {"hippocampus_002.nii.gz": "it has no label"}


def test_nnunet_channels(tmp_path):
    pairs, skipped = found(tmp_path, "imagesTr/a_0000.nii", "imagesTr/a_0001.nii", "labelsTr/a.nii")
    assert (pairs, list(skipped)) == ({"a": ("a", "a_0000.nii", "a.nii")}, ["a_0001.nii"])


def test_plain_folders_with_suffixes_sides_and_any_letter_case(tmp_path):
    pairs, skipped = found(
        tmp_path,
        *("Images/p1_T1w.NII.GZ", "Labels/P1_seg.nii", "Images/p2_visit2.mgz", "Labels/p3.nii"),
        *(
            "Labels/p2_visit2_L.nii",
            "Labels/p2_visit2_R.nii",
            "Images/p_0001.nii",
            "Labels/p_0001.nii",
        ),
    )
    assert pairs == {
        "p1": ("p1", "p1_T1w.NII.GZ", "P1_seg.nii"),
        "p2_visit2": ("p2", "p2_visit2.mgz", "p2_visit2_L.nii", "p2_visit2_R.nii"),
        "p_0001": ("p_0001", "p_0001.nii", "p_0001.nii"),
    }
    assert skipped == {"p3.nii": "it has no scan"}


def test_adni_pairs_by_series_and_then_by_date(tmp_path):
    def adni(kind, date, series, image):
        return f"any/{kind}/{date}_08_20/ADNI_002_S_0295_MR_{kind}_20070319_S{series}_I{image}.nii"

    pairs, skipped = found(
        tmp_path,
        *(adni("MP-RAGE", "2006-04-18", 1, 10), adni("MPR__GradWarp", "2006-04-18", 1, 11)),
        *(adni("Hippocampal_Mask_Hi", "2006-04-18", 1, 90), adni("MP-RAGE", "2007-01-01", 2, 20)),
        *(
            adni("Hippocampal_Mask_Hi", "2007-01-01", 3, 91),
            adni("Hippocampal_Mask_Hi", "2008-01-01", 4, 92),
        ),
    )
    assert sorted((p[0], p[1][-6:-4], p[2][-6:-4]) for p in pairs.values()) == [
        ("002_S_0295", "11", "90"),
        ("002_S_0295", "20", "91"),
    ]
    assert sorted(name[-6:-4] for name in skipped) == ["10", "92"]


def test_harp(tmp_path):
    case = "ADNI_013_S_0325_54666"
    labels = [f"Labels/{case}_{end}.nii" for end in ("L", "R", "CSF_L", "L_CSF")]
    pairs, skipped = found(tmp_path, f"Released/{case}_ACPC.mnc", *labels, f"Labels/{case}_L.mnc")
    assert pairs == {case: ("013_S_0325", f"{case}_ACPC.mnc", f"{case}_L.nii", f"{case}_R.nii")}
    assert len(skipped) == 3


def test_bids_with_derivatives(tmp_path):
    pairs, skipped = found(
        tmp_path,
        *(f"sub-1/ses-{s}/anat/sub-1_ses-{s}_T1w.nii.gz" for s in "ab"),
        "derivatives/lab/sub-1/ses-a/anat/sub-1_ses-a_desc-manual_dseg.nii.gz",
        "derivatives/prep/sub-1/ses-a/anat/sub-1_ses-a_desc-brain_mask.nii.gz",
        *(
            f"derivatives/lab/sub-1/ses-b/anat/sub-1_ses-b_hemi-{h}_label-hipp_mask.nii"
            for h in "LR"
        ),
    )
    assert {case: (pair[0], len(pair)) for case, pair in pairs.items()} == {
        "sub-1_ses-a": ("sub-1", 3),
        "sub-1_ses-b": ("sub-1", 4),
    }
    assert list(skipped) == ["sub-1_ses-a_desc-brain_mask.nii.gz"]


def test_bids_prefers_a_manual_label_and_never_takes_our_own(tmp_path):
    ours = "derivatives/hipposeg/sub-{0}/anat/sub-{0}_seg-hipposeg_dseg.nii.gz"
    pairs, skipped = found(
        tmp_path,
        *(f"sub-{s}/anat/sub-{s}_T1w.nii" for s in ("A_01", "A_02", "3")),
        *(ours.format(s) for s in ("A_01", "A_02", "3")),
        "derivatives/lab/sub-A_01/anat/sub-A_01_dseg.nii",
        "derivatives/lab/sub-A_01/anat/sub-A_01_space-MNI152_dseg.nii",
        "derivatives/manual/sub-A_02/anat/sub-A_02_dseg.nii",
        "derivatives/hippunfold/sub-A_02/anat/sub-A_02_desc-subfields_dseg.nii",
    )
    assert pairs == {s: (s, f"{s}_T1w.nii", f"{s}_dseg.nii") for s in ("sub-A_01", "sub-A_02")}
    assert "own prediction" in skipped["sub-3_seg-hipposeg_dseg.nii.gz"]


@pytest.mark.parametrize(
    ("used", "other", "label"),
    [("part-mag", "part-phase", "desc-x"), ("echo-2", "echo-1", "echo-2")],
)
def test_bids_images_of_one_acquisition(tmp_path, used, other, label):
    scans = (f"sub-1/anat/sub-1_{entity}_T1w.nii" for entity in (used, other))
    pairs, skipped = found(tmp_path, *scans, f"derivatives/x/sub-1/anat/sub-1_{label}_dseg.nii")
    assert (pairs["sub-1"][1], [*skipped]) == (f"sub-1_{used}_T1w.nii", [f"sub-1_{other}_T1w.nii"])


def test_adni_masks_of_other_things_are_no_scans(tmp_path):
    kinds = ("MPR__GradWarp", "Hippocampal_Mask_Hi", "MIDAS_Whole_Brain_Mask", "MPR__Mask_Br")
    names = [f"ADNI_002_S_0295_MR_{kind}_S1_I{i}.nii" for i, kind in enumerate(kinds)]
    pairs, skipped = found(tmp_path, *names)
    assert (pairs, sorted(skipped)) == ({"002_S_0295_S1": ("002_S_0295", *names[:2])}, names[2:])


def test_freesurfer_subjects(tmp_path):
    volumes = ("T1", "aseg", "orig", "orig/001", "wm")
    names = (f"{s}/mri/{name}.mgz" for s in ("s1", "s1_v2", "fsaverage") for name in volumes)
    assert found(tmp_path, *names) == (
        dict.fromkeys(("s1", "s1_v2"), ("s1", "orig.mgz", "aseg.mgz")),
        {},
    )


def test_a_folder_of_labels_beside_the_images(tmp_path):
    found(
        tmp_path,
        "images/a.mgz",
        "images/b_0000.nii",
        "labels/a.nii",
        "rater2/a.nii",
        "rater2/b.nii",
    )
    (tmp_path / "rater2/site2").symlink_to("unmounted")
    pairs, skipped = discover(tmp_path / "rater2")
    assert [pair.files for pair in pairs] == [
        [tmp_path / "images/a.mgz", tmp_path / "rater2/a.nii"],
        [tmp_path / "images/b_0000.nii", tmp_path / "rater2/b.nii"],
    ]
    assert [s.path.name for s in skipped] == ["site2"]


@pytest.mark.parametrize(
    "text",
    [
        "scan,label,subject\nd/a.nii,d/b.nii,007\n",
        "\ufeffSubject ID;Image;MASK\r\n007;d\\a.nii;d\\b.nii\r\n;;\r\n",
        "Study, 2024\n\n T1 path \tLabel_file\tparticipant_id\tn\n\n d/a.nii \td/b.nii\t007\t71",
        'sep=,\n"Image ID","scan","label","PTID",\n"12","d/a.nii","d/b.nii","007",\n',
    ],
)
def test_manifests_as_spreadsheets_save_them(tmp_path, text):
    found(tmp_path, "d/a.nii", "d/b.nii")
    (tmp_path / "m.csv").write_bytes(text.encode())
    (pair,), skipped = discover(tmp_path / "m.csv")
    assert (pair.subject, pair.files, skipped) == (
        "007",
        [tmp_path / "d/a.nii", tmp_path / "d/b.nii"],
        [],
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a.nii,b.nii\n", "no header row"),
        (b"scan,image,label\n", "two columns"),
        (b"scan,label,subject\na.nii,a.nii,\n", "line 2 has no subject"),
        ("scan,label\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_unclear_manifests_are_refused(tmp_path, content, cause):
    found(tmp_path, "a.nii")
    (tmp_path / "m.csv").write_bytes(content)
    with pytest.raises(HipposegError, match=cause):
        discover(tmp_path / "m.csv")


@pytest.mark.parametrize(
    ("case", "who"),
    [
        ("ADNI_002_s_0295_MR_S1_I2", "002_S_0295"),
        ("sub-01_ses-2_run-1", "sub-01"),
        ("OAS1_0001_MR2", "OAS1_0001"),
        ("pat7_left", "pat7"),
        ("pat7_m06", "pat7"),
        ("pat_7", "pat_7"),
        ("sub-CON_01_ses-2", "sub-CON_01"),
        ("sub-PAT-A02", "sub-PAT-A02"),
        ("sub-pilot_v2", "sub-pilot"),
        ("sub-01_2", "sub-01"),
        ("sub-Mu\u0308ller_ses-1", "sub-Müller"),
        ("sub-ADNI002S0295_ses-M00", "002_S_0295"),
    ],
)
def test_visits_and_sides_belong_to_one_person(case, who):
    assert person(case) == who
