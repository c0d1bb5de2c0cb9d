"""Layouts that pair by name: BIDS, the Decathlon, nnU-Net, and plain `images/` and `labels/`."""

import re
from collections import defaultdict
from pathlib import Path

from hipposeg.io.cases import case_name, person, side_of
from hipposeg.io.files import visible_files
from hipposeg.io.formats import is_image, stem
from hipposeg.training.layouts.pair import Found, Skipped, pair_up

ROLE_FOLDER = re.compile(r"(images?|scans|labels?|masks)(tr|ts)?", re.IGNORECASE)
CHANNEL = re.compile(r"_(000\d)$")  # nnU-Net's
BIDS_LABEL = re.compile(r"sub-.*_(dseg|mask|seg|roi)", re.IGNORECASE)
BIDS_ENTITY = re.compile(r"(?:^|_)((?:sub|ses|acq|ce|rec|run)-[^_]+)", re.IGNORECASE)


def images_and_labels(files: list[Path], root: Path) -> Found:
    scans, labels = defaultdict(list), defaultdict(list)
    for file in files:
        folders = file.relative_to(root).parts[:-1]
        roles = [(i, m) for i, name in enumerate(folders) if (m := ROLE_FOLDER.fullmatch(name))]
        if not roles:
            continue
        depth, role = roles[-1]
        place = (folders[:depth], (role[2] or "").lower())
        inner = folders[depth + 1 :]
        name, channel = file, CHANNEL.search(stem(file))
        if role[1].lower().startswith(("label", "mask")):
            labels[place].append((inner, file))
        elif role[2] and channel and channel[1] != "0000":
            yield Skipped(file, "only the first channel, _0000, is used")
        else:
            if role[2] and channel:
                name = Path(stem(file)[:-5])
            scans[place].append(("/".join([*inner, case_name(name)]), file))
    for place in sorted({*scans, *labels}):
        yield from _by_name(scans[place], labels[place])


def labels_beside_images(files: list[Path], root: Path) -> Found:
    """`root` holds labels alone, under any name, and their scans are in `images/` next to it."""
    folder = root.resolve()
    beside = [other for other in folder.parent.iterdir() if other.name.lower() == "images"]
    if not files or not beside or beside[0] == folder:
        return
    images = beside[0]
    scans = [
        ("/".join([*file.relative_to(images).parts[:-1], case_name(file)]), file)
        for file in visible_files(images)
        if is_image(file)
    ]
    yield from _by_name(scans, [(file.relative_to(root).parts[:-1], file) for file in files])


def _by_name(scans: list[tuple[str, Path]], labels: list[tuple[tuple[str, ...], Path]]) -> Found:
    """Each scan comes with its case name, and each label with the subfolders that it lies in."""
    cases: dict[str, tuple[str, list[Path], list[Path]]] = {}
    for case, file in scans:
        cases.setdefault(case.lower(), (case, [], []))[1].append(file)
    for inner, file in labels:
        case = "/".join([*inner, case_name(file)])
        if case.lower() not in cases:
            case = "/".join([*inner, side_of(file)[0]])
        cases.setdefault(case.lower(), (case, [], []))[2].append(file)
    for case, own_scans, own_labels in cases.values():
        yield from pair_up(case, person(case), own_scans, own_labels)


def bids(files: list[Path], root: Path) -> Found:
    """Raw `*_T1w` scans, with the labels under `derivatives/` that share their entities."""
    scans, labels = defaultdict(list), defaultdict(list)
    for file in files:
        case = "_".join(BIDS_ENTITY.findall(stem(file)))
        derived = "derivatives" in map(str.lower, file.relative_to(root).parts)
        if not case.lower().startswith("sub-"):
            continue
        if derived and BIDS_LABEL.fullmatch(stem(file)):
            labels[case].append(file)
        elif not derived and file.parent.name == "anat" and stem(file).lower().endswith("_t1w"):
            scans[case].append(file)
    for case in sorted({*scans, *labels}) if scans else ():
        # Other pipelines leave brain masks and tissue maps beside a hippocampus label.
        named = [f for f in labels[case] if re.search("hipp", f.name, re.IGNORECASE)]
        unnamed = [f for f in labels[case] if not re.search("[_-]brain_", f.name, re.IGNORECASE)]
        chosen = named or unnamed
        yield from (
            Skipped(f, "it is no hippocampus label") for f in labels[case] if f not in chosen
        )
        yield from pair_up(case, person(case), scans[case], chosen)
