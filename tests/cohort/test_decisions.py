import os
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from helpers import rows
from hipposeg import HipposegError
from hipposeg.cohort.decisions import Decision, ReviewFile, decide


@pytest.fixture
def entries(tmp_path):
    def entry(name):
        mask = tmp_path / name.replace("/", "_")
        mask.touch()
        return SimpleNamespace(
            name=name,
            names=[name],
            scan=tmp_path / name,
            mask=mask,
            mask_digest="first",
            edited=False,
            row={"mask": mask.name},
        )

    return [*map(entry, ["in/a.nii", "in/b.nii", "=c é.nii", "x/T1.nii", "y/T1.nii"])]


def test_decisions_are_saved_changed_and_withdrawn(tmp_path, entries):
    file, (a, b, c, *_) = ReviewFile(tmp_path, entries), entries
    file.save(a, "first", "accept", "fine")
    file.save(b, "first", "reject", None)
    file.save(c, "first", "reject", '=1+1, "so"')
    file.save(a, "first", "reject", None)
    file.save(b, "first", "", None)
    assert rows(file.path) == [
        {"scan": "in/a.nii", "decision": "reject", "note": "fine"},
        {"scan": "'=c é.nii", "decision": "reject", "note": '\'=1+1, "so"'},
    ]
    assert ReviewFile(tmp_path, entries).read() == (
        {a.name: Decision("reject", "fine"), c.name: Decision("reject", '=1+1, "so"')},
        [],
    )


def test_a_changed_mask_ends_an_acceptance_but_not_a_rejection(tmp_path, entries):
    file, (a, b, *_) = ReviewFile(tmp_path, entries), entries
    file.save(a, "first", "accept", "n/a")
    file.save(b, "first", "reject", None)
    a.mask_digest = b.mask_digest = "second"
    file.save(a, "second", None, "a note is no new decision")
    choices, (message,) = decide(tmp_path, entries)
    assert choices == {b.name: "reject"}
    assert "stale" in message and "in/a.nii, in/b.nii" in message
    file.save(a, "second", "accept", None)
    assert decide(tmp_path, entries)[0] == {a.name: "accept", b.name: "reject"}


def test_rows_written_by_hand_go_stale_too(tmp_path, entries):
    file, (a, b, c, *_) = ReviewFile(tmp_path, entries), entries
    file.path.write_text(f"scan,decision\na,accept\nb,accept\n{c.name},accept\n", encoding="utf-8")
    a.edited = b.edited = True
    for entry, seconds in ((a, 60), (b, -60), (c, 60)):  # c is newer only from being copied
        os.utime(entry.mask, (0, file.path.stat().st_mtime + seconds))
    assert [d.stale for d in file.read().decisions.values()] == [True, False, False]
    c.mask_digest = "second"
    file.save(entries[3], "first", "accept", None)
    assert [d.stale for d in file.read().decisions.values()] == [True, False, True, False]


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
    file.save(entries[0], "first", "reject", None)
    saved = [tuple(row.values()) for row in rows(file.path)]
    assert saved[:3] == [
        ("J", "in/a.nii", "reject", ""),
        ("K", "b", "maybe", "ask"),
        ("K", "gone.nii", "reject", "lost"),
    ]
    assert len(saved) == 7
    assert [p.read_bytes() for p in tmp_path.glob(".hipposeg/review/*.csv")] == [text.encode()]


def test_a_file_that_is_no_table_of_decisions_is_refused_and_left_alone(tmp_path, entries):
    file = ReviewFile(tmp_path, entries)
    file.path.write_text("an hour of notes\n")
    for act in (file.read, lambda: file.save(entries[0], "first", "accept", None)):
        with pytest.raises(HipposegError, match="no header row with scan and decision"):
            act()
    assert file.path.read_text() == "an hour of notes\n"


def test_writers_at_once_lose_nothing(tmp_path, entries):
    def save(entry):
        ReviewFile(tmp_path, entries).save(entry, "first", "accept", None)

    with ThreadPoolExecutor(len(entries)) as pool:
        list(pool.map(save, entries))
    assert decide(tmp_path, entries) == ({entry.name: "accept" for entry in entries}, [])
