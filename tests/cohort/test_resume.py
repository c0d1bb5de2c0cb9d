"""Running again loses nothing and repeats nothing, wherever the study has gone."""

import json
import shutil
from pathlib import Path

import numpy as np
import pydicom
import pytest

from cohort.folders import OTHER_WEIGHTS, copies, erase, stamps, table
from helpers import assert_refused, save
from hipposeg.cohort.cohort import Cohort
from hipposeg.cohort.planning import triage
from hipposeg.store import records
from hipposeg.store.entries import read_entries
from release.support import STORED, WEIGHTS_DIGEST

RUN = ("predict", "in", "-o", "out")


def test_a_rerun_does_only_what_changed(cli, inline, head):
    copies(head, "in", *(f"{name}.nii.gz" for name in "abcd"))
    assert cli("predict", "in", "-o", "in/out").code == 0
    before = stamps("in/out")
    Path("in/a.nii.gz").touch()
    save("in/b.nii.gz", head.data[::-1], head.grid)
    Path("in/out/c.nii.gz").unlink()
    Path("in/d.nii.gz").write_text("now broken")
    record = next(Path("in/out/.hipposeg").glob("*.json"))
    record.with_name(f"._{record.name}").write_bytes(b"\0\5\x16\7")
    assert "(1 skipped, as already done)" in cli("predict", "in", "-o", "in/out").out
    unchanged = {name: stamp == before[name] for name, stamp in stamps("in/out").items()}
    assert unchanged == {"a.nii.gz": True, "b.nii.gz": False, "c.nii.gz": False}
    assert not Path("in/out/d.json").exists()


def test_only_what_can_change_a_result_has_it_drawn_again(cli, inline, head, monkeypatch):
    copies(head, "in", "a.nii.gz")
    save("in/piece.nii", head.data[:9, :9, :9] + head.data[40:49, 40:49, 40:49], head.grid)
    cli(*RUN)
    inline.segmented()
    cli(*RUN)
    assert inline.segmented() == []
    cli(*RUN, "--partial")
    assert inline.segmented() == ["in/piece.nii"]
    monkeypatch.setattr(triage, "__version__", "9.0")
    cli(*RUN, "--partial")
    assert inline.segmented() == ["in/piece.nii"]


@pytest.mark.parametrize("how", [shutil.copytree, shutil.move])
@pytest.mark.parametrize("released", [False, True])
def test_a_copied_or_moved_study_keeps_its_rows(cli, inline, head, how, released):
    if released:
        shutil.copytree(STORED / "scans", "old/in", ignore=shutil.ignore_patterns("broken*"))
        shutil.copytree(STORED / "cohort", "old/out")
        for path in Path("old/out/.hipposeg").glob("*.json"):
            place = json.dumps(str(Path("old/in").absolute()))[:-1]
            path.write_text(path.read_text().replace('"/data/study/scans', place))
    else:
        copies(head, "old/in", "a.nii.gz", "site/b.nii.gz")
        cli("predict", "old/in", "-o", "old/out")
        inline.segmented()
    erase("old/out/site/b.nii.gz")
    how("old", "new")
    scans = {entry.source.path for entry in read_entries(Path("new/out")) if entry.mask}
    assert scans == {Path("new/in", name).absolute() for name in ("a.nii.gz", "site/b.nii.gz")}
    cli("predict", Path("new/in").absolute(), "-o", "new/out")
    found = [(row["mask"], row["edited"]) for row in table("new/out").values()]
    assert [row for row in found if row[0]] == [("a.nii.gz", "false"), ("site/b.nii.gz", "true")]
    assert len(found) == 2 + released
    assert {Path(name).name for name in inline.segmented()} <= {"piece.nii.gz"}


def test_scans_may_move_alone_be_renamed_or_come_through_a_link(cli, inline, head):
    copies(head, "in", "a.nii.gz", "b.nii.gz")
    cli(*RUN)
    inline.segmented()
    Path("in").rename("elsewhere")
    cli("predict", "elsewhere", "-o", "out")
    Path("elsewhere/a.nii.gz").rename("elsewhere/z.nii.gz")
    Path("link").symlink_to("elsewhere")
    cli("predict", "link", "-o", "out")
    masks = {scan: row["mask"] for scan, row in table().items()}
    assert masks == {"link/z.nii.gz": "a.nii.gz", "link/b.nii.gz": "b.nii.gz"}
    assert inline.segmented() == []


def test_a_scan_out_of_reach_keeps_its_mask_and_volumes(cli, inline, head):
    copies(head, "share", "a.nii.gz", "site/b.nii.gz")
    Path("in").mkdir()
    for name in ("a.nii.gz", "site"):
        Path("in", name).symlink_to(Path("share", name).absolute())
    cli(*RUN)
    before = table()
    Path("share").rename("unmounted")
    for options in ([], ["--tta"]):
        ran = cli(*RUN, *options)
        assert (ran.code, "in/site is out of reach" in ran.err) == (0, True)
        assert {scan: row | {"message": ""} for scan, row in table().items()} == before
        assert all("out of reach" in row["message"] for row in table().values())
        assert all(Path("out", row["mask"]).exists() for row in before.values())
    Path("unmounted").rename("share")
    inline.segmented()
    cli(*RUN)
    assert (table(), inline.segmented()) == (before, [])


def test_a_dead_worker_costs_no_earlier_mask(cli, inline, head):
    copies(head, "in", "a.nii.gz")
    cli(*RUN)
    before = table()
    inline.share_out = lambda work, jobs: ((job, None) for job in jobs)
    ran = cli(*RUN, "--tta")
    assert (ran.code, "worker died" in ran.err, table()) == (1, True, before)


