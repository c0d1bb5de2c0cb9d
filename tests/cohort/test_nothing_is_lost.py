"""Over any order of predict, edit, decide, rename, interrupt and rerun, nobody's work is lost.

The scans and the workers are those of `stand_ins`.
"""

import random
import shutil

import nibabel as nib
import numpy as np
import pytest

from cohort.folders import erase
from cohort.stand_ins import killed_after, left_mm3
from helpers import rows
from hipposeg.cohort.cohort import Cohort
from hipposeg.store.decision import Decision
from hipposeg.store.decisions import ReviewFile
from hipposeg.store.entries import read_entries


class Study:
    """Three numbered scans, the steps that people take, and what should have come of those."""

    def __init__(self, root, is_bids):
        self.root, self.is_bids = root, is_bids
        self.study = self.root / "0"
        self.names, self.texts = dict(enumerate("abc")), {n: str(n) for n in range(3)}
        self.edits, self.notes, self.choices = {}, {}, {}  # what people have done, by the scan
        self.has_tta = dict.fromkeys(self.names, False)  # None where a kill leaves it open
        self.open_sheet, self.open_page, self.steps = None, None, 0
        self.write_scans()
        self.predict(None)

    @property
    def out(self):
        return self.study / "out"

    def possible_steps(self, chance):
        """Each with its arguments. One that is listed more often is taken more often."""
        number, choice = chance.randrange(3), chance.choice(["accept", "reject", "reject", ""])
        tta = chance.choice([None, None, True, False])
        steps = [(self.predict, tta), (self.rename_or_swap, number, chance.choice("abcde"))] * 3
        steps += [(self.interrupt, tta, chance.randrange(30)), (self.rebuild,)]
        steps += [(self.open_a_spreadsheet,)]
        steps += [(self.take_the_study_elsewhere, chance.choice([shutil.copytree, shutil.move]))]
        if self.open_sheet is not None:
            steps += [(self.save_it_late,)] * 2
        if self.is_settled or self.open_page:
            steps += [(self.decide_on_the_page, number, choice)] * 4
        if self.is_settled:  # no scan or mask has changed since the last whole call
            steps += [
                (self.edit, number),
                (self.decide_by_hand, number, choice, chance.choice(",;")),
            ] * 3
            steps += [
                (self.delete_a_mask, number),
                (self.convert_again, number, chance.choice(" \n")),
            ]
        return steps

    def predict(self, tta):
        self.call(tta)
        self.is_settled = True
        table = {row["scan"]: row for row in rows(self.out / "volumes.csv")}
        assert set(table) == set(map(self.cell, self.names))
        decisions = ReviewFile(self.out, read_entries(self.out)).read().decisions
        for number in self.names:
            row = table[self.cell(number)]
            mask = (self.out / row["mask"]).read_bytes()
            assert row["edited"] == str(number in self.edits).lower()
            assert mask == self.edits.get(number, mask)
            if number not in self.edits:
                assert float(row["left_mm3"]) == left_mm3(number)
                wanted = self.has_tta[number] if tta is None else tta
                self.has_tta[number] = self.entry(number).record.options.tta
                assert wanted in (None, self.has_tta[number])
            decision = decisions.get(row["scan"], Decision())
            assert decision.left.choice == decision.right.choice == self.choices.get(number, "")
            assert decision.note == self.notes.get(number, "")
            assert row["include"] == "false" or self.choices.get(number) != "reject"

    def interrupt(self, tta, writes):
        with killed_after(writes):
            self.call(tta)
        self.is_settled = False
        self.has_tta = self.has_tta if tta is None else dict.fromkeys(self.names)

    def rebuild(self):
        Cohort(self.out).rebuild()

    def edit(self, number):
        self.edits[number] = erase(self.entry(number).mask, 1)

    def delete_a_mask(self, number):
        Cohort(self.out).rebuild()
        self.entry(number).mask.unlink()
        Cohort(self.out).rebuild()
        self.edits.pop(number, None)
        self.has_tta[number], self.is_settled = None, False

    def decide_on_the_page(self, number, choice):
        """The page stays open, and knows the scans by the names that they had when it began."""
        if not self.open_page:
            file = ReviewFile(self.out, read_entries(self.out))
            self.open_page = file, {number: self.entry(number) for number in self.names}
        Cohort(self.out).rebuild()
        file, entries = self.open_page
        file.save(entries[number], entries[number].mask_digest, {"left": choice, "right": choice})
        self.choices[number] = choice

    def decide_by_hand(self, number, choice, separator):
        """The file is replaced by this one row, which nothing reads until a later step does."""
        Cohort(self.out).rebuild()  # so that a row which was never read is not the one to go
        self.steps += 1
        lifts_rejection = self.choices.get(number) == "reject" != choice
        self.choices[number], self.notes[number] = choice, f"note {self.steps}"
        text = f"rater,scan,decision,note\nJ,{self.cell(number)},{choice},{self.notes[number]}\n"
        (self.out / "review.csv").write_text(text.replace(",", separator))
        self.open_sheet = None
        if lifts_rejection:  # after a swap, such a row could mean either scan, and reject holds
            Cohort(self.out).rebuild()

    def open_a_spreadsheet(self):
        file = self.out / "review.csv"
        self.open_sheet = file.read_bytes() if file.exists() else b""

    def save_it_late(self):
        Cohort(self.out).rebuild()
        (self.out / "review.csv").write_bytes(self.open_sheet)

    def rename_or_swap(self, number, name):
        self.names |= {n: self.names[number] for n, taken in self.names.items() if taken == name}
        self.names[number] = name
        self.write_scans()

    def convert_again(self, number, ending):
        """Only its name says which scan that is, so the call follows at once."""
        if number not in self.edits:
            self.texts[number] += ending
            self.open_page = None
            self.write_scans()
            self.predict(None)

    def take_the_study_elsewhere(self, how):
        self.steps += 1
        self.study = how(self.study, self.root / str(self.steps))
        self.is_settled, self.open_page = False, None

    def every_edit_is_in_some_file(self):
        assert set(self.edits.values()) <= {f.read_bytes() for f in self.out.rglob("*.nii.gz*")}

    def the_table_contradicts_no_mask(self):
        for row in rows(self.out / "volumes.csv"):
            mask = self.out / row["mask"]
            if row["left_mm3"] and mask.read_bytes() not in self.edits.values():
                voxels = np.asarray(nib.load(mask).dataobj)
                volumes = [float(row[f"{side}_mm3"]) for side in ("left", "right")]
                assert volumes == [64 * (voxels == n).sum() for n in (17, 53)]

    def call(self, tta):
        cohort = Cohort(self.out)
        if self.is_bids:
            cohort.predict_bids(self.study / "in", tta=tta, progress=False)
        else:
            cohort.predict([self.study / "in"], tta=tta, progress=False)

    def path(self, number):
        name = self.names[number]
        if self.is_bids:
            return self.study / f"in/sub-{name}/anat/sub-{name}_T1w.nii"
        return self.study / "in" / f"{'site/a' if name == 'e' else name}.nii"

    def cell(self, number):
        path = self.path(number)
        return str(path.relative_to(self.study / "in") if self.is_bids else path)

    def entry(self, number):
        return next(e for e in read_entries(self.out) if e.source.path == self.path(number))

    def write_scans(self):
        shutil.rmtree(self.study / "in", ignore_errors=True)
        for number, text in self.texts.items():
            self.path(number).parent.mkdir(parents=True, exist_ok=True)
            self.path(number).write_text(text)
        self.is_settled = False


@pytest.mark.parametrize("seed", range(10))
def test_no_order_of_steps_loses_an_edit_or_a_decision(drawing, tmp_path, seed):
    study, chance = Study(tmp_path, is_bids=seed % 2), random.Random(seed)
    for _ in range(30):
        step, *arguments = chance.choice(study.possible_steps(chance))
        print(step.__name__, *arguments)  # noqa: T201 - for whoever reads a failure
        step(*arguments)
        study.every_edit_is_in_some_file()
        study.the_table_contradicts_no_mask()
    study.predict(None)
