"""Make a scan's values safe to compute with: finite, from about 0 to 1, and free of spikes."""

from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import numpy as np

from hipposeg.core.errors import HipposegError
from hipposeg.core.geometry import Array, Box, Volume, affine

SAMPLE_MM = 3.0
LAYERS_AT_ONCE = 2  # of blocks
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
        data = self.stored.data[tuple(map(slice, shape * block))]
        forwards = _forwards(data)
        data = data[forwards]
        mean = np.empty_like(data, np.float32, shape=shape)
        # Slabs that lie together in memory stay in the processor's cache until they are summed.
        slowest = int(np.argmax(data.strides))
        for start in range(0, shape[slowest], LAYERS_AT_ONCE):
            before, end = (slice(None),) * slowest, start + LAYERS_AT_ONCE
            total = self._clipped(data[*before, start * block[slowest] : end * block[slowest]])
            for axis in (2, 1, 0):  # one order for all, so that the stored one cannot matter
                lines, step = total.swapaxes(0, axis), block[axis]
                terms = (lines[n::step] for n in range(step)[forwards[axis]])
                total = reduce(np.add, terms).swapaxes(0, axis)
            mean[*before, start:end] = total / ((self.high - self.low) * int(block.prod()))
        mean = mean[forwards]
        to_stored = affine(np.diag(block), (block - 1) / 2)
        return Volume(np.ascontiguousarray(mean), self.stored.voxel_to_world @ to_stored)

    def _scaled(self, data: Array) -> Array:
        forwards = _forwards(data)
        values = self._clipped(data[forwards])
        values /= self.high - self.low
        return values.astype(np.float32, copy=False)[forwards]

    def _clipped(self, data: Array) -> Array:
        """A copy, counted from `low`."""
        values = data.astype(np.result_type(data.dtype, np.float32))
        if self.low:
            values -= self.low
        limits = np.array([0, BRIGHTEST * (self.high - self.low)], values.dtype)
        return values.clip(*limits, out=values)


def _forwards(data: Array) -> Box:
    """The flips that make an array run forwards in memory, where NumPy is several times as fast."""
    return tuple(slice(None, None, -1 if step < 0 else 1) for step in data.strides)


def prepare(scan: Volume, path: Path | None) -> ScaledScan:
    """Find the scan's window, and refuse images that are blank or hold labels."""
    upright = scan.upright()
    # Small images, such as the Decathlon's crops, are sampled in full.
    steps = np.clip(
        np.rint(SAMPLE_MM / upright.spacing_mm), 1, np.array(upright.data.shape) // 40 + 1
    )
    sample = upright.data[tuple(slice(None, None, int(step)) for step in steps)].astype(np.float64)
    values = sample.ravel("K")
    values = values[np.isfinite(values)]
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
    counts[(levels < first) | (last < levels)] = 0
    low, _, _ = _percentile(levels, counts, 0.5)
    high = low + 1
    if low < last:
        below, above, share = _percentile(levels, counts * (levels > low), 99.5)
        high = below + share * (above - below)
    if upright.data.dtype.kind == "f" and not np.isfinite(upright.data).all():
        upright = Volume(_patched(upright.data, low, high), upright.voxel_to_world)
    return ScaledScan(upright, low, high)


def _percentile(levels: Array, counts: Array, percent: float) -> tuple[float, float, float]:
    """The two values that a percentile lies between, and how far it is from the one to the other.

    The sorted `levels` occur `counts` times each.
    """
    ends = counts.cumsum()
    rank = (ends[-1] - 1) * (percent / 100)
    below, above = levels[ends.searchsorted([np.floor(rank), np.ceil(rank)], "right")].tolist()
    return below, above, float(rank % 1)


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
    from scipy import ndimage  # slow to import, and few scans need it

    known = np.isfinite(data)
    values = np.where(known, np.clip(data - low, 0, BRIGHTEST * (high - low)), 0)
    share = ndimage.uniform_filter(known, 3, np.float32)
    mean = ndimage.uniform_filter(values, 3) / np.maximum(share, 1 / 27)
    return np.where(known, data, low + mean)
