import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from helpers import rows
from hipposeg import HipposegError
from hipposeg.core.measurement import Measurement
from hipposeg.io.source import Source
from hipposeg.pipeline.options import Options
from hipposeg.store.decision import Decision, SideDecision
from hipposeg.store.decisions import ReviewFile, UnseenDecisionError
from hipposeg.store.entries import Entry
from hipposeg.store.records import Edit, Record

NONE, ACCEPT, REJECT = (SideDecision(choice) for choice in ("", "accept", "reject"))


def both(choice):
    return {"left": choice, "right": choice}


def entry(folder, name, content=None, digest="first", edited=False):
    """`content` is the scan's bytes, which are its name unless given."""
    mask, scan = folder / name.replace("/", "_"), folder / "scans" / name
    mask.touch()
    scan.parent.mkdir(parents=True, exist_ok=True)
    scan.write_text(content or name, encoding="utf-8")
    edit = Edit(f"{digest}, edited", Measurement(), changed_sides=["left"]) if edited else None
    files = {"mask": mask.name, "mask_digest": digest, "edit": edit}
    record = Record(Measurement(), Options(), "model", content=Source(scan).digest(), **files)
    row = {"mask": mask.name, "participant_id": name.split("_")[0]}
    return Entry(name, Source(scan), record, mask, None, row, ())


@pytest.fixture
def entries(tmp_path):
    names = ["in/a.nii", "in/b.nii", "=c é.nii", "x/T1.nii", "y/T1.nii"]
    return [entry(tmp_path, name) for name in names]


def decide(folder, entries):
    decisions, problems = ReviewFile(folder, entries).read()
    return {name: d.in_force for name, d in decisions.items() if d.in_force}, problems


def lines(folder):
    return [",".join(row.values()) for row in rows(folder / "review.csv")]


def by_hand(folder, *written):
    (folder / "review.csv").write_text("\n".join(["scan,decision,note", *written]))


def test_decisions_are_saved_changed_and_withdrawn(tmp_path, entries):
    file, (a, b, c, *_) = ReviewFile(tmp_path, entries), entries
    file.save(a, "first", both("accept"), "fine")
    file.save(b, "first", both("reject"))
    file.save(c, "first", both("reject"), '=1+1, "so"')
    file.save(a, "first", both("reject"))
    file.save(b, "first", both(""))
    assert rows(file.path) == [
        {"scan": "in/a.nii", "decision": "reject", "note": "fine"},
        {"scan": "'=c é.nii", "decision": "reject", "note": '\'=1+1, "so"'},
    ]
    assert ReviewFile(tmp_path, entries).read() == (
        {a.name: Decision(REJECT, REJECT, "fine"), c.name: Decision(REJECT, REJECT, '=1+1, "so"')},
        [],
    )


def test_a_changed_mask_ends_an_acceptance_but_not_a_rejection(tmp_path, entries):
    file, (a, b, *_) = ReviewFile(tmp_path, entries), entries
    file.save(a, "first", both("accept"), "n/a")
    file.save(b, "first", both("reject"))
    a, b = entries[:2] = [entry(tmp_path, one.name, digest="second") for one in (a, b)]
    file = ReviewFile(tmp_path, entries)
    file.save(a, "second", {}, "a note is no new decision")
    choices, (message,) = decide(tmp_path, entries)
    assert choices == {b.name: "reject"}
    assert "stale" in message and "in/a.nii, in/b.nii" in message
    file.save(a, "second", both("accept"))
    assert decide(tmp_path, entries)[0] == {a.name: "accept", b.name: "reject"}


def test_rows_written_by_hand_go_stale_too(tmp_path, entries):
    file, (a, b, c, *_) = ReviewFile(tmp_path, entries), entries
    file.path.write_text(f"scan,decision\na,accept\nb,accept\n{c.name},accept\n", encoding="utf-8")
    entries[:2] = [entry(tmp_path, one.name, edited=True) for one in (a, b)]
    file = ReviewFile(tmp_path, entries)
    for one, seconds in ((a, 60), (b, -60), (c, 60)):  # c is newer only from being copied
        os.utime(one.mask, (0, file.path.stat().st_mtime + seconds))
    assert [d.left.stale for d in file.read().decisions.values()] == [True, False, False]
    entries[2] = entry(tmp_path, c.name, digest="second")
    file = ReviewFile(tmp_path, entries)
    file.save(entries[3], "first", both("accept"))
    assert [d.left.stale for d in file.read().decisions.values()] == [True, False, True, False]


