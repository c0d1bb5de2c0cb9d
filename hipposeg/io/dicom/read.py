"""Read one series from a folder tree, a zip, a DICOMDIR or an enhanced multi-frame file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from hipposeg.core.errors import HipposegError
from hipposeg.core.geometry import Array
from hipposeg.io.dicom.acquisition import acquisition_of, warnings_about
from hipposeg.io.dicom.choice import choose, listed
from hipposeg.io.dicom.files import Listing, list_paths, list_zip
from hipposeg.io.dicom.pixels import read_pixels
from hipposeg.io.dicom.series import DicomSeries, SortedFiles, group, sort_files
from hipposeg.io.packing import NOT_UNPACKED
from hipposeg.io.recognise import NO_SCAN, is_dicomdir, is_zip, why_unknown
from hipposeg.io.scan import LPS_TO_RAS, Scan, SourceSlice, check_shape
from hipposeg.io.walk import walk


def read_dicom(path: Path, wanted: str | None, contrast: str) -> Scan:
    """The series as float32 (column, row, slice), rescaled as its headers say."""
    path = path.parent if is_dicomdir(path) else path
    with _listing(path) as listing:
        found = sort_files(listing)
        if not found.series:
            raise _no_images(found, listing.others, path)
        series, choice = choose(found.series, path, wanted, contrast)
        strays = _strays(series)
        lost = [
            f"{file.name} {reason}"
            for file, reason in found.unreadable
            if file.parent in series.folders or file == path
        ]
        if series.fault:
            causes = [f"Left out: {listed(strays)}."] * bool(strays) + lost[:1]
            raise HipposegError(" ".join([series.fault, *causes]), path)
        check_shape((*series.frames[0].kind.shape, len(series.frames)), path)
        data, slices = _stack(series)
    acquisition = acquisition_of(slices[0].header)
    warnings = warnings_about(acquisition)
    if lost:
        warnings.append(f"Slices may be missing at an end of the series: {lost[0]}")
    strays += [
        f"{file.name} is not an image"
        for file in found.not_images
        if file.parent in series.folders and not is_dicomdir(file)
    ]
    notes = (choice, f"Left out: {listed(strays)}." if strays else "")
    return Scan(
        data.T,
        LPS_TO_RAS @ series.voxel_to_lps,
        warnings=tuple(warnings),
        notes=tuple(filter(None, notes)),
        acquisition=acquisition,
        dicom_slices=slices,
    )


@contextmanager
def _listing(path: Path) -> Iterator[Listing]:
    if is_zip(path):
        with list_zip(path) as members:
            yield members
        return
    tree = walk(path)
    listing = list_paths(tree.files)
    listing.unreadable += [one for one in tree.unreachable if not NO_SCAN.search(one.path.name)]
    yield listing


def _no_images(found: SortedFiles, others: list[Path], path: Path) -> HipposegError:
    if found.unreadable:
        first = found.unreadable[0]
        return HipposegError(first.reason, first.path)
    if packed := next((file for file in others if NOT_UNPACKED.search(file.name)), None):
        fix = f"{packed.name} {why_unknown(packed)}"
    elif is_zip(path):
        fix = "A zip is read only for DICOM: unpack other scans, and zips within it."
    elif path.is_dir():
        fix = "Name one scan, or for a cohort use hipposeg predict SCANS -o FOLDER."
    else:
        fix = "It is an index, a report, a segmentation or raw data: give the series' folder."
    return HipposegError(f"holds no DICOM images. {fix}", path)


def _strays(series: DicomSeries) -> list[str]:
    """What its DICOM series holds besides the volume, each part by the name of its first file."""
    return [
        f"{part.frames[0].file.path.name}"
        + (f" (the first of {len(part.frames)} images)" if len(part.frames) > 1 else "")
        + f" {part.left_out}"
        for part in series.siblings
        if part.left_out
    ]


def _stack(series: DicomSeries) -> tuple[Array, tuple[SourceSlice, ...]]:
    """The values as (slice, row, column), and the source of each slice."""
    frames = series.frames
    data = np.empty((len(frames), *frames[0].kind.shape[::-1]), np.float32)
    sources = {}
    for places in group(range(len(frames)), lambda place: frames[place].file):
        header, pixels = read_pixels(frames[places[0]].file)
        for place in places:
            frame = frames[place]
            slope, intercept = frame.rescale
            data[place] = pixels[frame.index] * slope + intercept
            sources[place] = SourceSlice(header, frame.index)
    return data, tuple(sources[place] for place in sorted(sources))
