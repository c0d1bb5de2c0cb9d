"""A cohort remembers its options, and what checked each row. Its table never contradicts a mask."""

import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

from cohort.folders import OTHER_WEIGHTS, copies, erase, stamps, table
from helpers import save
from hipposeg.core.verdict import Finding
from hipposeg.io.files import digest
from hipposeg.models import catalogue
from hipposeg.pipeline import quality
from release.support import STORED, contents

RUN = ("predict", "in", "-o", "out")


def resected(head, path, shift=0):
    data = head.data.copy()
    data[ndimage.binary_dilation(head.mask == 53, iterations=3)] = 0.15 * data[head.mask > 0].mean()
    save(path, data + shift, head.grid)


@pytest.mark.parametrize("option", ["--partial", "--force"])
def test_leaving_an_option_out_changes_nothing_and_new_scans_get_it(cli, inline, head, option):
    copies(head, "in", "sound.nii.gz")
    resected(head, "in/a.nii.gz")
    cli(*RUN)
    assert list(stamps("out")) == ["sound.nii.gz"]
    cli(*RUN, option)
    before = stamps("out")
    shutil.copy("in/a.nii.gz", "in/b.nii.gz")
    inline.segmented()
    assert f"goes on with {option}" in cli(*RUN).err
    assert (inline.segmented(), before.items() < stamps("out").items()) == (["in/b.nii.gz"], True)
    cli(*RUN, option.replace("--", "--no-"))
    assert list(stamps("out")) == ["sound.nii.gz"]


def test_an_option_for_one_scan_stays_that_scans_own(cli, inline, head):
    copies(head, "in", "sound.nii.gz")
    resected(head, "in/a.nii.gz")
    cli(*RUN)
    cli("predict", "in/a.nii.gz", "-o", "out", "--force")
    shutil.copy("in/a.nii.gz", "in/b.nii.gz")
    cli(*RUN)
    assert sorted(stamps("out")) == ["a.nii.gz", "sound.nii.gz"]


def test_the_wrong_contrast_deletes_no_mask(cli, inline, head):
    copies(head, "in", "a.nii.gz")
    cli(*RUN)
    before = stamps("out"), table()
    assert "another contrast" in cli(*RUN, "--contrast", "t2").err
    assert (stamps("out"), table()) == before


def test_an_edited_table_is_kept_and_named(cli, inline, head):
    copies(head, "in", "a.nii.gz")
    assert ".bak" not in cli(*RUN).err + cli(*RUN).err
    mine = Path("out/volumes.csv").read_text().replace("true", "false")
    Path("out/volumes.csv").write_text(mine)
    assert "out/volumes.csv.bak" in cli(*RUN).err
    assert Path("out/volumes.csv.bak").read_text() == mine


def test_while_masks_are_replaced_the_table_has_no_old_volumes(cli, inline, head):
    copies(head, "in", "a.nii.gz", "b.nii.gz")
    copies(head, "other", "c.nii.gz")
    cli("predict", "in", "other", "-o", "out")
    seen = []
    inline.meanwhile = lambda _: seen.append((table(), Path("out/report.html").exists()))
    cli(*RUN, "--model", OTHER_WEIGHTS)
    (before, _), (during, has_report) = seen
    assert (during["other/c.nii.gz"], has_report) == (before["other/c.nii.gz"], False)
    marked = during["in/a.nii.gz"]
    assert (marked["left_mm3"], marked["status"], marked["include"]) == ("", "failed", "false")
    assert table()["in/a.nii.gz"]["left_mm3"] not in ("", before["in/a.nii.gz"]["left_mm3"])


def test_recheck_renews_old_verdicts_and_changes_no_mask(cli, inline, monkeypatch):
    shutil.copytree(STORED / "scans", "scans")
    shutil.copytree(STORED / "cohort", "cohort")
    erase("cohort/a.nii.gz", 10)
    Path("cohort/review.csv").write_text("scan,decision\nsite/b.nii.gz,accept\n")
    assert "hipposeg recheck cohort" in cli("predict", "scans", "-o", "cohort").err
    before, masks = table("cohort"), contents("cohort", "*.nii.gz")
    assert "0.1.0" in before["scans/a.nii.gz"]["checks_message"]

    monkeypatch.setattr(quality, "of_image", lambda *_: [Finding("warn", "A new check.")])
    monkeypatch.setattr(inline, "outcomes", {})
    ran = cli("recheck", "cohort")
    assert (ran.code, "recheck" in ran.err, contents("cohort", "*.nii.gz")) == (0, False, masks)
    for scan, include in (("scans/a.nii.gz", "false"), ("scans/site/b.nii.gz", "true")):
        row = table("cohort")[scan]
        assert (row["status"], row["include"], row["checks_message"]) == ("warn", include, "")
        for column in ("left_mm3", "right_anterior_mm3", "asymmetry", "hipposeg_version", "edited"):
            assert row[column] == before[scan][column]


def test_an_edit_follows_its_scan_to_another_scans_name(cli, inline, head):
    copies(head, "in", "a.nii.gz")
    save("in/b.nii.gz", head.data[::-1], head.grid)
    cli(*RUN)
    edited, other = erase("out/a.nii.gz"), np.asarray(nib.load("out/b.nii.gz").dataobj)
    for old, new in ("ax", "ba", "xb"):
        Path(f"in/{old}.nii.gz").rename(f"in/{new}.nii.gz")
    assert "a.nii.gz to b.nii.gz" in cli(*RUN).err
    assert Path("out/b.nii.gz").read_bytes() == edited
    np.testing.assert_array_equal(nib.load("out/a.nii.gz").dataobj, other)
    assert [(row["edited"], row["status"]) for row in table().values()] == [
        ("false", "ok"),
        ("true", "ok"),
    ]


def test_a_cohort_keeps_its_edition_and_hears_once_of_a_newer_one(cli, inline, head, monkeypatch):
    copies(head, "in", "a.nii.gz")
    cli(*RUN)
    begun = catalogue.CATALOGUE["harvard"]
    newer = begun._replace(number=9, file_name=OTHER_WEIGHTS.name, digest=digest([OTHER_WEIGHTS]))
    monkeypatch.setattr(catalogue, "EDITIONS", (*catalogue.EDITIONS, newer))
    monkeypatch.setitem(catalogue.CATALOGUE, "harvard", newer)
    before, told = stamps("out"), []
    for name, named in (("b", []), ("c", ["--model", "harvard"])):
        copies(head, "in", f"{name}.nii.gz")
        told.append("--model harvard-9" in cli(*RUN, *named).err)
    assert (told, before.items() < stamps("out").items()) == ([True, False], True)
    assert [row["model"] for row in table().values()] == [begun.digest] * 3
    cli(*RUN, "--model", "harvard-9")
    assert [row["model"] for row in table().values()] == [newer.digest] * 3
