"""In a browser: no decision lands on the wrong scan, none is lost, and the table agrees."""

import threading
from urllib.parse import urlsplit

from playwright.sync_api import expect

from hipposeg import Cohort
from hipposeg.core.errors import HipposegError
from hipposeg.review import order, scans
from hipposeg.review.server import listening
from hipposeg.store.entries import entries_of
from review.pages import (
    MARKUP,
    answer,
    decisions,
    in_table,
    needs_browser,
    pick,
    press,
    row_of,
    settled,
    shows,
)

pytestmark = needs_browser
NOTE = '=a tail, "r" <b>u</b>'


def test_ordinary_slips_decide_nothing_unseen(out, serving, open_tab):
    with serving(out) as served:
        page = open_tab(served.address)
        shows(page, "piece")
        expect(page.locator("#findings li")).to_contain_text("too small")
        press(page, "a")  # there is no mask to accept
        page.dblclick("#reject")
        expect(page.locator("#position")).to_have_text("2 of 4")
        shows(page, "")
        expect(page.locator("#noting")).to_have_text("Why you rejected scans/piece")
        page.keyboard.type(f"{NOTE}\n")
        shown = page.inner_text("#name").removesuffix(".nii.gz")
        expect(page.locator("#noting")).to_have_text(f"Note on {shown}")
        expect(page.locator("#note")).to_have_value("")
        assert decisions(page, out) == {f"piece.nii|reject|'{NOTE}"}

        pick(page, "a")
        page.dblclick("#accept")
        expect(page.locator("#last")).to_contain_text("scans/a.nii.gz accepted, saved")
        expect(page.locator("#name")).not_to_have_text("scans/a.nii.gz")
        expect(page.locator("#progress")).to_contain_text("2 of 4 decided")
        page.click("#take-back")
        shows(page, "a")
        assert decisions(page, out) == {f"piece.nii|reject|'{NOTE}"}

        page.keyboard.down("r")
        page.keyboard.down("r")  # a key that is held is not typed into the note
        page.keyboard.up("r")
        expect(page.locator("#note")).to_be_focused()
        expect(page.locator("#note")).to_have_value("")
        pick(page, "a")
        page.click("#withdraw")
        pick(page, "b")
        for control in ("[name=verdict]", "[name=decision]", "#brightness", "#sweep"):
            page.focus(control)
            press(page, "j", "k", "u")
        page.focus("[name=verdict]")
        page.keyboard.type("failed")
        expect(page.locator(".row")).to_have_count(1)
        page.reload()
        expect(page.locator(".row .name")).to_have_text(["scans/piece"])
        expect(page.locator("#note")).to_have_value(NOTE)
        assert decisions(page, out) == {f"piece.nii|reject|'{NOTE}"}
        assert page.asked_before_leaving == 0


def test_each_side_is_decided_and_another_s_decision_is_replaced_only_on_purpose(
    out, serving, open_tab
):
    (out / "review.csv").write_text('scan;decision;note\nb;reject;"much\nmotion"\npiece;reject;\n')
    with serving(out) as served:
        page = open_tab(served.address)
        pick(page, "a")
        page.get_by_label("Reject the left").click()
        page.keyboard.type("short tail")
        page.get_by_role("button", name="Accept right").click()
        shows(page, MARKUP)  # the only one that is undecided
        press(page, "j")
        expect(page.locator("#instead")).to_contain_text("Every scan has a decision, and all are")
        page.keyboard.type("after the last\n")
        settled(page)
        for name, marks, left, right in (
            ("a", "✕✓", "false", "true"),
            ("<", "✓✕", "true", "false"),
        ):
            row = in_table(out, name)
            assert (row["left_include"], row["right_include"]) == (left, right)
            expect(row_of(page, name).locator(".marks")).to_have_text(marks)
        assert in_table(out, "a")["review_note"] == "short tail"
        assert in_table(out, "<")["review_note"] == "after the last"

        pick(page, "b")
        expect(page.locator("#note")).to_have_value("much motion")
        before = decisions(page, out)
        press(page, "a")
        expect(page.locator("dialog")).to_contain_text("rejected; note “much motion”")
        press(page, "a", "Enter")
        expect(page.locator("dialog")).to_have_count(0)
        assert decisions(page, out) == before
        press(page, "a")
        answer(page, "Replace it")
        expect(row_of(page, "b").locator(".marks")).to_have_text("✓")
        assert "b.nii.gz|accept|much\nmotion" in decisions(page, out)


