"""Layouts that pair by name: the Decathlon, nnU-Net, and plain `images/` and `labels/`."""

import re
from collections import defaultdict
from pathlib import Path

from hipposeg.io.cases import case_name, name_key, person, side_of
from hipposeg.io.recognise import is_image, stem
from hipposeg.io.walk import Skipped, visible_files
from hipposeg.training.layouts.labelled_scan import OWN_PREDICTION, Found, pair_up

ROLE_FOLDER = re.compile(r"(images?|scans|labels?|masks)(tr|ts)?", re.IGNORECASE)
CHANNEL = re.compile(r"(.+)_(000\d)")  # nnU-Net numbers the contrasts of a case from _0000
Place = tuple[tuple[str, ...], str]  # the folders above `images/`, and its ending: "tr", "ts" or ""
Placed = tuple[tuple[str, ...], Path]  # a file, after its subfolders below `images/` or `labels/`


def images_and_labels(files: list[Path], root: Path) -> Found:
    """Each folder of scans pairs with the folder of labels beside it, at any depth."""
    scans: dict[Place, list[Placed]] = defaultdict(list)
    labels: dict[Place, list[Placed]] = defaultdict(list)
    for file in files:
        folders = file.relative_to(root).parts[:-1]
        roles = [(i, m) for i, name in enumerate(folders) if (m := ROLE_FOLDER.fullmatch(name))]
        if roles:
            depth, role = roles[-1]
            place = (folders[:depth], (role[2] or "").lower())
            kind = labels if role[1].lower().startswith(("label", "mask")) else scans
            kind[place].append((folders[depth + 1 :], file))
    for place in sorted({*scans, *labels}):
        yield from _by_name(scans[place], labels[place])


def labels_beside_images(files: list[Path], root: Path) -> Found:
    """`root` holds labels alone, under any name, and their scans are in `images/` next to it."""
    parent = root.parent if root.name not in ("", "..") else root.resolve().parent
    for name in ("images", "Images", "imagesTr"):
        if files and (images := parent / name).is_dir() and not images.samefile(root):
            scans = filter(is_image, visible_files(images))
            yield from _by_name(
                [(file.relative_to(images).parts[:-1], file) for file in scans],
                [(file.relative_to(root).parts[:-1], file) for file in files],
            )
            return


def _by_name(scans: list[Placed], labels: list[Placed]) -> Found:
    def case_of(folders: tuple[str, ...], name: str) -> str:
        return "/".join([*folders, name])

    labelled = {
        name_key(case_of(folders, name))
        for folders, file in labels
        for name in (case_name(file), side_of(file)[0])
    }
    cases: dict[str, tuple[str, list[Path], list[Path]]] = {}
    for folders, file in scans:
        case = case_of(folders, case_name(file))
        # p_0001 is a case of its own, and no channel, unless the label is called p.
        if (channel := CHANNEL.fullmatch(stem(file))) and name_key(case) not in labelled:
            whole = case_of(folders, case_name(file.with_name(channel[1])))
            if name_key(whole) in labelled and channel[2] != "0000":
                yield Skipped(file, "only the first channel, _0000, is used")
                continue
            case = whole if name_key(whole) in labelled else case
        cases.setdefault(name_key(case), (case, [], []))[1].append(file)
    for folders, file in labels:
        case = case_of(folders, case_name(file))
        if name_key(case) not in cases:
            case = case_of(folders, side_of(file)[0])
        cases.setdefault(name_key(case), (case, [], []))[2].append(file)
    for case, own_scans, own_labels in cases.values():
        others = [file for file in own_labels if "hipposeg" not in file.name.lower()] or own_labels
        yield from (Skipped(file, OWN_PREDICTION) for file in own_labels if file not in others)
        yield from pair_up(case, person(case), own_scans, others)
