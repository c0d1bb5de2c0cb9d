"""A cohort's picture of a scan outlines the mask that was measured."""

import re
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from PIL import Image, ImageDraw

import hipposeg
from helpers import save, slices_in
from hipposeg.core.geometry import Volume, dice
from hipposeg.core.measurement import Measurement
from hipposeg.core.verdict import Finding
from hipposeg.pipeline.intensity import ScaledScan
from hipposeg.pipeline.options import Options
from hipposeg.report.picture import HEIGHT, SPLIT, UNITS, WIDTH, picture_of
from hipposeg.store.entries import read_entries
from hipposeg.store.masks import MaskWriter
from hipposeg.store.outcome import Outcome
from hipposeg.store.pictures import picture_as_drawn
from hipposeg.store.records import EARLIER_PICTURE, PICTURE, Record, Records

LEFT, RIGHT = "#ffb000", "#3cbeff"


def outline(picture, colour):
    (path,) = ElementTree.fromstring(picture).iterfind(f".//{{*}}path[@stroke='{colour}']")
    return path


def inside(picture, colour):
    """The pixels whose centres the outline of this colour encloses."""
    filled = np.zeros((HEIGHT, WIDTH), bool)
    for line in outline(picture, colour).get("d").split("M")[1:]:
        points = np.array(re.findall(r"-?\d+", line), int).reshape(-1, 2).cumsum(axis=0)
        image = Image.new("1", (UNITS * WIDTH, UNITS * HEIGHT))
        ImageDraw.Draw(image).polygon(points.ravel().tolist(), 1)
        filled ^= np.asarray(image)[UNITS // 2 :: UNITS, UNITS // 2 :: UNITS]
    return filled


def test_the_outline_lies_on_the_masks_voxels_with_the_left_on_the_left(head, intact):
    painted = ScaledScan(Volume(1.0 * (head.mask == 17), head.grid), 0, 1)
    picture = picture_of(replace(intact, scaled=painted))
    left, right = inside(picture, LEFT), inside(picture, RIGHT)
    grey = slices_in(picture)[:, :SPLIT]
    assert dice(left[:, :SPLIT], grey >= np.sort(grey, None)[-left[:, :SPLIT].sum()]) > 0.97
    assert np.argwhere(left[:, :SPLIT])[:, 1].max() < np.argwhere(right[:, :SPLIT])[:, 1].min()
    assert all(third.sum() > 50 for third in np.split(left[:, :SPLIT], 3))  # head, body and tail


def test_a_side_that_was_not_measured_is_dashed(intact):
    failed = [Finding("failed", "A lesion.", "left")]
    picture = picture_of(
        replace(intact, findings=failed, options=replace(intact.options, partial=True))
    )
    assert ["stroke-dasharray" in outline(picture, c).attrib for c in (LEFT, RIGHT)] == [
        True,
        False,
    ]


def test_an_edit_is_drawn_anew_and_an_earlier_outline_is_never_shown(head, tmp_path, monkeypatch):
    def picture_with(mask):
        save("out/a.nii.gz", mask, head.grid)
        cohort.rebuild()
        (entry,) = read_entries(Path("out"))
        found, report = entry.read_picture(), Path("out/report.html").read_bytes()
        assert report.count(b"<figure data-scan") == bool(found)
        assert not found or found.content in report
        return found and found.content

    monkeypatch.chdir(tmp_path)
    scan, cohort = save("in/a.nii", head.data, head.grid), hipposeg.Cohort("out")
    cohort.predict("in", jobs=1)
    drawn = picture_with(head.mask)
    shorter = head.mask.copy()
    shorter[:45, :50] = 0
    edited = picture_with(shorter)
    left, right = (inside(edited, c).sum() / inside(drawn, c).sum() for c in (LEFT, RIGHT))
    assert left < 0.85 < right
    Path(scan).unlink()
    shorter[:45, :51] = 0
    assert picture_with(shorter) is None
    assert picture_with(head.mask) == drawn


def test_a_recheck_renews_a_picture_only_if_it_drew_the_same_mask(tmp_path):
    records = Records(tmp_path)
    stored = Record(Measurement(), Options(), "model", mask="a.nii.gz", sides={"left": "1"})
    records.save(stored)
    records.file(stored.mask, EARLIER_PICTURE).write_bytes(b"earlier")
    for sides, shown in (({"left": "2"}, b"earlier"), ({"left": "1"}, b"new")):
        MaskWriter(records).recheck(stored, Outcome(replace(stored, sides=sides), picture=b"new"))
        assert picture_as_drawn(records.file(stored.mask, PICTURE)).content == shown


def test_a_recheck_that_fails_keeps_the_picture_of_a_mask_without_digests(tmp_path):
    records = Records(tmp_path)
    stored = Record(Measurement(), Options(), "model", mask="a.nii.gz", mask_digest="1")
    records.save(stored)
    records.file(stored.mask, EARLIER_PICTURE).write_bytes(b"earlier")
    MaskWriter(records).recheck(stored, Outcome(replace(stored, mask_digest=None), picture=b"new"))
    assert picture_as_drawn(records.file(stored.mask, PICTURE)).content == b"earlier"
