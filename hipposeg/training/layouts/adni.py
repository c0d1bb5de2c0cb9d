"""ADNI's two label sets. Folder names vary between downloads, so the file names are parsed."""

import re
from collections import defaultdict
from pathlib import Path

import nibabel as nib

from hipposeg.io.cases import ADNI_SERIES_AND_IMAGE, ADNI_SUBJECT, DATE, HARP_CASE, person, side_of
from hipposeg.io.recognise import stem
from hipposeg.io.walk import Skipped
from hipposeg.training.layouts.labelled_scan import Found, LabelledScan, pair_up

MASK = re.compile(r"hippocamp(al|us)[_ ]mask", re.IGNORECASE)
NO_SCAN = re.compile(
    r"mask|segment|label|malpem|aseg|jacobian", re.IGNORECASE
)  # ADNI's other products


def semi_automatic(files: list[Path], root: Path) -> Found:
    """The SNT masks: paired by subject and series, or failing that by the date in their folders."""
    people = defaultdict(list)
    for file in files:
        if ADNI_SUBJECT.search(file.name) and ADNI_SERIES_AND_IMAGE.search(stem(file)):
            people[person(file.name)].append(file)
    if not any(MASK.search(file.name) for own in people.values() for file in own):
        return
    for subject, own in people.items():
        own.sort(key=lambda file: _numbers(file)[1], reverse=True)  # the latest image first
        masks = [file for file in own if MASK.search(file.name)]
        scans = [file for file in own if not NO_SCAN.search(file.name)]
        for file in (file for file in own if file not in (*masks, *scans)):
            yield Skipped(file, "it is neither a scan nor a hippocampal mask")
        used: set[Path] = set()
        paired_series = set()
        for mask in masks:
            series, date = _numbers(mask)[0], _date(mask, root)
            matches = [scan for scan in scans if _numbers(scan)[0] == series]
            matches = matches or [scan for scan in scans if date and _date(scan, root) == date]
            if not matches:
                yield Skipped(mask, "no scan of this subject has its series or its date")
            elif series in paired_series:
                yield Skipped(mask, "its series has a later mask")
            else:
                scan = max(matches, key=lambda scan: len(matches) > 1 and _same_grid(scan, mask))
                used.add(scan)
                paired_series.add(series)
                yield LabelledScan(
                    f"{subject}_S{series}", subject, scan, {None: mask}, may_be_reoriented=True
                )
        for scan in (scan for scan in scans if scan not in used):
            twin = _numbers(scan)[0] in paired_series
            yield Skipped(scan, "another image of its series is used" if twin else "it has no mask")


def harp(files: list[Path], root: Path) -> Found:
    """EADC-ADNI: a scan, and a label file for each side with the same subject and image number."""
    cases: dict[str, tuple[list[Path], list[Path]]] = defaultdict(lambda: ([], []))
    fluid = []
    for file in files:
        if match := HARP_CASE.match(stem(file)):
            if "CSF" in file.name.upper():
                fluid.append(file)
            else:
                cases[match[0].upper()][side_of(file)[1] is not None].append(file)
    if not any(labels for _, labels in cases.values()):
        return
    yield from (Skipped(file, "it marks fluid, not hippocampus") for file in fluid)
    for case, (scans, labels) in cases.items():
        # The set comes in both MINC and NIfTI, and a download may hold both.
        kept = [list({stem(file): file for file in group}.values()) for group in (scans, labels)]
        for file in (file for file in (*scans, *labels) if file not in (*kept[0], *kept[1])):
            yield Skipped(file, "its copy in another format is used")
        yield from pair_up(case, person(case), *kept)


def _numbers(file: Path) -> tuple[int, int]:
    """The series and the image number that end an ADNI file's name."""
    series, image = ADNI_SERIES_AND_IMAGE.findall(stem(file))[0]
    return int(series), int(image)


def _date(file: Path, root: Path) -> str | None:
    """The scan's date is in a folder's name; a file's own stamp is when it was processed."""
    dates = DATE.findall(str(file.parent.relative_to(root)))
    return dates[-1] if dates else None


def _same_grid(scan: Path, mask: Path) -> bool:
    try:
        one, other = (nib.Nifti1Image.from_filename(file) for file in (scan, mask))
    except Exception:  # reading the pair in earnest will name the fault
        return False
    return bool(one.shape[:3] == other.shape[:3] and abs(one.affine - other.affine).max() < 0.01)
