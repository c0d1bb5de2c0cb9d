"""The guess that a command line starts a new cohort."""

import pytest

from hipposeg.cli.head_start import is_new_cohort


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("predict a.nii b.nii -o out", True),
        ("predict --output out scans --tta", True),
        ("predict scans -o earlier", False),
        ("predict a.nii -o mask.nii.gz", False),
        ("predict scans -o out --jobs=1", False),
        ("predict scans -o out --threads 1", False),
        ("predict scans -o out --scheduler tcp://head:8786", False),
        ("predict scans -o out --help", False),
        ("predict scans -o", False),
        ("norms earlier -o out", False),
        ("", False),
    ],
)
def test_only_a_new_cohort_on_the_usual_workers_gets_a_head_start(
    line, expected, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "earlier/.hipposeg").mkdir(parents=True)
    assert is_new_cohort(line.split()) == expected
