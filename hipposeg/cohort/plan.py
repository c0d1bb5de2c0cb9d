"""Find a cohort's scans, and give each a mask name that no other scan has."""

import itertools
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from hipposeg.cohort.job import Job
from hipposeg.cohort.records import Record
from hipposeg.core.errors import HipposegError
from hipposeg.io.files import digest, visible_files
from hipposeg.io.formats import is_dicom, is_image, source_files, stem
from hipposeg.io.read import FORMATS


def plan(inputs: Sequence[Path], output: Path, earlier: dict[str, Record]) -> list[Job]:
    """A scan keeps its path below the folder given, or the name it had in an earlier call."""
    scans: dict[Path, tuple[Path, int]] = {}
    for given in inputs:
        for path, depth in _find(given, output):
            scans.setdefault(Path(os.path.abspath(path)), (path, depth))  # noqa: PTH100 - links keep their names
    if not scans:
        raise HipposegError(f"holds no scans. Give {FORMATS} files or their folder.", inputs[0])
    names = {Path(record["source"]): mask for mask, record in earlier.items()}
    owners = {mask.casefold(): record for mask, record in earlier.items()}
    fresh = {
        scan: list(_names(scan, depth)) for scan, (_, depth) in scans.items() if scan not in names
    }
    wanted = Counter(name.casefold() for options in fresh.values() for name in set(options))
    taken = set()
    for scan, options in fresh.items():
        numbered = (f"{options[0][:-7]}_{n}.nii.gz" for n in itertools.count(2))
        unshared = (name for name in options if wanted[name.casefold()] == 1)
        for name in itertools.chain(unshared, options[:1], numbered):
            owner = owners.get(name.casefold())
            if name.casefold() not in taken and (owner is None or _has_moved(owner, scan)):
                names[scan] = owner["mask"] if owner else name
                taken.add(name.casefold())
                break
    return [Job(scan, str(given), names[scan]) for scan, (given, _) in scans.items()]


def _find(given: Path, output: Path) -> Iterator[tuple[Path, int]]:
    """Each scan, with the number of folders between it and `given`. A DICOM folder is one scan."""
    if not given.is_dir():
        yield given, 0
        return
    root, ours = given.resolve(), output.resolve()
    if root == ours:
        raise HipposegError("is both input and output. Choose another folder for -o.", output)
    series = set()
    for file in visible_files(given):
        below = file.relative_to(given)
        if ours.is_relative_to(root) and (root / below).is_relative_to(ours):
            continue
        if is_image(file):
            yield file, len(below.parts) - 1
        elif file.parent not in series and file.name.upper() != "DICOMDIR" and is_dicom(file):
            series.add(file.parent)
            yield file.parent, max(len(below.parts) - 2, 0)


def _names(scan: Path, depth: int) -> Iterator[str]:
    """Ever more particular names: with more of the scan's folders, then with its format."""
    folders = scan.parts[1:-1]
    for kept in range(depth, len(folders) + 1):
        yield Path(*folders[len(folders) - kept :], f"{stem(scan)}.nii.gz").as_posix()
    yield Path(*folders[len(folders) - depth :], f"{scan.name.replace('.', '_')}.nii.gz").as_posix()


def _has_moved(record: Record, scan: Path) -> bool:
    if Path(record["source"]).exists() or not scan.exists():
        return False
    return not record["fingerprint"] or record["fingerprint"]["scan"] == digest(source_files(scan))
