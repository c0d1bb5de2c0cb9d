"""Sort DICOM files into series that could each be one volume, wherever the files lie."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np
from pydicom import Dataset, uid

from hipposeg.core.errors import HipposegError
from hipposeg.core.geometry import Array, affine
from hipposeg.io.dicom.files import Listing, list_paths
from hipposeg.io.dicom.frames import Frame, Origin, frames_of, text, value
from hipposeg.io.quiet import quiet
from hipposeg.io.walk import Skipped, why_unreachable

FEW_SLICES = 16  # fewer than this, beside other frames of their series, are no volume
SAME_PLACE_MM = 0.01
EVEN_GAPS = 0.1  # of the mean gap
PLANES_REMEMBERED = 32  # so that a series with a new plane in every frame takes linear time
NO_GEOMETRY = "has no position, orientation or spacing"
NOT_IMAGES = ("Segmentation", "Spectroscopy", "Raw Data", "Dose")  # though they have rows
Item = TypeVar("Item")


@dataclass(eq=False)
class DicomSeries:
    """Frames of one kind and plane from one DICOM series, in their order through the head."""

    frames: list[Frame]
    left_out: str = ""  # why this is no scan, reading on from its name: "is a localiser"
    siblings: list["DicomSeries"] = field(default_factory=list)  # all parts of its DICOM series

    def __post_init__(self) -> None:
        if (steps := self.frames[0].steps) is not None:
            normal = np.cross(*steps)
            self.frames.sort(key=lambda frame: float(frame.position @ normal))

    @property
    def origin(self) -> Origin:
        return self.frames[0].origin

    @cached_property
    def header(self) -> Dataset:
        """That of its first slice."""
        return self.frames[0].file.read()

    @cached_property
    def folders(self) -> set[Path]:
        return {frame.file.path.parent for frame in self.frames}

    @cached_property
    def gaps(self) -> Array:
        """(slices - 1, 3): from each slice to the next, in mm."""
        return np.diff([frame.position for frame in self.frames], axis=0)

    @cached_property
    def fault(self) -> str:
        """Why the frames are not one evenly spaced volume, with the fix; empty if they are."""
        if not len(self.gaps):
            return ""
        lengths = np.linalg.norm(self.gaps, axis=1)
        if lengths.min() < SAME_PLACE_MM:
            names = {frame.file.path.name for frame in self.frames[lengths.argmin() :][:2]}
            return (
                "has several images at one position (time points, diffusion directions or copied "
                f"files), as in {' and '.join(sorted(names))}. Keep one volume."
            )
        step = self.gaps.mean(axis=0)
        misses = np.linalg.norm(self.gaps - step, axis=1)
        if misses.max() > EVEN_GAPS * np.linalg.norm(step):
            name = self.frames[misses.argmax()].file.path.name
            return f"has missing or unevenly spaced slices, next to {name}. Copy the series again."
        return ""

    @property
    def voxel_to_lps(self) -> Array:
        """For an array of (column, row, slice). Only a series that is not left out has one."""
        first = self.frames[0]
        assert first.steps is not None
        return affine(np.array([*first.steps, self.gaps.mean(axis=0)]).T, first.position)


@dataclass
class SortedFiles:
    """Every file of a listing is in `series`, `not_images` or `unreadable`."""

    series: list[DicomSeries]
    not_images: list[Path]  # an index, a report, raw data, a segmentation
    unreadable: list[Skipped]


def sort_paths(paths: Sequence[Path]) -> SortedFiles:
    return sort_files(list_paths(paths))


def sort_files(listing: Listing) -> SortedFiles:
    """Read each file's header once. Series come in the order of their first files."""
    found, frames = SortedFiles([], [], list(listing.unreadable)), []
    with quiet():
        for file in listing.files:
            try:
                header = file.read()
                if _is_image(header):
                    frames += frames_of(file, header)
                else:
                    found.not_images.append(file.path)
            except HipposegError as error:
                if error.path != file.path:  # it is the whole zip's fault
                    raise
                found.unreadable.append(Skipped(file.path, error.cause))
            except MemoryError:
                raise
            except Exception as error:  # pydicom raises a dozen types for a broken header
                reason = "is truncated, or its header describes no image. Copy it again."
                if isinstance(error, OSError) and error.errno:
                    reason = why_unreachable(file.path, error)
                found.unreadable.append(Skipped(file.path, reason))
    for claimed in _by_series(frames):
        parts = [
            part
            for alike in group(claimed, lambda frame: frame.kind)
            for plane in _by_plane(alike)
            for part in _join_folders(plane)
        ]
        _mark_left_out(parts)
        found.series += parts
    return found


