"""A scan's mask, options, edit and decision follow it to any new name."""

import shutil
from pathlib import Path

import pytest

from cohort.folders import erase, table
from cohort.stand_ins import killed_after, left_mm3
from hipposeg.cohort.cohort import Cohort
from hipposeg.store import masks
from hipposeg.store.entries import read_entries

OUT = Path("out")
pytestmark = pytest.mark.usefixtures("drawing")


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(str(text))


def predict(scans="in", **settings):
    return Cohort(OUT).predict(scans, **settings)


def bids():
    return Cohort(OUT).predict_bids("raw")


def decide(*lines):
    write("out/review.csv", "\n".join(["scan,decision,note", *lines, ""]))


def decisions():
    return Path("out/review.csv").read_text().splitlines()[1:]


def included():
    return {scan: row["include"] == "true" for scan, row in table().items()}


def swap(one, other):
    for old, new in ((one, "aside"), (other, one), ("aside", other)):
        Path(old).rename(new)


@pytest.fixture
def pair(drawing):
    write("in/a.nii", 0)
    write("in/b.nii", 1)
    predict()
    drawing.names.clear()


def add_people(label, count):
    for number in range(count):
        write(f"raw/sub-{label}{number}/anat/sub-{label}{number}_T1w.nii", number)


def test_renamed_bids_subjects_keep_their_rows_and_work(drawing, monkeypatch):
    add_people("old", 3)
    bids()
    edited = erase("out/sub-old0/anat/sub-old0_seg-hipposeg_dseg.nii.gz", 1)
    decide("sub-old1,reject,")
    shutil.rmtree("raw")
    add_people("new", 3)
    marks, mark = [], masks.mark_unfinished
    monkeypatch.setattr(masks, "mark_unfinished", lambda *given: marks.append(mark(*given)))
    bids()
    found = [(r["participant_id"], r["edited"], r["include"]) for r in table().values()]
    assert found == [
        ("sub-new0", "true", "true"),
        ("sub-new1", "false", "false"),
        ("sub-new2", "false", "true"),
    ]
    assert Path("out/sub-new0/anat/sub-new0_seg-hipposeg_dseg.nii.gz").read_bytes() == edited
    assert (len(drawing.names), len(marks), list(OUT.glob("sub-old*"))) == (3, 1, [])


def test_a_swap_draws_nothing_and_each_scan_keeps_its_options_and_images(drawing, pair):
    Cohort(OUT).predict("in/a.nii", tta=True, save_probabilities=True)
    swap("in/a.nii", "in/b.nii")
    predict()
    assert [entry.record.options.tta for entry in read_entries(OUT)] == [False, True]
    assert [p.name for p in OUT.glob("probabilities/*")] == ["b_probabilities.nii.gz"]
    assert (drawing.names, list(OUT.rglob("*.bak"))) == (["in/a.nii"], [])


def test_a_kill_at_any_write_of_a_swap_loses_no_edit(pair):
    edits = [erase(f"out/{name}.nii.gz", 1) for name in "ab"]
    predict()
    swap("in/a.nii", "in/b.nii")
    shutil.copytree("out", "before")
    with killed_after(999) as every_write:
        predict()
    for writes in range(len(every_write)):
        shutil.rmtree("out")
        shutil.copytree("before", "out")
        with killed_after(writes):
            predict()
        predict()
        assert [Path(f"out/{name}.nii.gz").read_bytes() for name in "ba"] == edits
        assert [float(row["left_mm3"]) for row in table().values()] == [
            left_mm3(number) - 64 for number in (1, 0)
        ]


def test_an_unread_row_follows_a_rename(pair):
    decide("a,reject,")
    Path("in/a.nii").rename("in/z.nii")
    predict()
    assert included() == {"in/b.nii": True, "in/z.nii": False}


def test_a_row_that_is_renamed_with_its_scan_is_the_only_one(pair, caplog):
    decide("in/a.nii,reject,")
    predict()
    Path("in/a.nii").rename("in/z.nii")
    write("in/new.nii", 2)
    decide("in/z.nii,accept,")
    predict()
    assert (decisions(), included()["in/z.nii"]) == (["in/z.nii,accept,"], True)
    assert "review.csv" not in caplog.text


def test_a_scan_saved_in_another_format_keeps_its_row(pair):
    decide("in/a.nii,reject,")
    Path("in/a.nii").unlink()
    write("in/a.nii.gz", "0 ")
    predict()
    assert included() == {"in/a.nii.gz": False, "in/b.nii": True}


def test_a_rejection_follows_a_scan_that_is_converted_again_and_then_swapped(pair):
    decide("in/a.nii,reject,")
    write("in/a.nii", "0\n")
    predict()
    swap("in/a.nii", "in/b.nii")
    predict()
    assert included() == {"in/a.nii": True, "in/b.nii": False}


@pytest.mark.parametrize("is_converted", [False, True])
def test_a_rejection_holds_for_a_copy_that_comes_later(pair, is_converted):
    decide("in/a.nii,reject,")
    predict()
    write("more/p1.nii", "0" + " " * is_converted)
    if is_converted:
        Path("in/a.nii").unlink()
    predict("more")
    assert not included()["more/p1.nii"]
    decide("in/a.nii,reject,seen twice")
    predict("more")
    assert not included()["more/p1.nii"]
    decide("in/a.nii,reject,seen twice", "more/p1.nii,accept,")
    predict("more")
    assert included()["more/p1.nii"]


def test_a_new_row_may_say_what_another_said_before_a_swap(pair):
    decide("in/a.nii,reject,")
    swap("in/a.nii", "in/b.nii")
    predict()
    decide(*decisions(), "in/a.nii,reject,")
    predict()
    assert included() == {"in/a.nii": False, "in/b.nii": False}


def test_another_scans_mask_in_its_place_is_doubted(pair):
    shutil.copy("out/b.nii.gz", "out/a.nii.gz")
    predict()
    row = table()["in/a.nii"]
    assert (row["status"], row["include"], "in/b.nii" in row["message"]) == ("warn", "false", True)


def test_a_mask_that_was_unpacked_is_named_though_its_row_goes(pair):
    Path("out/a.nii.gz").rename("out/a.nii")
    assert "a.nii." in " ".join(Cohort(OUT).rebuild().notes)


def test_a_table_of_someone_elses_stays_while_masks_are_replaced(pair):
    write("out/change.csv", "mine")
    predict(tta=True)
    assert Path("out/change.csv").read_text() == "mine"


def test_a_bids_description_that_needs_no_change_is_not_written():
    add_people("p", 1)
    bids()
    files = [OUT / "dataset_description.json", OUT / ".bidsignore"]
    mine = [file.read_bytes().replace(b"\n", b"\r\n") for file in files]
    for file, content in zip(files, mine, strict=True):
        file.write_bytes(content)
    bids()
    assert [file.read_bytes() for file in files] == mine


@pytest.mark.parametrize("with_scans", [False, True])
def test_only_in_a_copy_of_the_whole_study_is_a_scan_taken_as_renamed(
    pair, monkeypatch, with_scans
):
    shutil.copytree("out", "copy/out")
    write(f"copy/{'in' if with_scans else 'new'}/z.nii", 0)
    monkeypatch.chdir("copy")
    predict("in" if with_scans else "new")
    assert len(table()) == 3 - with_scans