def test_a_spreadsheets_file_is_understood_and_nothing_in_it_is_lost(tmp_path, entries):
    text = (
        "\ufeffOur review;;;\r\nRater;Scan;Decision;Notes\r\nJ;in\\A.nii; Accepted ;\r\n;;;\r\n"
        "K;b;maybe;ask\r\nK;gone.nii;reject;lost\r\nK;T1.nii;accept;\r\n"
        "J;x/T1.nii;reject;\r\nK;x/T1.nii;accept;\r\nK;y/T1.nii;;\r\n"
    )
    file = ReviewFile(tmp_path, entries)
    file.path.write_bytes(text.encode())
    choices, problems = decide(tmp_path, entries)
    assert choices == {"in/a.nii": "accept", "x/T1.nii": "reject"}
    assert [problem.split(": ")[1] for problem in problems] == [
        "the decision is neither accept nor reject on line 5 (b).",
        "no scan matches line 6 (gone.nii).",
        "several scans match line 7 (T1.nii).",
        "rows disagree, so reject holds, for x/T1.nii.",
    ]
    file.save(entries[0], "first", both("reject"))
    saved = [tuple(row.values()) for row in rows(file.path)]
    assert saved[:3] == [
        ("J", "in/a.nii", "reject", ""),
        ("K", "b", "maybe", "ask"),
        ("K", "gone.nii", "reject", "lost"),
    ]
    assert len(saved) == 7
    assert (tmp_path / "review.csv.bak").read_bytes() == text.encode()


def test_a_file_that_is_no_table_of_decisions_is_refused_and_left_alone(tmp_path, entries):
    file = ReviewFile(tmp_path, entries)
    file.path.write_text("an hour of notes\n")
    for act in (file.read, lambda: file.save(entries[0], "first", both("accept"))):
        with pytest.raises(HipposegError, match="no header row with scan and decision"):
            act()
    assert file.path.read_text() == "an hour of notes\n"


def test_writers_at_once_lose_nothing(tmp_path, entries):
    def save(entry):
        ReviewFile(tmp_path, entries).save(entry, "first", both("accept"))

    with ThreadPoolExecutor(len(entries)) as pool:
        list(pool.map(save, entries))
    assert decide(tmp_path, entries) == ({entry.name: "accept" for entry in entries}, [])


@pytest.mark.parametrize("left", [None, b"", b"\xef\xbb\xbf,,\r\n", b"scan,decision,note\n"])
def test_a_file_that_loses_its_rows_gets_them_back(tmp_path, entries, caplog, left):
    (tmp_path / "review.csv").write_text("scan,decision,rater\nin/a.nii,reject,J\n")
    decide(tmp_path, entries)
    (tmp_path / "review.csv").unlink()
    if left is not None:
        (tmp_path / "review.csv").write_bytes(left)
    assert decide(tmp_path, entries) == ({"in/a.nii": "reject"}, [])
    assert (lines(tmp_path), "in/a.nii" in caplog.text) == (["in/a.nii,reject,,J"], True)
    by_hand(tmp_path, "in/a.nii,,")
    assert decide(tmp_path, entries) == ({}, [])


def test_a_spreadsheet_that_is_saved_late_undoes_nothing(tmp_path, entries, caplog):
    opened = ["in/a.nii,accept,", "in/b.nii,,", "x/T1.nii,reject,"]
    by_hand(tmp_path, *opened)
    file = ReviewFile(tmp_path, entries)
    for number, choice in ((0, "reject"), (1, "reject"), (3, ""), (4, "accept")):
        file.save(entries[number], "first", both(choice))
    wanted = {"in/a.nii": "reject", "in/b.nii": "reject", "y/T1.nii": "accept"}
    for _ in range(2):
        by_hand(tmp_path, *opened, "c é,,only a note")
        assert decide(tmp_path, entries)[0] == wanted
    assert "saved late" in caplog.text and "c é,,only a note" in lines(tmp_path)
    by_hand(tmp_path, "in/a.nii,accept,on second thoughts")
    assert decide(tmp_path, entries)[0] == wanted | {"in/a.nii": "accept"}
    assert "the page's reject is overruled" in caplog.text