def test_a_run_killed_between_a_mask_and_its_record_leaves_no_false_edit(cli, inline, head):
    copies(head, "in", "a.nii.gz")
    cli(*RUN)
    (record,) = Path("out/.hipposeg").glob("*.json")
    before, content = table(), record.read_bytes()
    cli(*RUN, "--model", OTHER_WEIGHTS)
    record.write_bytes(content)
    cli(*RUN)
    assert table() == before


def test_two_calls_at_once_on_scans_of_one_name_give_two_masks(cli, inline, head):
    copies(head, ".", "a/T1.nii.gz", "b/T1.nii.gz")

    def other_call(_):
        inline.meanwhile = lambda _: None
        assert cli("predict", "b/T1.nii.gz", "-o", "out").code == 0

    inline.meanwhile = other_call
    assert cli("predict", "a/T1.nii.gz", "-o", "out").code == 0
    masks = {scan: row["mask"] for scan, row in table().items()}
    assert masks == {"a/T1.nii.gz": "a/T1.nii.gz", "b/T1.nii.gz": "T1.nii.gz"}
    assert all(Path("out", mask).exists() for mask in masks.values())


def test_one_relative_path_from_two_folders_gives_two_rows(cli, inline, head, monkeypatch):
    copies(head, ".", "a/T1.nii.gz", "b/T1.nii.gz")
    for folder in (Path("a").absolute(), Path("b").absolute()):
        monkeypatch.chdir(folder)
        cli("predict", "T1.nii.gz", "-o", "../out")
    assert set(table("../out")) == {"T1.nii.gz", str(folder / "T1.nii.gz")}


def test_a_cohort_keeps_its_model_and_never_mixes_two_silently(cli, inline, head):
    copies(head, "old/in", "a.nii.gz", "b.nii.gz")
    shutil.copy(OTHER_WEIGHTS, "old/mine.safetensors")
    cli("predict", "old/in", "-o", "old/out", "--model", "old/mine.safetensors")
    for name in ("in", "out", "mine.safetensors"):
        Path("old", name).rename(name)
    copies(head, "in", "c.nii.gz")
    ran = cli(*RUN)
    assert (ran.code, "mixes" in ran.err) == (0, False)
    assert len({(row["model"], row["model_name"]) for row in table().values()}) == 1

    assert "mixes models" in cli("predict", "in/a.nii.gz", "-o", "out", "--model", "decathlon").err
    row = table()["in/a.nii.gz"]
    assert (row["model"], row["model_name"]) == (WEIGHTS_DIGEST, "decathlon")

    Path("mine.safetensors").unlink()
    ran = cli(*RUN)
    assert (ran.code, "mixes models" in ran.err) == (0, True)
    copies(head, "in", "d.nii.gz")
    assert_refused(cli(*RUN), "your own weights", "--model FILE")


def test_each_record_is_read_once_in_a_call(cli, inline, head, monkeypatch):
    copies(head, "in", "a.nii.gz", "b.nii.gz")
    cli(*RUN)
    copies(head, "in", "c.nii.gz")
    parsed, parse = [], records._parse
    monkeypatch.setattr(records, "_parse", lambda *given: parsed.append(given) or parse(*given))
    cli(*RUN)
    assert (len(parsed), len(table())) == (2, 3)


def test_a_record_from_a_newer_hipposeg_is_refused(cli, inline, head):
    copies(head, "in", "a.nii.gz")
    cli(*RUN)
    next(Path("out/.hipposeg").glob("*.json")).write_text('{"format_version": 99}')
    assert_refused(cli(*RUN), "newer hipposeg")


def test_rebuilding_gives_the_same_table(cli, inline, head):
    copies(head, "in", "a.nii.gz")
    cli("predict", "in", "absent.nii", "-o", "out")
    before = table()
    Path("out/volumes.csv").unlink()
    Cohort(Path("out")).rebuild()
    assert (table(), len(before)) == (before, 2)


def test_a_dicom_series_keeps_its_row_however_it_is_asked_for(cli, inline):
    """The series are too small to be heads, which is quick, and still gives each a verdict."""
    Path("in/p1").mkdir(parents=True)
    voxels = np.random.default_rng(0).integers(0, 999, (24, 24, 24), np.uint16)
    for number, description in ((4, "first"), (7, "repeat")):
        for z, plane in enumerate(voxels):
            file = pydicom.Dataset()
            file.SOPClassUID, file.Modality = pydicom.uid.MRImageStorage, "MR"
            file.SeriesNumber, file.SeriesInstanceUID = number, f"1.2.{number}"
            file.SeriesDescription, file.ImagePositionPatient = description, [0, 0, z]
            file.ImageOrientationPatient, file.PixelSpacing = [1, 0, 0, 0, 1, 0], [1, 1]
            file.set_pixel_data(plane, "MONOCHROME2", 16)
            file.save_as(f"in/p1/{number}-{z}.dcm", enforce_file_format=True)
    cli(*RUN, "--series", "repeat")
    assert inline.segmented() == ["in/p1"]
    cli(*RUN)
    assert inline.segmented() == []
    cli(*RUN, "--series", "")
    assert inline.segmented() == ["in/p1 (series 4)"]
    cli(*RUN, "--series", 7)
    assert (inline.segmented(), list(table())) == ([], ["in/p1", "in/p1 (series 4)"])
