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
    ],
)
def test_visits_and_sides_belong_to_one_person(case, who):
    assert person(case) == who