@pytest.mark.parametrize("user_follows", [False, True])
def test_decisions_follow_scans_that_swap_names(tmp_path, user_follows):
    before = [entry(tmp_path, "a.nii", "X", "x"), entry(tmp_path, "b.nii", "Y", "y")]
    by_hand(tmp_path, "a.nii,reject,motion", "b.nii,accept,")
    decide(tmp_path, before)
    after = [entry(tmp_path, "a.nii", "Y", "y"), entry(tmp_path, "b.nii", "X", "x")]
    if user_follows:
        by_hand(tmp_path, "b.nii,reject,motion", "a.nii,accept,")
    for stage in (before, [before[0], after[1]]):  # as the call segments one and then the other
        decide(tmp_path, stage)
    assert decide(tmp_path, after) == ({"a.nii": "accept", "b.nii": "reject"}, [])
    assert lines(tmp_path) == ["b.nii,reject,motion", "a.nii,accept,"]


def test_a_decision_waits_for_a_scan_that_has_left(tmp_path):
    by_hand(tmp_path, "a.nii,reject,")
    decide(tmp_path, [entry(tmp_path, "a.nii", "X", "x")])
    other = entry(tmp_path, "a.nii", "Y", "y")
    assert ReviewFile(tmp_path, [other]).read().decisions["a.nii"].right == ("reject", True)
    ReviewFile(tmp_path, [other]).save(other, "y", both("accept"))
    present = [other, entry(tmp_path, "c.nii", "X", "x")]
    assert decide(tmp_path, present) == ({"a.nii": "accept", "c.nii": "reject"}, [])


def test_a_row_by_id_stays_with_its_visit(tmp_path):
    first, second = entry(tmp_path, "p1_ses-1.nii"), entry(tmp_path, "p1_ses-2.nii")
    by_hand(tmp_path, "p1,reject,")
    decide(tmp_path, [first])
    assert decide(tmp_path, [first, second]) == ({first.name: "reject"}, [])
    assert lines(tmp_path) == ["p1_ses-1.nii,reject,"]


def test_a_copy_is_decided_apart_and_is_named(tmp_path):
    copies = [entry(tmp_path, name, "X") for name in ("a.nii", "b.nii")]
    by_hand(tmp_path, "a.nii,reject,")
    choices, (problem,) = decide(tmp_path, copies)
    assert (choices, problem.endswith("has no decision: b.nii.")) == ({"a.nii": "reject"}, True)
    assert decide(tmp_path, copies[1:])[0] == {}


def with_sides(folder, entries, *written):
    """The first scan's choices once the file has these rows, and the problems."""
    (folder / "review.csv").write_text("\n".join(["scan,decision,note,Side", *written]))
    decisions, problems = ReviewFile(folder, entries).read()
    return [own.choice for own in decisions.get(entries[0].name, Decision())[:2]], problems


@pytest.mark.parametrize(
    ("cells", "choices"),
    [
        (["left", " L ", "LH", "Left only", "left hippocampus", "Lt."], ["reject", ""]),
        (["RIGHT", "r", "rh", "right side"], ["", "reject"]),
        (["", "n/a", "-", "Both", "L+R", "left and right", "bilateral"], ["reject", "reject"]),
        (["lft", "not left", "left?", "17", "only"], ["", ""]),
    ],
)
def test_a_side_is_read_as_people_type_it_or_else_is_named(tmp_path, cells, choices):
    for number, cell in enumerate(cells):
        (folder := tmp_path / str(number)).mkdir()
        found, problems = with_sides(folder, [entry(folder, "a.nii")], f"a,reject,,{cell}")
        assert found == choices
        assert ["side is not left" in text for text in problems] == [True] * (not any(choices))


def test_rejecting_a_side_is_an_exception_but_accepting_one_is_a_disagreement(tmp_path, entries):
    assert with_sides(tmp_path, entries, "a,accept,,", "a,reject,,L") == (["reject", "accept"], [])
    choices, (problem,) = with_sides(tmp_path, entries, "a,reject,,", "a,accept,,L")
    assert (choices, "rows disagree" in problem) == (["reject", "reject"], True)


