"""In a browser: it draws the scan's own voxels, and a stroke changes just those under it."""

import json
import re

import nibabel as nib
import numpy as np
import pytest
from playwright.sync_api import expect
from scipy import ndimage

from helpers import save
from hipposeg.core.structures import COLOURS, LABEL_TABLE
from hipposeg.store.records import Records
from review.pages import (
    MARKUP,
    answer,
    coloured,
    drag,
    in_table,
    needs_browser,
    pick,
    pixels,
    press,
    row_of,
    settled,
    shows,
)

pytestmark = needs_browser
RING, CRANIUM, STRANGE = (255, 107, 107), (150, 230, 120), (255, 95, 210)


def voxels_of(path):
    return np.asarray(nib.load(path).dataobj)


def slice_number(page):
    pixels(page)
    return int(page.inner_text(".large .number").split()[0])


def go_to_slice(page, number):
    before = slice_number(page)
    press(page, "ArrowUp")
    now = slice_number(page)
    steps = (number - now) * (now - before)
    press(page, *["ArrowUp" if steps > 0 else "ArrowDown"] * abs(steps))
    assert slice_number(page) == number


def markers_on_screen(page):
    """The middle of each voxel that is brighter than all tissue, from left to right."""
    shades = pixels(page).min(axis=2)
    solid = ndimage.minimum_filter(shades, 4)  # which takes away lines and letters
    pieces, count = ndimage.label(solid == solid.max())
    found = ndimage.center_of_mass(pieces > 0, pieces, range(1, count + 1))
    return sorted((column, row) for row, column in found)


def save_mask(page):
    press(page, "Control+s")
    expect(page.locator("#strokes")).to_have_text("Saved.")


def outline(page, side):
    """The box round one side's outline: its least and its greatest column and row."""
    found = coloured(page, COLOURS[side])
    return np.array([found.min(axis=0), found.max(axis=0)])


@pytest.mark.parametrize(
    ("name", "plane"), [("b", "coronal"), (MARKUP, "axial")], ids=["flipped", "oblique"]
)
def test_a_stroke_changes_the_voxels_under_it_and_no_others(out, serving, open_tab, name, plane):
    scan, mask = nib.load(out.parent / "scans" / f"{name}.nii.gz"), out / f"{name}.nii.gz"
    markers = np.argwhere(scan.get_fdata() == scan.get_fdata().max())
    markers = markers[np.argsort(nib.affines.apply_affine(scan.affine, markers)[:, 0])]
    stored_axis = np.argsort(nib.io_orientation(scan.affine)[:, 0])
    through = stored_axis[{"coronal": 1, "axial": 2}[plane]]
    drawn, file = voxels_of(mask), mask.read_bytes()
    wanted = drawn.copy()
    wanted[*map(slice, markers.min(axis=0), markers.max(axis=0) + 1)] = 17
    assert (wanted != drawn).sum() == 6
    with serving(out) as served:
        page = open_tab(served.address)
        pick(page, name[0])
        if plane != "coronal":
            page.click(f"#{plane} button")
        press(page, "4", "-", "-", "z")
        page.locator("#brightness").fill("-1")
        page.locator("#brightness").blur()
        go_to_slice(page, markers[0, through] + 1)
        start, end = markers_on_screen(page)
        drag(page, end, start)
        expect(page.locator("#readout")).to_contain_text(", ".join(map(str, markers[0] + 1)))
        volume = f"{8 * (wanted == 17).sum():,} mm³"
        expect(page.locator(".side.left .volume")).to_have_text(volume)
        press(page, "Control+z")
        expect(page.locator("#save")).to_be_disabled()
        press(page, "Control+Shift+z")
        assert mask.read_bytes() == file
        save_mask(page)
        assert np.array_equal(voxels_of(mask), wanted)
        assert np.array_equal(nib.load(mask).affine, scan.affine)

        page.click("#left button")  # the right button erases, in a sagittal plane too
        press(page, "o")
        go_to_slice(page, markers[1, stored_axis[0]] + 1)
        drag(page, *markers_on_screen(page), button="right")
        save_mask(page)
        wanted[*markers[1]] = 0
        assert np.array_equal(voxels_of(mask), wanted)
        settled(page)
        row = in_table(out, name[0])
        assert (row["edited"], round(float(row["left_mm3"]))) == ("true", 8 * (wanted == 17).sum())

        page.click("#restore")
        answer(page, "Go back to it")
        expect(page.locator("#edited")).to_be_hidden()
        assert mask.read_bytes() == file
        (copy,) = out.glob("*.bak")
        assert np.array_equal(voxels_of(copy.rename(out.parent / "copy.nii.gz")), wanted)


