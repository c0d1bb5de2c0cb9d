"""A BIDS data set: raw T1 scans, and the labels under `derivatives/` that share their entities."""

import re
from collections import defaultdict
from pathlib import Path

from hipposeg.io.cases import NOT_MAGNITUDE, bids_case, person
from hipposeg.io.cohort_folder import cohort_around
from hipposeg.io.recognise import stem
from hipposeg.io.walk import Skipped
from hipposeg.training.layouts.labelled_scan import OWN_PREDICTION, Found, pair_up

SCAN = re.compile(r"anat/sub-.*_T1w", re.IGNORECASE)
LABEL = re.compile(r"sub-.*_(dseg|mask|seg|roi)", re.IGNORECASE)
OTHER_SPACE = re.compile(r"_space-(?!(T1w?|orig|native|individual|scanner|anat)_)", re.IGNORECASE)
OTHER_STRUCTURE = re.compile(r"[_-](brain|head|lesions?|tumou?r|gm|wm|csf|ribbon)_", re.IGNORECASE)
# These tell apart the images of one acquisition. A label may name the one that it was drawn on.
IMAGE_ENTITY = re.compile(r"_(?:echo|inv|flip|part)-[^_]+", re.IGNORECASE)


def scans_and_derivatives(files: list[Path], root: Path) -> Found:
    scans, labels = defaultdict(list), defaultdict(list)
    for file in files:
        case = bids_case(stem(file))
        derived = "derivatives" in map(str.lower, file.relative_to(root).parts)
        if case and derived and LABEL.fullmatch(stem(file)):
            labels[case].append(file)
        elif case and not derived and SCAN.fullmatch(f"{file.parent.name}/{stem(file)}"):
            scans[case].append(file)
    for case in sorted({*scans, *labels}) if scans else ():
        unused = _unused_labels(labels[case], root)
        chosen = [file for file in labels[case] if file not in unused]
        named = {entity for file in chosen for entity in IMAGE_ENTITY.findall(file.name)}
        own = [file for file in scans[case] if not NOT_MAGNITUDE.search(file.name)]
        own = [file for file in own if named <= {*IMAGE_ENTITY.findall(file.name)}] or own
        unused |= {f: "it is not the image to label" for f in scans[case] if f not in own}
        yield from (Skipped(file, reason) for file, reason in unused.items())
        yield from pair_up(case, person(case), own, chosen)


def _unused_labels(labels: list[Path], root: Path) -> dict[Path, str]:
    """Pipelines leave brain masks, tissue maps and predictions beside the label that is wanted."""
    unused = {}
    for file in labels:
        if "_seg-hipposeg" in file.name and (
            cohort_around(file) or not _says("manual", file, root)
        ):
            unused[file] = OWN_PREDICTION
        elif OTHER_SPACE.search(file.name):
            unused[file] = "it is not in the scan's own space"
        elif OTHER_STRUCTURE.search(file.name) and "hipp" not in file.name.lower():
            unused[file] = "it is no hippocampus label"
    for word, reason in (
        ("manual", "a manual label is used"),
        ("hipp", "it is no hippocampus label"),
    ):
        left = [file for file in labels if file not in unused]
        if any(_says(word, file, root) for file in left):
            unused |= {file: reason for file in left if not _says(word, file, root)}
    return unused


def _says(word: str, file: Path, root: Path) -> bool:
    """Whether the word is in the file's name or in that of its pipeline's folder."""
    return word in file.relative_to(root).as_posix().lower()
