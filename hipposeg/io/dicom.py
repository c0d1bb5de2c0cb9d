"""DICOM series: a folder of slices, or one enhanced multi-frame file.

pydicom reads the geometry (PS3.3 C.7.6.2 and C.7.6.16), so that a missing or doubled slice is seen.
SimpleITK decodes the pixels, compressed ones included. No patient field is ever read.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pydicom
import SimpleITK as sitk

from hipposeg.core.errors import HipposegError
from hipposeg.core.geometry import Array, affine
from hipposeg.io.scan import LPS_TO_RAS, Scan, check_shape, no_orientation

Series = list[tuple[Path, pydicom.Dataset]]


class Frame(NamedTuple):
    position: Array  # of the first pixel
    steps: Array  # (2, 3): to the next column, and to the next row
    rescale: tuple[float, float]


def read_dicom(files: list[Path], path: Path, wanted: str | None) -> Scan:
    """Read the one series among `files`, or the one whose number or description is `wanted`."""
    series = _choose(files, path, wanted)
    first = series[0][1]
    count = sum(_frame_count(header) for _, header in series)
    check_shape((first.Columns, first.Rows, count), path)
    if first.get("SamplesPerPixel", 1) != 1:
        raise HipposegError("holds colour pictures. Give the original T1 series.", path)
    frames = [frame for _, header in series for frame in _frames(header, path)]
    order, voxel_to_lps = _stack(frames, path)
    data = np.empty((count, first.Rows, first.Columns), np.float32)
    places = iter(np.argsort(order))
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    for file, header in series:
        _check_complete(file, header)
        for pixels in sitk.GetArrayFromImage(sitk.ReadImage(file, imageIO="GDCMImageIO")):
            data[next(places)] = pixels
    return Scan(data.T, LPS_TO_RAS @ voxel_to_lps)


def _frame_count(header: pydicom.Dataset) -> int:
    return int(header.get("NumberOfFrames") or 1)


def _choose(files: list[Path], path: Path, wanted: str | None) -> Series:
    found: dict[str, Series] = {}
    for file in files:
        header = pydicom.dcmread(file, defer_size="64 KB")
        if "Rows" in header:  # a DICOMDIR or a report has no image
            found.setdefault(header.get("SeriesInstanceUID", ""), []).append((file, header))
    if not found:
        raise HipposegError("holds no DICOM images. For a folder of scans, give -o a folder.", path)
    names = {
        uid: (str(series[0][1].get("SeriesNumber", "")), series[0][1].get("SeriesDescription", ""))
        for uid, series in found.items()
    }
    chosen = [
        uid for uid in found if wanted is None or wanted.lower() in map(str.lower, names[uid])
    ]
    if len(chosen) == 1:
        return found[chosen[0]]
    listed = "; ".join(
        f"{number} '{text}' ({sum(_frame_count(header) for _, header in found[uid])} images)"
        for uid, (number, text) in names.items()
    )
    if len(chosen) > len({names[uid] for uid in chosen}):
        fix = "Some share a name: put each in a folder of its own."
    else:
        fix = "Choose one with --series NUMBER."
    problem = f"holds {len(chosen)} series" if chosen else f"has no series '{wanted}'"
    raise HipposegError(f"{problem}: {listed}. {fix}", path)


def _check_complete(file: Path, header: pydicom.Dataset) -> None:
    """GDCM pads short pixel data with zeros instead of failing."""
    pixels: Any = header.get_item("PixelData", keep_deferred=True)
    syntax = header.file_meta.TransferSyntaxUID
    if pixels is None or (
        not (syntax.is_compressed or syntax.is_deflated)
        and pixels.value_tell + pixels.length > file.stat().st_size
    ):
        raise HipposegError("is truncated. Copy it again.", file)


def _frames(header: pydicom.Dataset, path: Path) -> list[Frame]:
    shared = header.get("SharedFunctionalGroupsSequence") or []
    each = header.get("PerFrameFunctionalGroupsSequence") or [pydicom.Dataset()]

    def field(own: pydicom.Dataset, macro: str, name: str) -> Any:  # noqa: ANN401
        holders = [group[macro][0] for group in (own, *shared) if group.get(macro)]
        return next((h.get(name) for h in (*holders, header) if h.get(name) is not None), None)

    frames = []
    for own in each:
        position = field(own, "PlanePositionSequence", "ImagePositionPatient")
        cosines = field(own, "PlaneOrientationSequence", "ImageOrientationPatient")
        spacing = field(own, "PixelMeasuresSequence", "PixelSpacing")  # between rows comes first
        if not (position and cosines and spacing) or len(each) != _frame_count(header):
            raise no_orientation("its images lack a position, an orientation or a spacing", path)
        steps = np.array(cosines, float).reshape(2, 3) * np.array(spacing, float)[::-1, None]
        slope, intercept = (
            float(field(own, "PixelValueTransformationSequence", name) or 0)
            for name in ("RescaleSlope", "RescaleIntercept")
        )
        frames.append(Frame(np.array(position, float), steps, (slope, intercept)))
    if len({frame.rescale for frame in frames}) > 1:
        raise HipposegError("scales each frame differently. Convert it with dcm2niix.", path)
    return frames


def _stack(frames: list[Frame], path: Path) -> tuple[Array, Array]:
    """The frames' order through the head, and the transform of the stack."""
    steps = frames[0].steps
    if not all(np.allclose(frame.steps, steps, atol=2e-3) for frame in frames):
        raise HipposegError("mixes planes, as a localiser does. Give the T1 series.", path)
    positions = np.array([frame.position for frame in frames])
    order = np.argsort(positions @ np.cross(*steps))
    positions = positions[order]
    gaps = np.diff(positions, axis=0)
    if np.linalg.norm(gaps, axis=1).min() < 0.01:
        raise HipposegError(
            "has several images at one position (echoes, time points or copied files). "
            "Keep one volume.",
            path,
        )
    step = gaps.mean(axis=0)
    if np.linalg.norm(gaps - step, axis=1).max() > 0.1 * np.linalg.norm(step):
        raise HipposegError("has missing or unevenly spaced slices. Copy the series again.", path)
    return order, affine(np.array([*steps, step]).T, positions[0])
