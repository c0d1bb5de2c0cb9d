"""A mask that someone has corrected is measured again, and never replaced unasked."""

import json
import os
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from scipy.ndimage import binary_erosion

from cohort.folders import OTHER_WEIGHTS, copies, erase, table
from helpers import assert_refused, save
from hipposeg.cohort.cohort import Cohort
from hipposeg.cohort.run import Runner
from hipposeg.core.geometry import transform, translation
from hipposeg.store.entries import read_entries, refresh
from release.support import STORED

RUN, MASK, SCAN = ("predict", "in", "-o", "out"), Path("out/a.nii.gz"), "in/a.nii.gz"


@pytest.fixture
def drawn(cli, inline, head):
    """The row of a cohort's only scan, before any edit."""
    copies(head, "in", "a.nii.gz")
    assert cli(*RUN).code == 0
    inline.segmented()
    return table()[SCAN]


@pytest.mark.parametrize("keep_header", [True, False])
def test_an_edit_is_measured_and_outlives_every_option(cli, inline, drawn, keep_header):
    edited = erase(MASK, 20, keep_header)
    for options in ([], ["--tta", "--force", "--save-parts"], ["--model", OTHER_WEIGHTS]):
        ran = cli(*RUN, *options)
        assert (ran.code, "--replace-edited" in ran.err) == (0, bool(options))
    assert (MASK.read_bytes(), inline.segmented()) == (edited, [])
    row, left, right = table()[SCAN], float(drawn["left_mm3"]) - 160, float(drawn["right_mm3"])
    assert (row["edited"], drawn["edited"], row["model"]) == ("true", "false", drawn["model"])
    assert (float(row["left_mm3"]), float(row["total_mm3"])) == (left, left + right)
    assert float(row["asymmetry"]) == pytest.approx(2 * (left - right) / (left + right), abs=1e-4)
    assert (row["left_anterior_mm3"], row["right_anterior_mm3"]) == (
        "",
        drawn["right_anterior_mm3"],
    )
    sidecar = json.loads(Path("out/a.json").read_text())
    assert (sidecar["left_mm3"], sidecar["edited"]) == (left, True)

    assert f"kept as {MASK}.bak" in cli(*RUN, "--replace-edited").err
    assert (table()[SCAN], Path(f"{MASK}.bak").read_bytes()) == (drawn, edited)


def test_an_edit_made_while_its_scan_is_at_work_stays(cli, inline, drawn):
    edited = []
    inline.meanwhile = lambda _: edited.append(erase(MASK))
    assert "is kept as it was" in cli(*RUN, "--save-parts", "--save-probabilities").err
    assert ([MASK.read_bytes()], table()[SCAN]["edited"]) == (edited, "true")


def test_an_edit_outlives_its_scan(cli, head, drawn):
    edited = erase(MASK)
    Path(SCAN).write_text("now broken")
    assert "The scan has changed" in cli(*RUN).err
    assert (MASK.read_bytes(), table()[SCAN]["include"]) == (edited, "false")
    copies(head, "in", "a.nii.gz")
    cli(*RUN)
    assert table()[SCAN]["include"] == "true"


def test_saving_again_is_no_edit_in_any_axis_order_or_type(drawn):
    (before,) = read_entries(Path("out"))
    sitk.WriteImage(sitk.Cast(sitk.ReadImage(MASK), sitk.sitkFloat32), MASK)
    nib.save(nib.load(MASK).as_reoriented([[2, -1], [0, 1], [1, -1]]), MASK)
    (after,) = Runner(Path("out")).rebuild().entries
    assert (table()[SCAN], after.mask_digest) == (drawn, before.mask_digest)
    erase(MASK, 3)
    again = refresh(Path("out"), after)
    assert again.row["left_mm3"] == float(drawn["left_mm3"]) - 24
    assert (again.edited, again.mask_digest != before.mask_digest) == (True, True)


