"""A run's `splits.json`: its cases, who they are, and whom each fold holds out."""

from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

from hipposeg.core.errors import HipposegError
from hipposeg.io.cases import name_key
from hipposeg.io.files import read_json, write_json
from hipposeg.io.tables import read_table
from hipposeg.io.walk import Skipped
from hipposeg.store.owned import write_table
from hipposeg.training.dataset import Dataset

FORMAT_VERSION = 1
SPLITS, SKIPPED = "splits.json", "skipped.csv"


def write_splits(folder: Path, dataset: Dataset, held_out: list[list[str]]) -> None:
    cases = {
        c.pair.case: {"subject": c.pair.subject, "scan": c.scan_digest, "label": c.label_digest}
        for c in dataset.cases
    }
    content = {"format_version": FORMAT_VERSION, "held_out": held_out, "cases": cases}
    write_json(folder / SPLITS, content)


def write_skipped(folder: Path, dataset: Dataset) -> None:
    rows = [{"file": str(path), "reason": reason} for path, reason in dataset.skipped]
    write_table(folder / SKIPPED, ("file", "reason"), rows)


def read_held_out(folder: Path) -> list[list[str]]:
    return list(read_json(folder / SPLITS, FORMAT_VERSION)["held_out"])


def as_begun(folder: Path, dataset: Dataset) -> Dataset:
    """The data set under the names, people and order that the run in `folder` began with.

    Cases are known by their files' digests, so a run outlives a change in how names are read.
    For the same reason, a pair that it skipped at first stays out. Other data is refused.
    """
    if not (folder / SPLITS).exists():
        return dataset
    stored: dict[str, Any] = read_json(folder / SPLITS, FORMAT_VERSION)["cases"]
    found = {(case.scan_digest, case.label_digest): case for case in dataset.cases}
    cases = []
    for name, about in stored.items():
        if not (case := found.pop((about["scan"], about["label"]), None)):
            raise _other_data(f"its case {name} has changed, is gone or is skipped", folder)
        is_renamed = name_key(case.pair.subject) != name_key(about["subject"])
        if is_renamed and case.pair.is_subject_given:  # the user has corrected who is who
            raise _other_data(f"its case {name} was of the person {about['subject']}", folder)
        cases.append(replace(case, pair=replace(case.pair, case=name, subject=about["subject"])))
    skipped = list(dataset.skipped)
    left_out = _skipped_names(folder) if found else set()
    for case in found.values():
        if left_out.isdisjoint(file.name for file in case.pair.files):
            raise _other_data(f"it began without {case.pair.case}", folder)
        skipped += [Skipped(file, "the run began without it") for file in case.pair.files]
    return replace(dataset, cases=cases, skipped=skipped)


def _skipped_names(folder: Path) -> set[str]:
    if not (folder / SKIPPED).exists():
        return set()
    rows = read_table(folder / SKIPPED, {"file": []}).rows
    return {PureWindowsPath(row.cells["file"]).name for row in rows}


def _other_data(how: str, folder: Path) -> HipposegError:
    return HipposegError(f"holds a run on other data: {how}. Choose another -o.", folder)
