"""A table of pairs, as a spreadsheet saves it."""

from collections import Counter
from pathlib import Path, PureWindowsPath

from hipposeg.core.errors import HipposegError
from hipposeg.io.cases import case_name, person
from hipposeg.io.tables import Table, heading_key, read_table
from hipposeg.io.walk import Skipped
from hipposeg.training.layouts.labelled_scan import Found, LabelledScan


def _headings(words: str, endings: str) -> list[str]:
    return [w + s + e for w in words.split() for s in ("", "s") for e in ("", *endings.split())]


FILE_ENDINGS = "path file filename name"  # not "id": ADNI's "Image ID" is a number
SCAN = {"scan": _headings("scan image img t1 t1w mri", FILE_ENDINGS)}
OTHER_COLUMNS = {
    "label": _headings("label mask seg segmentation gt", FILE_ENDINGS),
    "left": _headings("left leftlabel labelleft leftmask maskleft", FILE_ENDINGS),
    "right": _headings("right rightlabel labelright rightmask maskright", FILE_ENDINGS),
    "subject": _headings("subject participant patient person ptid", "id name"),
    "case": _headings("case", "id name"),
}
SIDES = {"label": None, "left": "left", "right": "right"}


def read_manifest(path: Path) -> Found:
    """A pair or a skip for each row. Paths count from the manifest's own folder."""
    table = read_table(path, SCAN, OTHER_COLUMNS)
    _check_columns(table)
    names = Counter(PureWindowsPath(row.cells["scan"]).name for row in table.rows)
    for row in table.rows:
        line, cells = row.line, row.cells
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
            subject = cells.get("subject") or person(case)
            yield LabelledScan(
                case, subject, files["scan"], labels, is_subject_given="subject" in cells
            )


def _check_columns(table: Table) -> None:
    if not SIDES.keys() & table.columns:
        raise HipposegError(
            "has no header row with scan and label (or left and right). Add one.", table.path
        )
    for name, headings in (SCAN | OTHER_COLUMNS).items():
        for column in table.columns:
            if column != name and heading_key(column) in headings:
                raise HipposegError(
                    f"has two columns for {name}: '{name}' and '{column}'. Rename one.", table.path
                )
