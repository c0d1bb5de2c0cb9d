"""What 0.2.0 wrote outside a cohort: one scan's files, a table of change and a stopped run."""

import dataclasses
import inspect
import json
from pathlib import Path

import nibabel as nib
import numpy as np
import pydicom
import pytest

import hipposeg
from helpers import assert_refused, rows, save
from release.dicom_series import write_series
from release.support import (
    FIRST,
    HARVARD_0_2,
    LATER,
    STORED_0_2,
    agreement,
    assert_same_columns,
    contents,
    voxels,
    weights_0_2,
)
from release.test_stored_run import mark_checkpoint, read

SINGLE = STORED_0_2 / "single"


def test_one_scans_command_runs_again_over_its_own_files(cli, study_0_2):
    extras = ["--parts", "single/parts.nii.gz", "--probabilities", "single/soft.nii.gz"]
    weights = weights_0_2(HARVARD_0_2)
    ran = cli("predict", FIRST, "-o", "single/mask.nii.gz", *extras, "--model", weights)
    assert ran.code == 0, ran.err
    assert agreement("single/mask.nii.gz", SINGLE / "mask.nii.gz") >= 0.997
    assert agreement("single/parts.nii.gz", SINGLE / "parts.nii.gz", (1, 2, 3, 4)) >= 0.99
    soft = voxels(SINGLE / "soft.nii.gz")
    np.testing.assert_allclose(voxels("single/soft.nii.gz"), soft, atol=0.05)

    new, old = (
        json.loads((folder / "mask.json").read_text()) for folder in (Path("single"), SINGLE)
    )
    assert old.keys() <= new.keys()
    for key in ("format", "model", "participant_id", "session", "edited", "contrast"):
        assert new[key] == old[key]
    for key in ("labels", "options"):
        assert old[key].items() <= new[key].items()
    assert new["left_mm3"] == pytest.approx(old["left_mm3"], rel=0.005)


def test_a_released_sidecar_still_guards_an_edit(cli, study_0_2):
    mask = "single/mask.nii.gz"
    save(mask, np.roll(voxels(mask), 1, axis=1), nib.load(mask).affine)
    before = contents("single", "*")
    assert_refused(cli("predict", FIRST, "-o", mask), "--replace-edited")
    assert contents("single", "*") == before


def test_a_program_saves_again_over_the_mask_that_it_saved(study_0_2):
    hipposeg.predict(FIRST, model=weights_0_2(HARVARD_0_2)).save("single/saved.nii.gz")
    assert agreement("single/saved.nii.gz", SINGLE / "saved.nii.gz") >= 0.997


def test_a_dicom_segmentation_is_written_again_with_the_same_segments(cli, study_0_2):
    command = ["predict", write_series(FIRST, Path("dicom"), 4), "-o", "single/seg.dcm"]
    ran = cli(*command, "--model", weights_0_2(HARVARD_0_2))
    assert ran.code == 0, ran.err
    new, old = (pydicom.dcmread(folder / "seg.dcm") for folder in (Path("single"), SINGLE))
    assert (new.StudyInstanceUID, new.SeriesNumber) == (old.StudyInstanceUID, old.SeriesNumber)
    for one, other in zip(new.SegmentSequence, old.SegmentSequence, strict=True):
        for name in ("SegmentNumber", "SegmentLabel", "SegmentedPropertyTypeCodeSequence"):
            assert one[name] == other[name]
    assert new.pixel_array.sum() == pytest.approx(old.pixel_array.sum(), rel=0.005)


def test_the_change_command_runs_again_over_its_own_table(cli, study_0_2):
    ran = cli(
        *("change", FIRST, LATER, "--years", 2, "--csv", "single/change.csv"),
        *("--model", weights_0_2(HARVARD_0_2)),
    )
    assert ran.code == 0, ran.err
    assert_same_columns("single/change.csv", SINGLE / "change.csv")
    for new, old in zip(rows("single/change.csv"), rows(SINGLE / "change.csv"), strict=True):
        for column in ("side", "years", "scale_from", "method", "first", "last", "scans", "model"):
            assert new[column] == old[column]
        assert float(new["percent"]) == pytest.approx(float(old["percent"]), abs=0.5)
        assert float(new["first_mm3"]) == pytest.approx(float(old["first_mm3"]), rel=0.005)


def test_the_names_and_signature_of_change():
    assert {"Change", "SideChange", "change"} <= set(hipposeg.__all__)
    call = inspect.signature(hipposeg.change).bind("a.nii", "b.nii", "c.nii")
    call.apply_defaults()
    released = dict.fromkeys(("dates", "years", "model", "xform"))
    released |= {"device": "auto", "contrast": "auto", "series": "auto"}
    assert released.items() <= call.arguments.items()


def test_change_as_the_guide_shows_it():
    released = json.loads((STORED_0_2 / "change.json").read_text())
    found = hipposeg.change(str(STORED_0_2 / FIRST), str(STORED_0_2 / LATER), years=2)
    assert isinstance(found, hipposeg.Change)
    assert released.keys() <= dataclasses.asdict(found).keys()
    assert found.status == ("warn" if found.reasons else "ok")
    assert (found.years, len(found.scans), found.scale_from) == ((0, 2), 2, "skull")
    assert abs(found.drift_percent) < 0.2
    for name in ("left", "right"):
        side = getattr(found, name)
        assert isinstance(side, hipposeg.SideChange)
        assert side.percent == pytest.approx(released[name]["percent"], abs=1)  # with any weights
        assert side.interval[0] < side.percent < side.interval[1]
        assert side.course == pytest.approx((0, side.percent))
        assert side.percent_per_year == pytest.approx(side.percent / 2)
        assert side.mm3 == pytest.approx(side.first_mm3 * side.percent / 100)
        assert (side.method, side.status in ("ok", "warn")) == ("images", True)


@pytest.mark.parametrize(
    ("scans", "keywords"),
    [([FIRST], {}), ([FIRST, "absent.nii"], {}), ([FIRST, LATER], {"dates": ["2021-03-01"]})],
)
def test_change_raises_for_bad_input(scans, keywords):
    with pytest.raises(hipposeg.HipposegError):
        hipposeg.change([STORED_0_2 / scan for scan in scans], **keywords)


def test_a_stopped_run_goes_on_with_the_weights_that_it_began_with(cli, study_0_2):
    name, bias = mark_checkpoint("run/fold-0/checkpoint.safetensors")
    ran = cli("train", "--data", "crops", "--steps", 4, "--init", "harvard", "-o", "run")
    assert ran.code == 0, ran.err
    assert ran.out.count("There are newer weights") == 1
    losses = json.loads(Path("run/fold-0/history.json").read_text())["losses"]
    assert (losses[:3], len(losses)) == ([7, 8, 9], 4)
    tensors, metadata = read("run/model.safetensors")
    np.testing.assert_allclose(tensors[name], bias, atol=0.01)
    assert json.loads(metadata["training"])[-1]["settings"]["init"] == HARVARD_0_2
