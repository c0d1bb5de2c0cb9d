"""A table of pairs, as a spreadsheet saves it."""

import csv
import io
import re
from collections import Counter
from pathlib import Path, PureWindowsPath

from hipposeg.core.errors import HipposegError
from hipposeg.io.cases import case_name, person
from hipposeg.training.layouts.pair import Found, Pair, Skipped

HEADINGS = {
    "scan": ("scan", "image", "img", "t1", "t1w", "mri"),
    "label": ("label", "mask", "seg", "segmentation", "gt"),
    "left": ("left", "leftlabel", "labelleft", "leftmask", "maskleft"),
    "right": ("right", "rightlabel", "labelright", "rightmask", "maskright"),
    "subject": ("subject", "participant", "patient", "person", "ptid"),
    "case": ("case",),
}
SIDES = {"label": None, "left": "left", "right": "right"}


def read_manifest(path: Path) -> Found:
    """Paths count from the manifest's own folder."""
    columns, rows = _table(path)
    records = {
        line: {name: row[i].strip() if i < len(row) else "" for name, i in columns.items()}
        for line, row in rows
        if any(cell.strip() for cell in row) and _columns(row) != columns
    }
    names = Counter(PureWindowsPath(cells["scan"]).name for cells in records.values())
    for line, cells in records.items():
        files = {
            name: path.parent / Path(PureWindowsPath(cells[name]).as_posix()).expanduser()
            for name in ("scan", *SIDES)
            if cells.get(name)
        }
        labels = {side: files[name] for name, side in SIDES.items() if name in files}
        if "scan" not in files or not labels:
            yield Skipped(path, f"line {line} lacks a scan or a label")
        elif missing := [file for file in files.values() if not file.exists()]:
            yield Skipped(missing[0], f"line {line} of {path.name} names it, but it does not exist")
        elif cells.get("subject") == "":
            raise HipposegError(
                f"line {line} has no subject. Fill it in: folds go by person.", path
            )
        else:
            case = cells.get("case") or case_name(files["scan"])
            # Where every file is called T1.nii.gz, only its folders can say whose it is.
            if names[files["scan"].name] > 1 and not cells.get("case"):
                case = (PureWindowsPath(cells["scan"]).parent / case).as_posix()
            yield Pair(case, cells.get("subject") or person(case), files["scan"], labels)


def _table(path: Path) -> tuple[dict[str, int], list[tuple[int, list[str]]]]:
    """The header is the first row that names a scan and a label, with any usual separator."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        for separator in ",\t;|":
            reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
            for row in reader:
                columns = _columns(row)
                if "scan" in columns and columns.keys() & SIDES.keys():
                    if len(columns) < sum(_meaning(cell) is not None for cell in row):
                        raise HipposegError("has two columns with one meaning. Rename one.", path)
                    return columns, [(reader.line_num, row) for row in reader]
    except (UnicodeDecodeError, csv.Error) as error:
        raise HipposegError("is not UTF-8 text. Save it as 'CSV UTF-8'.", path) from error
    raise HipposegError(
        "has no header row with the columns scan and label (and, at best, subject). Add one.", path
    )


def _meaning(heading: str) -> str | None:
    word = re.sub(r"s?(path|file|filename|id|name)?$", "", re.sub(r"[\W_]", "", heading.lower()))
    bare = re.sub(r"[\W_]", "", heading.lower())
    if bare.endswith("id") and word not in (*HEADINGS["subject"], "case", "pt"):
        return None  # ADNI's "Image ID" is a number, not a file
    return next((name for name, words in HEADINGS.items() if word in words or bare in words), None)


def _columns(row: list[str]) -> dict[str, int]:
    return {name: i for i, cell in enumerate(row) if (name := _meaning(cell))}
