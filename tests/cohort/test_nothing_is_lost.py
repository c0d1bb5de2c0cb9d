"""Over any order of predict, edit, decide, rename, interrupt and rerun, nobody's work is lost.

The scans are a few bytes, and a stand-in draws their masks, so that a step takes milliseconds.
All that plans, stores, merges and publishes is the real thing.
"""

import shutil
import tempfile
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from cohort.folders import erase
from helpers import rows
from hipposeg.cohort import publish
from hipposeg.cohort.choices import Call
from hipposeg.cohort.cohort import Cohort
from hipposeg.cohort.workers import Hardware
from hipposeg.core.measurement import Measurement
from hipposeg.io.files import digest_of
from hipposeg.io.formats.nifti import encode
from hipposeg.store.decisions import ReviewFile
from hipposeg.store.edits import side_digests
from hipposeg.store.entries import read_entries
from hipposeg.store.outcome import Outcome
from hipposeg.store.records import Record

GRID = np.diag([4.0, 4, 4, 1])
SCANS = st.integers(0, 2)
NAMES = st.sampled_from(["a", "b", "c", "d", "site/a"])
CHOICES = st.sampled_from(["accept", "reject", ""])


class Killed(BaseException):
    """As after `kill -9`, nothing gets the chance to tidy up."""


class Drawing:
    """Workers whose mask depends on the scan's number and on --tta."""

    is_local = False

    def start(self, jobs):
        pass

    def share_out(self, work, jobs):
        for job in jobs:
            mask = np.zeros((20, 12, 4), np.uint8)
            mask[1:4, 1 : 6 + int(job.scan.read_text()), 1:4] = 17
            mask[15:18, 1 : 7 + job.options.tta, 1:4] = 53
            file, sides = encode(nib.Nifti1Image(mask, GRID)), {"left": 17, "right": 53}
            volumes = {("hippocampus", side): 64.0 * (mask == n).sum() for side, n in sides.items()}
            found = Measurement("ok", dict.fromkeys(sides, "ok")).with_volumes(volumes)
            record = Record(found, job.options, work.keywords["model"].digest)
            grid = {"shape": list(mask.shape), "transforms": [GRID.tolist()]}
            record = replace(record, content=job.source.digest(), grid=grid)
            record = replace(record, mask_digest=digest_of(file), sides=side_digests(mask, sides))
            yield job, Outcome(record, file)


