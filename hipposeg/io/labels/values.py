"""Tell labels from probabilities, and both from labels that interpolation has blended."""

from pathlib import Path

import numpy as np

from hipposeg.core.errors import HipposegError
from hipposeg.core.geometry import Array, Volume
from hipposeg.core.structures import HIPPOCAMPUS_MM3

FULL_SCALES = (1, 100, 255)  # what a soft mask's certain voxels usually hold
OVERSHOOT = 1.25  # cubic interpolation takes values this far past their range
LOWEST_SOFT_PEAK = 80  # above 1 and below this, the peak of a file for both sides is a label
ROUNDING_NOISE = 0.2  # MINC stores scaled integers, so its labels are not quite whole
RAMP_SHARE = 0.8  # of a value's voxels: with this many on a ramp, the value is a blend


def without_background(data: Array) -> Array:
    """NaN becomes 0, and so does a background of another value, such as HarP's 26896.988."""
    if data.dtype.kind == "f":
        data = np.nan_to_num(data, posinf=0, neginf=0)
    corner = data[0, 0, 0]
    if corner != 0 and np.count_nonzero(data == corner) > 0.8 * data.size:
        return np.asarray(np.abs(data - np.float64(corner)))
    return data


def values_in(data: Array) -> list[int]:
    """The labels present in an array of whole numbers, in order and without the background."""
    flat = data.ravel(order="K")
    run_starts = flat[1:][flat[1:] != flat[:-1]]  # far fewer to sort than all the voxels
    return [int(value) for value in np.unique(np.append(run_starts, flat[:1])) if value]


def whole_numbers(data: Array) -> Array:
    return np.rint(data).astype(np.int32) if data.dtype.kind == "f" else data


def soft_threshold(image: Volume, is_one_side: bool, path: Path) -> float | None:
    """Where to cut a soft mask, or None if the image holds labels.

    Labels that were resampled linearly are refused: the values between two labels are other
    labels, and no rule gives the originals back.
    """
    data = image.data
    peak = float(data.max(initial=0))
    if peak <= OVERSHOOT:
        return 0.5 if _is_fractional(data) else None
    if not _is_fractional(data) and not _is_blended(whole_numbers(data)):
        # A file for one side that reaches 255 is 8-bit probability, however sharp its edges.
        values = values_in(whole_numbers(data)) if is_one_side and peak == 255 else []
        return 127.5 if len(values) > 1 and not has_outlier(values) else None
    if np.isin(data, (0, peak)).all():  # a binary mask whose one value is no whole number
        return peak / 2
    scale = next((s for s in FULL_SCALES if s / OVERSHOOT <= peak <= s * OVERSHOOT), peak)
    marked = data > 0.02 * scale
    level = data[marked & ~_on_ramp(data)]
    if (
        (is_one_side or peak >= LOWEST_SOFT_PEAK)
        and np.count_nonzero(level > scale / 2) >= 0.8 * level.size
        and np.count_nonzero(data > scale / 4) * image.voxel_mm3 < 4 * HIPPOCAMPUS_MM3[1]
    ):
        return scale / 2
    raise interpolated("is no label image, or holds values between its labels", path)


def has_outlier(values: list[int]) -> bool:
    """Whether small labels come with 255 or a negative value, which often mean "undecided"."""
    return values[0] < 0 or (values[-1] == 255 and values[-2] < 32)


def interpolated(sign: str, path: Path) -> HipposegError:
    return HipposegError(
        f"{sign}, as after linear interpolation. Give the original labels, or resample them by "
        "nearest neighbour.",
        path,
    )


def _is_fractional(data: Array) -> bool:
    if data.dtype.kind != "f":
        return False
    marked = data[np.abs(data) > ROUNDING_NOISE]
    return bool((np.abs(marked - np.rint(marked)) > ROUNDING_NOISE).sum() > 0.01 * marked.size)


def _is_blended(data: Array) -> bool:
    """Whether most values exist only as a step between a lower one and a higher one.

    A true label covers a region, so many of its voxels are on no ramp.
    """
    values, sizes = np.unique(data[data != 0], return_counts=True)
    stepped, counts = np.unique(data[_on_ramp(data) & (data != 0)], return_counts=True)
    blends = np.count_nonzero(counts >= RAMP_SHARE * sizes[np.searchsorted(values, stepped)])
    return bool(blends >= max(2, len(values) / 2))


def _on_ramp(data: Array) -> Array:
    """The voxels whose value lies strictly between their two neighbours' along some axis."""
    found = np.zeros_like(data, bool)
    for axis in range(3):
        along = np.moveaxis(data, axis, 0)
        rises, falls = along[1:] > along[:-1], along[1:] < along[:-1]
        np.moveaxis(found, axis, 0)[1:-1] |= (rises[1:] & rises[:-1]) | (falls[1:] & falls[:-1])
    return found