def test_the_file_has_a_row_a_side_only_while_the_sides_differ(tmp_path, entries):
    file, a = ReviewFile(tmp_path, entries), entries[0]
    file.path.write_text("scan,decision,note,rater\nin/a.nii,accept,fine,J\n")
    assert file.save(a, "first", {"left": "reject"}) == Decision(REJECT, ACCEPT, "fine")
    assert lines(tmp_path) == ["in/a.nii,reject,fine,J,left", "in/a.nii,accept,fine,J,right"]
    assert file.save(a, "first", {"right": ""}, "cyst") == Decision(REJECT, NONE, "cyst")
    assert lines(tmp_path) == ["in/a.nii,reject,cyst,J,left"]
    file.save(a, "first", {"right": "reject"})
    assert lines(tmp_path) == ["in/a.nii,reject,cyst,J,"]


def test_each_sides_note_is_kept_and_named(tmp_path, entries):
    with_sides(tmp_path, entries, "a,reject,cyst,left", "a,,short tail,right")
    saved = ReviewFile(tmp_path, entries).save(entries[0], "first", {"right": "reject"})
    assert saved == Decision(REJECT, REJECT, "left: cyst; right: short tail")


@pytest.mark.parametrize(
    ("page", "typed", "choices"),
    [
        ({"left": "reject"}, ["a,reject,,right"], ["reject", "reject"]),
        (both("reject"), ["a,accept,,right"], ["reject", "accept"]),
        (both("reject"), ["a,accept,,right", "a,,,left"], ["", "accept"]),
        (both("reject"), ["a,reject,,left"], ["reject", ""]),
        ({"left": "reject", "right": "accept"}, ["a,accept,again,"], ["accept", "accept"]),
        ({"left": "reject", "right": "accept"}, [], ["reject", "accept"]),
    ],
)
def test_a_typed_row_replaces_only_what_it_speaks_of(tmp_path, entries, page, typed, choices):
    ReviewFile(tmp_path, entries).save(entries[0], "first", page)
    assert with_sides(tmp_path, entries, *typed) == (choices, [])


def test_a_typed_side_can_be_corrected(tmp_path, entries):
    with_sides(tmp_path, entries, "a,reject,cyst,left")
    assert with_sides(tmp_path, entries, "a,reject,cyst,right") == (["", "reject"], [])


def test_a_spreadsheet_from_before_the_sides_were_decided_undoes_nothing(tmp_path, entries):
    by_hand(tmp_path, "in/a.nii,accept,")
    file = ReviewFile(tmp_path, entries)
    file.save(entries[0], "first", {"right": "reject"})
    by_hand(tmp_path, "in/a.nii,accept,")
    for _ in range(2):
        assert file.read() == ({"in/a.nii": Decision(ACCEPT, REJECT)}, [])


def test_deciding_one_side_does_not_renew_the_other(tmp_path, entries):
    ReviewFile(tmp_path, entries).save(entries[0], "first", both("accept"))
    entries[0] = entry(tmp_path, entries[0].name, digest="second")
    file = ReviewFile(tmp_path, entries)
    file.save(entries[0], "second", {"left": "accept"})
    decisions, (problem,) = file.read()
    assert decisions["in/a.nii"] == Decision(ACCEPT, SideDecision("accept", stale=True))
    assert problem.endswith("for in/a.nii (right).")


def test_a_choice_or_a_note_that_was_not_seen_is_not_replaced(tmp_path, entries):
    file, a = ReviewFile(tmp_path, entries), entries[0]
    for _ in range(2):  # as when an answer is lost, and the page tries again
        theirs = file.save(a, "first", {"left": "reject"}, "cyst", seen=Decision())
    for choices, note in ((both("accept"), None), (both(""), None), ({}, "fine")):
        with pytest.raises(UnseenDecisionError) as refusal:
            file.save(a, "first", choices, note, seen=Decision())
        assert refusal.value.decision == theirs == file.read().decisions[a.name]
    assert file.save(a, "first", {"right": "accept"}, seen=Decision()) == Decision(
        REJECT, ACCEPT, "cyst"
    )
    assert file.save(a, "first", both("accept"), seen=theirs) == Decision(ACCEPT, ACCEPT, "cyst")