class Study(RuleBasedStateMachine):
    writes_left = None  # before the process is killed

    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp())
        self.inputs, self.out = self.root / "in", self.root / "out"
        self.paths = {}  # by the scan's number
        self.edits, self.notes, self.choices = {}, {}, {}  # what people have done, likewise
        self.displaced = set()  # the edits that a kill may have left in their named copies
        self.open_sheet, self.steps = None, 0

    def teardown(self):
        shutil.rmtree(self.root)

    @initialize()
    def begin(self):
        (self.inputs / "site").mkdir(parents=True)
        for number, name in enumerate("abc"):
            self.paths[number] = self.inputs / f"{name}.nii.gz"
            self.paths[number].write_text(str(number))
        self.predict(None)

    @rule(tta=st.sampled_from([None, True, False]))
    def predict(self, tta):
        Cohort(self.out).predict([self.inputs], Call(settings={"tta": tta}))
        self.is_settled = True
        table = {Path(row["scan"]): row for row in rows(self.out / "volumes.csv")}
        assert set(table) == set(self.paths.values())
        decisions = ReviewFile(self.out, read_entries(self.out)).read().decisions
        for number, path in self.paths.items():
            row, mask = table[path], self.out / table[path]["mask"]
            if number in self.displaced and mask.read_bytes() != self.edits[number]:
                del self.edits[number]
            assert row["edited"] == str(number in self.edits).lower()
            assert mask.read_bytes() == self.edits.get(number, mask.read_bytes())
            if number not in self.edits:
                assert float(row["left_mm3"]) == 64 * 9 * (5 + number)
            decision = decisions.get(row["scan"], ("", ""))
            assert decision[:2] == (self.choices.get(number, ""), self.notes.get(number, ""))
            assert row["include"] == "false" or self.choices.get(number) != "reject"
        self.displaced.clear()

    @rule(tta=st.booleans(), writes=st.integers(0, 12))
    def interrupt(self, tta, writes):
        Study.writes_left, before = writes, self.masks_of_edits()
        with suppress(Killed):
            Cohort(self.out).predict([self.inputs], Call(settings={"tta": tta}))
        Study.writes_left, self.is_settled = None, False
        self.displaced |= before - self.masks_of_edits()

    @precondition(lambda self: self.is_settled)
    @rule(number=SCANS)
    def edit(self, number):
        self.edits[number] = erase(self.entry(number).mask, 1)

    @precondition(lambda self: self.is_settled)
    @rule(number=SCANS, choice=CHOICES)
    def decide_on_the_page(self, number, choice):
        entry = self.entry(number)
        ReviewFile(self.out, read_entries(self.out)).save(entry, entry.mask_digest, choice, None)
        self.choices[number] = choice

    @precondition(lambda self: self.is_settled)
    @rule(number=SCANS, choice=CHOICES)
    def decide_by_hand(self, number, choice):
        """The file is replaced by this one row, which also empties it of all the others."""
        self.steps += 1
        self.choices[number], self.notes[number] = choice, f"note {self.steps}"
        line = f"{self.paths[number]},{choice},{self.notes[number]}"
        (self.out / "review.csv").write_text(f"scan,decision,note\n{line}\n")
        Cohort(self.out).rebuild()
        self.open_sheet = None

    @rule()
    def open_a_spreadsheet(self):
        file = self.out / "review.csv"
        self.open_sheet = file.read_bytes() if file.exists() else b""

    @precondition(lambda self: self.open_sheet is not None)
    @rule()
    def save_it_late(self):
        (self.out / "review.csv").write_bytes(self.open_sheet)

    @rule(number=SCANS, name=NAMES)
    def rename_or_swap(self, number, name):
        old, new = self.paths[number], self.inputs / f"{name}.nii.gz"
        old.unlink()
        for other, path in self.paths.items():
            if path == new:
                self.paths[other] = old
                old.write_text(str(other))
        self.paths[number] = new
        new.write_text(str(number))
        self.is_settled = False

    @invariant()
    def every_edit_is_in_some_file(self):
        assert set(self.edits.values()) <= {f.read_bytes() for f in self.out.rglob("*.nii.gz*")}

    @invariant()
    def the_table_contradicts_no_mask(self):
        for row in rows(self.out / "volumes.csv"):
            mask = self.out / row["mask"]
            if row["left_mm3"] and mask.read_bytes() not in self.edits.values():
                voxels = np.asarray(nib.load(mask).dataobj)
                volumes = [float(row[f"{side}_mm3"]) for side in ("left", "right")]
                assert volumes == [64 * (voxels == n).sum() for n in (17, 53)]

    def entry(self, number):
        return next(e for e in read_entries(self.out) if e.source.path == self.paths[number])

    def masks_of_edits(self):
        masks = {file.read_bytes() for file in self.out.rglob("*.nii.gz")}
        return {number for number, edit in self.edits.items() if edit in masks}


@pytest.fixture
def quick_and_mortal(monkeypatch):
    rename = Path.replace

    def replace_or_die(draft, path):
        if Study.writes_left is not None:
            Study.writes_left -= 1
            if Study.writes_left < 0:
                raise Killed
        return rename(draft, path)

    monkeypatch.setattr(Path, "replace", replace_or_die)
    monkeypatch.setattr("os.fsync", lambda _: None)
    monkeypatch.setattr(publish, "write_report", lambda *_: None)
    monkeypatch.setattr(Hardware, "workers", lambda _: nullcontext(Drawing()))


def test_no_order_of_steps_loses_an_edit_or_a_decision(quick_and_mortal):
    run_state_machine_as_test(Study, settings=settings(max_examples=20, stateful_step_count=25))