def test_strokes_are_never_dropped_or_written_over_another_s_edit_unasked(
    out, serving, open_tab, erase_left
):
    mask = out / "a.nii.gz"
    with serving(out) as served:
        page = open_tab(served.address)
        pick(page, "a")
        middle = outline(page, "right").mean(axis=0)
        press(page, "e")
        drag(page, middle)
        expect(page.locator("#strokes")).to_have_text("5 voxels not yet saved.")
        for key in ("ArrowLeft", "a"):
            press(page, key)
            answer(page, "Stay")
        page.reload()
        shows(page, "a")
        assert page.asked_before_leaving == 1
        expect(page.locator(".side.right .gain")).to_have_text("−40")

        erase_left(mask)
        theirs = voxels_of(mask)
        press(page, "Control+s")
        answer(page, "Show my strokes on the new mask")
        expect(page.locator(".side.left .volume")).to_have_text(f"{8 * (theirs == 17).sum():,} mm³")
        assert np.array_equal(voxels_of(mask), theirs)
        shows(page, "a")
        press(page, "e")
        save_mask(page)
        erased = voxels_of(mask) != theirs
        assert theirs[erased].tolist() == [53] * 5

        press(page, "Control+z")  # a saved stroke can be undone too
        erase_left(mask, voxels=20)
        replaced = mask.read_bytes()
        press(page, "ArrowLeft")
        answer(page, "Save")
        answer(page, "Replace it, and keep a copy")
        expect(page.locator("#name")).not_to_have_text("scans/a.nii.gz")
        assert np.array_equal(voxels_of(mask), theirs)
        assert (out / "a.nii.gz.bak").read_bytes() == replaced
        assert not (out / "review.csv").exists()

        strange = np.where(theirs == 53, 2, theirs)
        save(out / ".saving.nii.gz", strange, nib.load(mask).affine).replace(mask)
        expect(row_of(page, "a").locator(".verdict")).to_have_text("failed")
        pick(page, "a")
        drag(page, coloured(page, STRANGE).mean(axis=0))
        save_mask(page)
        assert strange[voxels_of(mask) != strange].tolist() == [2] * 5
        expect(page.locator("#undo")).to_be_disabled()  # or no later stroke could be saved


def test_a_scan_can_be_looked_at_closely_and_a_finding_leads_to_its_place(
    out, serving, open_tab, head
):
    tail = np.argwhere(head.mask == 53)[np.argwhere(head.mask == 53)[:, 1].argmin()]
    place = nib.affines.apply_affine(head.grid, tail).tolist()
    record = Records(out).file("a.nii.gz", ".json")
    stored = json.loads(record.read_text())
    finding = {"status": "warn", "side": "right", "figures": "", "place_mm": None}
    stored["measurement"] |= {"status": "warn", "right_status": "warn"}
    stored["measurement"]["findings"] = [
        finding | {"reason": "It fits poorly.", "cause": "poor_fit", "figures": "r² 0.41"},
        finding | {"reason": "There is a <b>mass.", "cause": "lesion", "place_mm": place},
    ]
    record.write_text(json.dumps(stored))
    with serving(out) as served:
        page = open_tab(served.address)
        page.set_viewport_size({"width": 1366, "height": 650})
        pick(page, "a")
        assert page.evaluate("document.documentElement.scrollHeight") <= 650
        expect(page.locator(".side .pill")).to_have_text(["ok", "warn"])
        expect(page.locator("#findings li")).to_contain_text(["a <b>mass", "fits poorly"])
        expect(page.get_by_text("r² 0.41")).to_be_hidden()
        page.click("#figures summary")
        expect(page.get_by_text("r² 0.41")).to_be_visible()

        left, right = outline(page, "left"), outline(page, "right")
        assert left[1, 0] < right[0, 0]
        drag(page, left.mean(axis=0), left.mean(axis=0) - (0, 150), button="right")
        zoomed = outline(page, "left")
        assert np.ptp(zoomed, axis=0) == pytest.approx(2 * np.ptp(left, axis=0), abs=4)
        drag(page, (300, 200), (340, 230), button="middle")
        assert outline(page, "left") == pytest.approx(zoomed + np.array([40, 30]), abs=2)
        press(page, "f")
        assert outline(page, "left") == pytest.approx(left)
        before = pixels(page)
        page.locator("#contrast").fill("0.5")
        assert pixels(page).std() > 1.1 * before.std()
        page.click("#reset-window")
        press(page, "-")
        assert pixels(page).mean() < 0.95 * before.mean()
        middle = slice_number(page)
        page.hover(".large canvas")
        page.mouse.wheel(0, 100)
        expect(page.locator(".large .number")).to_have_text(f"{middle - 1} of 108")
        press(page, "o")
        assert not len(coloured(page, COLOURS["left"]))

        page.get_by_text("Go to the place").click()
        assert slice_number(page) == tail[1] + 1
        expect(page.locator("#right .number")).to_have_text(f"{tail[0] + 1} of 90")
        ring, (rows, columns, _) = coloured(page, RING), pixels(page).shape
        assert (ring.min(axis=0) + ring.max(axis=0)) == pytest.approx((columns, rows), abs=8)

        amygdala = LABEL_TABLE["amygdala", "left"].colour
        press(page, "f", "v", "v")
        assert not len(coloured(page, amygdala))
        press(page, "g")
        assert len(coloured(page, amygdala)) > 30
        press(page, "c")
        shows(page, "a")
        assert len(coloured(page, CRANIUM)) > 300
        expect(page.locator("#coronal .number")).to_have_text(f"{tail[1] + 1} of 108")

        page.click("#editors")
        expect(page.locator("dialog")).to_contain_text(
            re.compile(r"itksnap -g \S+/scans/a.nii.gz -s \S+/out/a.nii.gz -l \S+/itksnap.txt")
        )