def test_a_later_copy_inherits_the_rejected_side_alone(tmp_path):
    first = entry(tmp_path, "a.nii", "X")
    with_sides(tmp_path, [first], "a,reject,,left")
    decisions = ReviewFile(tmp_path, [first, entry(tmp_path, "b.nii", "X")]).read().decisions
    assert decisions["b.nii"] == Decision(left=REJECT)


def stored_earlier(folder, version, heading, cell="left"):
    """A rejection of in/a.nii and an acceptance of in/b.nii, as that version remembered them."""
    said = [("in/a.nii", "reject", ""), ("in/b.nii", "accept", "")]
    written = [f"in/a.nii,Reject,,{cell}", f"in/b.nii,accept,,{cell and 'TLE'}"]
    (folder / "review.csv").write_text("\n".join([f"scan,decision,note,{heading}", *written]))
    known = {"\n".join(one): "first" for one in said}
    if version == 2:
        known = [
            {"cells": row, "mask_digest": "first", "mask": None, "is_listed": True}
            for row in rows(folder / "review.csv")
        ]
    (folder / ".hipposeg" / "review").mkdir(parents=True)
    (folder / ".hipposeg" / "review" / "masks.json").write_text(
        json.dumps({"format_version": version, "written": None, "rows": known})
    )


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("heading", ["side", "Hemisphere"])
def test_a_studys_own_side_column_limits_no_row(tmp_path, entries, version, heading):
    stored_earlier(tmp_path, version, heading)
    file, wanted = ReviewFile(tmp_path, entries), {"in/a.nii": "reject", "in/b.nii": "accept"}
    before = file.path.read_bytes()
    file.tie()
    for _ in range(2):
        choices, (problem,) = decide(tmp_path, entries)
        assert (choices, file.path.read_bytes()) == (wanted, before)
        assert f"column {heading} is taken as the study's own" in problem
    file.save(entries[1], "first", {"right": "reject"})
    assert list(rows(file.path)[0]) == ["scan", "decision", "note", heading, "decided_side"]
    assert lines(tmp_path)[1:] == ["in/b.nii,accept,,TLE,left", "in/b.nii,reject,,TLE,right"]
    for is_put_back in (False, True):
        if is_put_back:
            file.path.unlink()
        decisions, problems = file.read()
        assert [own[:2] for own in decisions.values()] == [(REJECT, REJECT), (ACCEPT, REJECT)]
        assert (problems, rows(file.path)[0][heading]) == ([], "left")


def test_a_releases_file_can_gain_a_side(tmp_path, entries):
    stored_earlier(tmp_path, 1, "side", cell="")
    written = ["in/a.nii,reject,,", "in/b.nii,accept,,", "x/T1.nii,reject,,L"]
    with_sides(tmp_path, entries, *written)
    assert ReviewFile(tmp_path, entries).read().decisions["x/T1.nii"] == Decision(left=REJECT)
    assert with_sides(tmp_path, entries, "in/a.nii,reject,,right")[0] == ["", "reject"]


def test_a_side_that_was_taken_as_the_studys_own_counts_once_it_is_renamed(tmp_path, entries):
    stored_earlier(tmp_path, 1, "side")
    file = ReviewFile(tmp_path, entries)
    file.read()
    file.path.write_text("scan,decision,note,Decided side\nin/a.nii,Reject,,left\n")
    assert file.read().decisions["in/a.nii"] == Decision(left=REJECT)


def test_a_spreadsheet_that_is_saved_late_brings_back_no_withdrawn_side(tmp_path, entries):
    file = ReviewFile(tmp_path, entries)
    file.save(entries[0], "first", {"left": "accept", "right": "reject"})
    opened = file.path.read_bytes()
    file.save(entries[0], "first", {"left": ""})
    file.path.write_bytes(opened)
    assert file.read() == ({"in/a.nii": Decision(right=REJECT)}, [])
    assert lines(tmp_path) == ["in/a.nii,reject,,right"]


def test_a_spreadsheet_that_is_saved_late_undoes_no_change_to_the_second_side(tmp_path, entries):
    written = ["in/a.nii,accept,fine,left", "in/a.nii,accept,short,right"]
    with_sides(tmp_path, entries, *written)
    ReviewFile(tmp_path, entries).save(entries[0], "first", {"right": "reject"})
    assert with_sides(tmp_path, entries, *written) == (["accept", "reject"], [])