def test_decisions_wait_by_name_for_a_server_that_is_stalled_or_cut_off(out, serving, open_tab):
    with serving(out) as served:
        page = open_tab(served.address)
        for name in ("a", "b", "<", "a"):
            pick(page, name)
        served.line.is_running.clear()
        press(page, "a")
        pick(page, "b")
        press(page, "r")
        page.keyboard.type("ghosts\n")
        expect(page.locator("#alert")).to_contain_text("Nothing is being saved")
        expect(page.locator("#alert li")).to_have_text(
            [
                "scans/a.nii.gz: accepted",
                "scans/b.nii.gz: rejected",
                "scans/b.nii.gz: note “ghosts”",
            ]
        )
        expect(page.locator(".marks b")).to_have_count(0)
        expect(page.locator("#progress")).to_have_text("0 of 4 decided")

        served.line.is_cut = True
        served.line.is_running.set()
        expect(page.locator("#alert")).to_contain_text("the connection is lost")
        pick(page, "<")
        press(page, "a")
        expect(page.locator("#alert li")).to_have_count(4)
        theirs = "scan,decision\na,reject\nb,accept\n"
        (out / "review.csv").write_text(theirs)  # someone else, meanwhile
        served.line.is_cut = False
        expect(page.locator("#alert li")).to_have_count(3)
        expect(page.locator("#alert small")).to_contain_text(["while: rejected", "while: accepted"])
        keep = page.get_by_role("button", name="Keep theirs").first
        keep.click()
        keep.dispatch_event("click", {"detail": 2})  # a double click's second half
        expect(page.locator("#alert li")).to_have_count(2)
        keep.click()  # the note is no part of that
        expect(page.locator("#alert")).to_be_hidden()
        found = {line.replace(".nii.gz", "") for line in decisions(page, out)}
        assert found == {"a|reject", "b|accept|ghosts", f"{MARKUP}|accept"}


def test_unsaved_work_outlives_a_broken_file_a_reload_and_a_restart(out, serving, open_tab):
    with serving(out) as served:
        page = open_tab(served.address)
        pick(page, "a")
        (out / "review.csv").write_text("half a file")
        press(page, "a")
        expect(page.locator("#alert li")).to_contain_text("review.csv")
        expect(page.locator("#faults")).to_contain_text("review.csv")
        page.reload()
        expect(page.locator("#alert li")).to_contain_text("scans/a.nii.gz: accepted")
        assert page.asked_before_leaving == 1
        pick(page, "b")
    press(page, "n")
    page.keyboard.type("after the end\n")
    expect(page.locator("#alert li")).to_have_count(2)
    expect(page.locator("#note")).to_have_value("after the end")

    (out / "review.csv").unlink()
    with serving(out, urlsplit(served.address).port) as again:
        expect(page.locator("#alert")).to_contain_text("has a new address")
        expect(open_tab(served.address).locator("h1")).to_have_text("This address is out of date")
        page.fill("#address", again.address)
        with page.context.expect_page() as opened:
            page.get_by_role("button", name="Go on there").click()
        shows(opened.value, "b")
        assert decisions(opened.value, out) == {"a.nii.gz|accept", "b.nii.gz|after the end"}


