"""Make a scan's values safe to compute with: finite, from about 0 to 1, and free of spikes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from hipposeg.core.errors import HipposegError
from hipposeg.core.geometry import Array, Box, Volume, affine

SAMPLE_MM = 3.0
BRIGHTEST = 1.25  # on the scale where the head's 99.5th percentile is 1
LABEL_MAP_SAMENESS = 0.4  # T1 scans stay under 0.15, even in eight bits


@dataclass(frozen=True)
class ScaledScan:
    """An upright scan with the window that maps its values to 0..1. Parts are scaled on demand."""

    stored: Volume
    low: float
    high: float

    def part(self, box: Box) -> Volume:
        part = self.stored.part(box)
        return Volume(self._scaled(part.data), part.voxel_to_world)

    def reduced(self, spacing_mm: float) -> Volume:
        """The whole scan, averaged over blocks of about this size."""
        block = np.maximum(np.rint(spacing_mm / self.stored.spacing_mm + 1e-3), 1).astype(int)
        block = np.minimum(block, self.stored.data.shape)
        shape = self.stored.data.shape // block
        total = None
        for offset in np.ndindex(*block):
            pick = tuple(slice(o, n * b, b) for o, n, b in zip(offset, shape, block, strict=True))
            values = self._scaled(self.stored.data[pick])
            total = values if total is None else np.add(total, values, out=total)
        to_stored = affine(np.diag(block), (block - 1) / 2)
        mean = np.ascontiguousarray(total) / np.float32(block.prod())
        return Volume(mean, self.stored.voxel_to_world @ to_stored)

    def _scaled(self, data: Array) -> Array:
        values: Array = np.subtract(data, self.low, dtype=np.result_type(data.dtype, np.float32))
        np.clip(values, 0, BRIGHTEST * (self.high - self.low), out=values)
        values /= self.high - self.low
        return values.astype(np.float32, copy=False)


def prepare(scan: Volume, path: Path | None) -> ScaledScan:
    """Find the scan's window, and refuse images that are blank or hold labels."""
    upright = scan.upright()
    # Small images, such as the Decathlon's crops, are sampled in full.
    steps = np.clip(
        np.rint(SAMPLE_MM / upright.spacing_mm), 1, np.array(upright.data.shape) // 40 + 1
    )
    sample = upright.data[tuple(slice(None, None, int(step)) for step in steps)].astype(np.float64)
    values = sample[np.isfinite(sample)]
    levels, counts = np.unique(values, return_counts=True)
    if len(levels) < 2:
        raise HipposegError("is blank: its voxels all have one value. Give the MRI scan.", path)
    if _sameness(sample, levels[counts.argmax()]) > LABEL_MAP_SAMENESS:
        raise HipposegError("is a label map or a mask, not a scan. Give the MRI scan.", path)
    if _wraps_round(values, levels):
        raise HipposegError(
            "its brightest values wrap round to negative ones: unsigned numbers were stored as "
            "signed. Convert it again, or correct the data type in the header.",
            path,
        )
    first, last = _range_without_padding(levels)
    values = values[(first <= values) & (values <= last)]
    low = float(np.percentile(values, 0.5, method="lower"))
    high = float(np.percentile(values[values > low], 99.5)) if low < last else low + 1
    if upright.data.dtype.kind == "f" and not np.isfinite(upright.data).all():
        upright = Volume(_patched(upright.data, low, high), upright.voxel_to_world)
    return ScaledScan(upright, low, high)


def _sameness(sample: Array, background: float) -> float:
    """The share of voxels that equal their neighbour, along the axis where that is rarest."""
    turned = (np.moveaxis(sample, axis, 0) for axis in range(3) if sample.shape[axis] > 2)
    same = (np.count_nonzero((one[1:] == one[:-1]) & (one[1:] != background)) for one in turned)
    return float(min(same, default=0) / np.count_nonzero(sample != background))


def _wraps_round(values: Array, levels: Array) -> bool:
    """Whether values fill both ends of a signed type, while air at 0 has nothing just below it."""
    limit = 2**15 if levels[-1] > 2**7 else 2**7
    if not (-limit <= levels[0] and levels[1] < -0.9 * limit and 0.9 * limit < levels[-1] < limit):
        return False
    wrapped, below, above = np.histogram(values, [-limit, -0.1 * limit, 0, 0.1 * limit])[0]
    return bool(wrapped > 0.005 * len(values) and below < 0.02 * above)


def _range_without_padding(levels: Array) -> tuple[float, float]:
    """The lowest and highest of the sorted `levels`, less a lone one far outside the others."""
    if len(levels) < 4:
        return levels[0], levels[-1]
    span = levels[-2] - levels[1]
    pads_low = levels[0] < 0 and levels[1] - levels[0] > 0.1 * span
    pads_high = levels[-1] - levels[-2] > span
    return levels[1 if pads_low else 0], levels[-2 if pads_high else -1]


def _patched(data: Array, low: float, high: float) -> Array:
    """Give each NaN or infinite voxel the mean of its finite neighbours, or else `low`."""
    known = np.isfinite(data)
    values = np.where(known, np.clip(data - low, 0, BRIGHTEST * (high - low)), 0)
    share = ndimage.uniform_filter(known, 3, np.float32)
    mean = ndimage.uniform_filter(values, 3) / np.maximum(share, 1 / 27)
    return np.where(known, data, low + mean)