def group(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    """The items that share each key, in order of first appearance."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _is_image(header: Dataset) -> bool:
    """Raises if the header should describe an image and stops before it does."""
    sop_class = text(header, "SOPClassUID") or text(header.file_meta, "MediaStorageSOPClassUID")
    name = uid.UID(sop_class).name
    if value(header, "Rows") is None and (not name or "Image Storage" in name):
        raise EOFError
    return "Rows" in header and not any(word in name for word in NOT_IMAGES)


def _by_series(frames: list[Frame]) -> list[list[Frame]]:
    """Some anonymisers give each slice new UIDs. A UID that no two frames share is ignored."""
    uses = Counter(one for frame in frames for one in (frame.origin.study, frame.origin.series))

    def identity(frame: Frame) -> Hashable:
        patient, study, series, number, description = frame.origin
        if series and uses[series] > 1:
            return patient, series, number
        return patient, study if uses[study] > 1 else "", number, description

    return group(frames, identity)


def _by_plane(frames: list[Frame]) -> list[list[Frame]]:
    unplaced = []
    planes: list[tuple[Array, list[Frame]]] = []
    for frame in frames:
        if frame.steps is None:
            unplaced.append(frame)
            continue
        for steps, members in planes[-PLANES_REMEMBERED:]:
            if np.abs(frame.steps - steps).max() < 2e-3:
                members.append(frame)
                break
        else:
            planes.append((frame.steps, [frame]))
    return [members for _, members in planes] + group(unplaced, lambda f: f.file.path.parent)


def _join_folders(frames: list[Frame]) -> list[DicomSeries]:
    """A series may go on in another folder. A copy, or a namesake of it, is a series of its own."""
    whole = DicomSeries(list(frames))
    if len(whole.folders) == 1 or not whole.fault:
        return [whole]
    joined: list[DicomSeries] = []
    for members in group(frames, lambda frame: frame.file.path.parent):
        part = DicomSeries(members)
        for i, earlier in enumerate(joined):
            if _continues(earlier, part):
                joined[i] = DicomSeries(earlier.frames + part.frames)
                break
        else:
            joined.append(part)
    return joined


def _continues(earlier: DicomSeries, part: DicomSeries) -> bool:
    """Whether `part` lies wholly past one end of `earlier`, or repeats that end and goes on."""
    steps = earlier.frames[0].steps
    assert steps is not None
    (low, high), (start, end) = (
        [float(one.frames[i].position @ np.cross(*steps)) for i in (0, -1)]
        for one in (earlier, part)
    )
    if start > high or end < low:
        return True
    if start >= low and end <= high:
        return False
    places = [{(f.instance, *f.position) for f in one.frames} for one in (earlier, part)]
    return not places[0].isdisjoint(places[1])


def _mark_left_out(parts: list[DicomSeries]) -> None:
    """Mark the parts of one DICOM series that are no scan."""
    main = max(parts, key=lambda part: len(part.frames))
    has_magnitude = any(part.frames[0].kind.part == "magnitude" for part in parts)
    planes = len(_by_plane([part.frames[0] for part in parts]))
    for part in parts:
        first, count = part.frames[0], len(part.frames)
        kind, few = first.kind, count < FEW_SLICES
        reasons = {
            "holds colours": kind.colour,
            NO_GEOMETRY: first.steps is None,
            "is a phase image": kind.part == "phase",
            f"is the {kind.part} part of a complex image": kind.part == "imaginary"
            or (kind.part == "real" and has_magnitude),  # alone, a real image is a PSIR T1
            "is a mosaic of slices": "MOSAIC" in kind.image_type,
            "differs from its series in plane, size, echo or type": few
            and 2 * count < len(main.frames),
            "is a localiser": few and (planes > 2 or "LOCALIZER" in kind.image_type),
            "is a 2D image": count == 1,
        }
        part.left_out = next((reason for reason, holds in reasons.items() if holds), "")
        part.siblings = parts