def test_the_page_follows_the_folder_as_the_table_does(
    out, serving, open_tab, erase_left, monkeypatch
):
    (out / "review.csv").write_text("scan,decision\na,accept\n")
    (out.parent / "scans" / f"{MARKUP}.nii.gz").unlink()
    people = out.parent / "people.csv"
    account = "id,scan,age,sex,visit,site,scanner,field_strength,group\n"
    account += "P7,a.nii.gz,{},F,m12,<b>,Trio,3,AD\n"
    people.write_text(account.format(71.8))
    Cohort(out).rebuild(participants=people)
    with serving(out) as served:
        page = open_tab(served.address)
        pick(page, "a")
        expect(page.locator("#account")).to_have_text("age 71 · F · visit m12 · <b> · Trio 3 T")
        people.write_text(account.format(61.8))
        pick(page, "<")
        expect(page.locator("#instead")).to_contain_text("out of reach")
        expect(page.locator("#instead img")).to_be_visible()
        left_mm3 = erase_left(out / "a.nii.gz")  # while another scan is on show
        (out / "b.nii.gz").unlink()
        expect(row_of(page, "a").locator(".marks")).to_have_text("stale·✓")
        expect(row_of(page, "b").locator(".verdict")).to_have_text("failed")
        pick(page, "b")
        expect(page.locator("#findings")).to_contain_text("The mask has been deleted")
        expect(page.locator("#accept")).to_be_disabled()

        pick(page, "a")
        expect(page.locator(".side.left .volume")).to_have_text(f"{left_mm3:,} mm³")
        (out / "a.seg.nrrd").write_text("a correction under another name")
        expect(page.locator("#findings")).to_contain_text("beside the mask: a.seg.nrrd")
        press(page, "r", "Enter")  # which is about the stale side alone
        expect(row_of(page, "a").locator(".marks")).to_have_text("✕✓")
        pick(page, "a")
        erase_left(out / "a.nii.gz", voxels=10_000)
        expect(row_of(page, "a").locator(".marks")).to_have_text("stale✕✓")
        page.select_option("[name=decision]", "reject")
        expect(page.locator(".row .name")).to_have_text(["scans/a"])
        expect(page.locator(".side.left .volume")).to_have_text("no volume")
        expect(page.locator("#measures")).not_to_contain_text("asymmetry")
        expect(page.locator(".fate")).to_contain_text(["excluded · stale", "included · accepted"])
        settled(page)
        row = in_table(out, "a")
        assert [row[c] for c in ("left_mm3", "total_mm3", "right_include")] == ["", "", "true"]

        def locked(*_):
            raise HipposegError("is open in a spreadsheet.", "volumes.csv")

        with monkeypatch.context() as patch:
            patch.setattr("hipposeg.cohort.publish.write_volumes", locked)
            page.fill("#note", "erased")
            press(page, "Enter")
            expect(page.locator("#faults")).to_be_visible()
            expect(page.locator("#faults")).to_contain_text("The table is not up to date")
        settled(page)
        assert in_table(out, "a")["review_note"] == "erased"
        expect(page.locator("#account")).to_contain_text("age 61")


def test_a_large_cohort_opens_with_its_first_scans_and_their_decisions_wait_for_the_rest(
    out, worker, open_tab, monkeypatch
):
    (out / "review.csv").write_text("scan,decision\nscans/piece.nii,reject\n")
    may_go_on = threading.Event()
    monkeypatch.setattr(scans, "LARGE", 2)
    monkeypatch.setattr(order, "FIRST_FEW", 2)
    monkeypatch.setattr(scans, "entries_of", lambda one: may_go_on.wait() and entries_of(one))
    reviewed = scans.ReviewedScans(out)
    with listening(reviewed, worker, 0) as (_, address):
        threading.Thread(target=reviewed.read, daemon=True).start()
        page = open_tab(address)
        shows(page, "")
        first, second = (row.get_attribute("title") for row in page.locator(".row").all())
        press(page, "a")
        expect(page.locator(".row .marks")).to_have_text(["unsaved", ""])
        may_go_on.set()
        expect(page.locator(".row .marks")).to_have_text(["✕", "✓", "", ""])
        expect(page.locator("#name")).to_have_text(second)
        assert decisions(page, out) == {"piece.nii|reject", f"{first[6:]}|accept"}
