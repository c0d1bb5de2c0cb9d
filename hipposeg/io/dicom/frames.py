"""What a DICOM header says of each frame: where it lies and what it shows.

Classic files hold one frame (PS3.3 C.7.6.2); enhanced files hold many (C.7.6.16).
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from pydicom import Dataset
from pydicom.multival import MultiValue

from hipposeg.core.geometry import Array
from hipposeg.io.dicom.files import File

# The values of ImageType and ComplexImageComponent that mark a part of a complex image.
PARTS = {
    "phase": {"P", "PHASE", "PHASE MAP"},
    "real": {"R", "REAL"},
    "imaginary": {"I", "IMAGINARY"},
}
EXACT_COSINES, ROUNDED_COSINES = 2e-6, 0.02  # the errors of six decimals, and of two


class Origin(NamedTuple):
    """The series that a file claims. `patient` tells people apart, and is never shown."""

    patient: tuple[str, str]
    study: str
    series: str
    number: str
    description: str


class Kind(NamedTuple):
    """Frames that differ in any of these are never stacked together."""

    image_type: tuple[str, ...]
    part: str  # "magnitude", or a key of PARTS
    echo_ms: float | None
    shape: tuple[int, int]  # columns, rows
    colour: bool


@dataclass(frozen=True, eq=False)
class Frame:
    """One slice. Lengths are mm in DICOM's LPS; `steps` is None if any geometry is missing."""

    file: File
    index: int  # within the file, from 0
    instance: str
    origin: Origin
    kind: Kind
    position: Array  # of the first pixel
    steps: Array | None  # (2, 3): to the next column, and to the next row
    rescale: tuple[float, float]  # slope, intercept


def value(header: Dataset, name: str) -> Any:  # noqa: ANN401
    """An attribute's value; None if it is absent, empty or malformed."""
    try:
        found = header.get(name)
    except Exception:  # pydicom converts a value when it is first asked for
        return None
    return None if found in ("", b"") else found


def words(found: object) -> tuple[str, ...]:
    """A value of any multiplicity as strings."""
    several = found if isinstance(found, MultiValue | list) else [found]
    return tuple(str(one).strip() for one in several if one is not None)


def text(header: Dataset, name: str) -> str:
    """An attribute as one printable line; empty if it is absent."""
    return "".join(filter(str.isprintable, " ".join(words(value(header, name)))))


def number(found: object) -> float | None:
    """A value's first number, if it has one."""
    parsed = _numbers(words(found)[:1], 1)
    return None if parsed is None else float(parsed[0])


def frame_value(header: Dataset, index: int, macro: str, name: str) -> Any:  # noqa: ANN401
    """An attribute of one frame: its own, else the one that all frames share, else the file's."""
    own = value(header, "PerFrameFunctionalGroupsSequence") or ()
    shared = value(header, "SharedFunctionalGroupsSequence") or ()
    for group in (*([own[index]] if index < len(own) else []), *shared):
        if (items := value(group, macro)) and (found := value(items[0], name)) is not None:
            return found
    return value(header, name)


def frame_count(header: Dataset) -> int:
    return int(number(value(header, "NumberOfFrames")) or 1)


def frames_of(file: File, header: Dataset) -> list[Frame]:
    """An image's frames. Where several share one description, one with no geometry stands in."""
    series_number = number(value(header, "SeriesNumber"))
    origin = Origin(
        (text(header, "PatientID"), text(header, "PatientName")),
        text(header, "StudyInstanceUID"),
        text(header, "SeriesInstanceUID"),
        "" if series_number is None else str(int(series_number)),
        text(header, "SeriesDescription"),
    )
    described = len(value(header, "PerFrameFunctionalGroupsSequence") or ()) or 1
    placed = described == frame_count(header)
    return [_frame(file, header, i, origin, placed) for i in range(described if placed else 1)]


def _frame(file: File, header: Dataset, index: int, origin: Origin, placed: bool) -> Frame:
    def get(macro: str, name: str) -> Any:  # noqa: ANN401
        return frame_value(header, index, f"{macro}Sequence", name)

    image_type = words(get("MRImageFrameType", "FrameType") or value(header, "ImageType"))
    marks = {*image_type[2:], *words(get("MRImageFrameType", "ComplexImageComponent"))}
    echo_ms = number(get("MREcho", "EffectiveEchoTime") or value(header, "EchoTime"))
    kind = Kind(
        image_type,
        next((part for part, names in PARTS.items() if names & marks), "magnitude"),
        echo_ms and round(echo_ms, 1),
        (int(header.Columns), int(header.Rows)),
        not (text(header, "PhotometricInterpretation") or "MONOCHROME").startswith("MONOCHROME"),
    )
    position = _numbers(words(get("PlanePosition", "ImagePositionPatient")), 3)
    cosines = _numbers(words(get("PlaneOrientation", "ImageOrientationPatient")), 6)
    spacing = _numbers(words(get("PixelMeasures", "PixelSpacing")), 2)  # between rows comes first
    steps = None
    if placed and position is not None and cosines is not None and spacing is not None:
        steps = _directions(cosines) * spacing[::-1, None]
    rescale = (
        number(get("PixelValueTransformation", "RescaleSlope")) or 1.0,
        number(get("PixelValueTransformation", "RescaleIntercept")) or 0.0,
    )
    position = np.zeros(3) if position is None else position
    return Frame(
        file, index, text(header, "SOPInstanceUID"), origin, kind, position, steps, rescale
    )


def _directions(cosines: Array) -> Array:
    """(2, 3): the unit vectors at right angles that rounded cosines stand for."""
    stored = cosines.reshape(2, 3)
    left, scales, right = np.linalg.svd(stored, full_matrices=False)
    is_rounded = EXACT_COSINES < np.abs(scales - 1).max() < ROUNDED_COSINES
    return np.asarray(left @ right) if is_rounded else stored


def _numbers(found: tuple[str, ...], count: int) -> Array | None:
    try:
        parsed = np.array(found, float)
    except ValueError:
        return None
    return parsed if len(parsed) == count and np.isfinite(parsed).all() else None
