"""Find the row of the scan that a patient's page is about."""

import shutil
from pathlib import Path

import pytest

from hipposeg import Cohort, HipposegError
from hipposeg.cohort.lookup import Lookup
from hipposeg.pipeline.options import Options
from hipposeg.report.patient import PageScan


@pytest.fixture
def listed(drawing):
    Path("in").mkdir()
    for number, name in enumerate("ab"):
        Path(f"in/{name}.nii").write_text(str(number))
    Cohort("out").predict("in", model="decathlon", tta=True, progress=False)
    return lambda scan, mask=None: Lookup(Path("out")).listed(
        PageScan(Path(scan), Options(), mask and Path(mask))
    )


def test_a_scan_or_a_copy_of_it_gets_its_rows_model_and_settings(listed):
    for scan in "in/b.nii", shutil.copy("in/b.nii", "copy.nii"):
        found = listed(scan)
        assert (found.entry.name, found.is_recognised) == ("in/b.nii", True)
        assert found.options.tta and found.options.model.startswith("decathlon")


def test_a_scan_that_was_replaced_since_has_no_row(listed):
    Path("in/b.nii").write_text("5")
    assert listed("in/b.nii").entry is None


def test_a_mask_brings_its_row_unless_it_is_known_to_be_anothers(listed):
    Path("converted.nii").write_text("7")
    found = listed("converted.nii", "out/a.nii.gz")
    assert (found.entry.name, found.is_recognised) == ("in/a.nii", False)
    with pytest.raises(HipposegError, match=r"is the mask of in/a\.nii"):
        listed("in/b.nii", "out/a.nii.gz")
