from pathlib import Path

import pytest

from hipposeg.io.cases import participant_id, session


@pytest.mark.parametrize(
    ("path", "who", "visit"),
    [
        ("raw/sub-01/ses-2/anat/sub-01_ses-2_run-1_T1w.nii.gz", "sub-01", "ses-2"),
        ("sub-01/ses-pre/anat/series3.nii", "sub-01", "ses-pre"),
        ("sub-CON_01_T1w.nii", "sub-CON_01", ""),
        ("sub-01_20200131_T2w.nii", "sub-01", ""),
        ("sub-Mu\u0308ller_T1w.nii", "sub-Müller", ""),
        ("x/2006-04-18_08_20/S1/ADNI_002_s_0295_MR_S1_I2.nii", "002_S_0295", "2006-04-18"),
        ("002_S_0295/MP-RAGE/2006-04-18_08_20/I13722", "002_S_0295", "2006-04-18"),
        ("/data/sub-study/2024-01-01/IXI014_T1.nii.gz", "IXI014", ""),
        ("p7/visit2/anat/T1.nii.gz", "p7", "visit2"),
        ("in/p7_t1ce.nii.gz", "p7", ""),
        ("in/BraTS-GLI-00007-000-t2f.nii.gz", "BraTS-GLI-00007-000", ""),
        ("100307/T1w/T1w_acpc_dc_restore.nii.gz", "100307", ""),
        ("p7/t1ce.nii.gz", "p7", ""),
        ("p7/T1_post.nii.gz", "p7", ""),
        ("p7/3DT1-Gd.nii.gz", "p7", ""),
        ("p7/followup.nii.gz", "p7", "followup"),
        ("2020-01-01/002_S_0295/MPRAGE/I1", "002_S_0295", ""),
        ("bert/mri/orig.mgz", "bert", ""),
        ("T1.nii.gz", "T1", ""),
    ],
)
def test_a_path_gives_its_participant_and_session(path, who, visit):
    assert (participant_id(Path(path)), session(Path(path))) == (who, visit)