FAULTS = {
    "another grid": lambda head: save(MASK, head.mask[5:], head.grid @ translation((5, 0, 0))),
    "another grid than": lambda head: save(MASK, head.mask, translation((1, 0, 0)) @ head.grid),
    "other labels (1, 2)": lambda head: save(MASK, (head.mask + 15) // 32, head.grid),
    "cannot be read": lambda head: MASK.write_bytes(MASK.read_bytes()[:900]),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_an_edit_that_cannot_be_measured_is_named_and_kept(cli, head, drawn, fault):
    FAULTS[fault](head)
    edited, ran = MASK.read_bytes(), cli(*RUN)
    assert (ran.code, f"{MASK}: The edited mask" in ran.err, MASK.read_bytes()) == (1, True, edited)
    row = table()[SCAN]
    assert fault in row["message"]
    assert (row["left_mm3"], row["right_anterior_mm3"], row["include"]) == ("", "", "false")


def repaint(head, where, value):
    mask = head.mask.copy()
    mask[where] = value
    return mask


IMPOSSIBLE = {
    "is empty": lambda head: 0 * head.mask,
    "far from that hippocampus": lambda head: (
        np.uint8(17) * ((head.mask == 17) | binary_erosion(head.mask == 53))
    ),
    "left voxels far from": lambda head: repaint(head, np.s_[0, 0, 0], 17),
    "no hippocampus does": lambda head: repaint(head, np.s_[32], 17),
    "7 voxels with the left label": lambda head: repaint(
        head, tuple(np.argwhere(head.mask == 53)[100:107].T), 17
    ),
    "to the right of 53": lambda head: np.where(head.mask, 70 - head.mask, 0).astype(np.uint8),
    "away from the left hippocampus": lambda head: np.roll(head.mask, 10, axis=2),
    "away from the right hippocampus": lambda head: (head.mask == 17) * np.uint8(53),
    "has only 40 mm³": lambda head: repaint(head, tuple(np.argwhere(head.mask == 17)[5:].T), 0),
}


@pytest.mark.parametrize("words", IMPOSSIBLE)
def test_an_impossible_edit_has_no_volumes_and_cannot_be_accepted(head, drawn, words):
    save(MASK, IMPOSSIBLE[words](head), head.grid)
    Path("out/review.csv").write_text(f"scan,decision\n{SCAN},accept\n")
    Cohort(Path("out")).rebuild()
    row = table()[SCAN]
    assert words in row["message"]
    assert (row["status"], row["include"], row["left_mm3"], row["right_mm3"]) == (
        "failed",
        "false",
        "",
        "",
    )


def test_an_erased_side_is_empty_and_the_other_may_be_accepted(head, drawn):
    save(MASK, repaint(head, head.mask == 53, 0), head.grid)
    Cohort(Path("out")).rebuild()
    row = table()[SCAN]
    assert [row[c] for c in ("right_mm3", "total_mm3", "asymmetry", "include")] == [
        *("", "", "", "false")
    ]
    assert (row["left_mm3"], row["left_status"], row["right_status"]) == (
        drawn["left_mm3"],
        "ok",
        "failed",
    )
    Path("out/review.csv").write_text(f"scan,decision\n{SCAN},accept\n")
    row = Runner(Path("out")).rebuild().entries[0].row
    assert (row["left_include"], row["right_include"], row["include"]) == (True, False, False)


def test_a_decision_on_one_side_outlasts_edits_of_the_other(head, drawn):
    def included_after(left, right):
        """Each side loses so many of its last coronal slices."""
        mask = head.mask.copy()
        for label, slices in ((17, left), (53, right)):
            end = np.argwhere(mask == label)[:, 1].min() + slices
            mask[:, :end][mask[:, :end] == label] = 0
        save(MASK, mask, head.grid)
        os.utime(MASK, (0, 1))
        row = Runner(Path("out")).rebuild().entries[0].row
        return row["left_decision"], row["right_decision"], row["review_note"]

    Path("out/review.csv").write_text(f"scan,decision,note\n{SCAN},accept,tails\n")
    assert included_after(0, 1) == ("accept", "accept", "tails")
    assert included_after(1, 1) == (None, "accept", "tails")
    assert included_after(0, 2) == ("accept", None, "tails")


def test_a_possible_edit_gets_the_checks_of_a_mask(head, drawn):
    middle = int(np.argwhere(head.mask == 17)[:, 1].mean())
    save(MASK, repaint(head, np.s_[:45, middle - 2 : middle + 2], 0), head.grid)
    (entry,) = read_entries(Path("out"))
    assert (entry.row["left_status"], entry.row["right_status"]) == ("warn", "ok")
    assert "separate pieces" in entry.row["message"]
    assert "Part of the left hippocampus is missing" in entry.row["message"]


def middle_of(head):
    return np.median(np.argwhere(head.mask == 17), axis=0).astype(int)


def stroke(head):
    x, y, z = middle_of(head)
    return repaint(head, np.s_[x, y, z : z + 10], 17)


def without_front(head):
    y = np.argwhere(head.mask == 17)[:, 1]
    return repaint(head, np.s_[:45, int(np.percentile(y, 75)) + 1 :], 0)


def with_lump(head, thickness=4):
    x, y, z = middle_of(head)
    top = z + np.flatnonzero(head.mask[x, y, z:]).max()
    return repaint(head, np.s_[x - 2 : x + 2, y : y + thickness, top : top + 5], 17)


def speckled(head):
    inner = np.argwhere(binary_erosion(head.mask == 17))
    return repaint(head, tuple(inner[inner.sum(axis=1) % 2 == 0][::11].T), 0)


DOUBTFUL = {
    "mm short of the network's": without_front,
    "left mask reaches": with_lump,
    "beyond the network's. Accept": lambda head: with_lump(head, thickness=1),
    "speckled": speckled,
    "overlaps little": lambda head: np.roll(head.mask, 4, axis=1),
    "mm beyond the network's": stroke,
    "separate pieces": lambda head: repaint(head, np.s_[:, middle_of(head)[1]], 0),
    "has holes": lambda head: repaint(head, binary_erosion(head.mask == 17, np.ones((3,) * 3)), 0),
}


def test_a_slip_that_hardly_changes_the_volume_warns(head, drawn):
    for words, slip in DOUBTFUL.items():
        save(MASK, slip(head), head.grid)
        (entry,) = read_entries(Path("out"))
        assert (entry.row["status"], words in entry.row["message"]) == ("warn", True), words
        (finding,) = (f for f in entry.findings if words in f.reason and f.side == "left")
        if words != "overlaps little":
            place = transform(np.linalg.inv(head.grid), finding.place_mm).round().astype(int)
            assert (slip(head) != head.mask)[*place] or words == "separate pieces", words


@pytest.mark.parametrize("name", ["a.seg.nrrd", "A.nii", "a_fixed.mgz", "a.zip", "Seg.nrrd"])
def test_a_correction_under_another_name_is_named(cli, drawn, name):
    Path("out", name).write_bytes(b"an image")
    assert name in cli(*RUN).err
    assert (name in table()[SCAN]["message"]) == (name != "Seg.nrrd")


def test_a_failed_scan_may_be_drawn_by_hand(cli, inline, head):
    save("in/a.nii.gz", head.data[30:42, 40:52, 20:32], head.grid)
    assert cli(*RUN).code == 1
    mask = np.zeros((12, 12, 12), np.uint8)
    mask[2:4, :5, :5] = 17
    save(MASK, mask, head.grid)
    cli(*RUN, "--force")
    row = table()[SCAN]
    assert (row["left_mm3"], row["right_mm3"], row["edited"]) == ("400.0", "", "true")


def test_an_edit_in_a_released_cohort_is_kept_and_measured(cli, inline):
    for folder in ("scans", "cohort"):
        shutil.copytree(STORED / folder, folder)
    edited = erase("cohort/a.nii.gz", 10)
    assert_refused(cli("predict", "scans/a.nii.gz", "-o", "cohort/a.nii.gz"), "has been edited")
    cli("predict", "scans", "-o", "cohort")
    row = table("cohort")["scans/a.nii.gz"]
    assert (row["left_mm3"], row["edited"]) == ("4384.0", "true")
    assert Path("cohort/a.nii.gz").read_bytes() == edited


def test_a_mask_without_a_record_is_replaced_only_if_its_sidecar_vouches_for_it(cli, drawn):
    for record in Path("out/.hipposeg").glob("*.json"):
        record.write_text("{")
    assert (cli(*RUN).code, table()[SCAN]) == (0, drawn)
    edited = erase(MASK)
    shutil.rmtree("out/.hipposeg")
    assert_refused(cli(*RUN), MASK, "in the way")
    assert MASK.read_bytes() == edited


def test_a_decision_follows_its_scan_and_goes_stale_with_its_mask(cli, drawn):
    Path("out/review.csv").write_text(f"scan,decision,note\n{SCAN},reject,\n")
    cli(*RUN)
    cli("predict", Path("in").absolute(), "-o", "out")
    assert [row["include"] for row in table().values()] == ["false"]
    erase(MASK)
    assert "stale" in cli(*RUN).err
