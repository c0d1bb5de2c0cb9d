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


def prepare(scan: Volume, path: Path) -> ScaledScan:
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
        raise HipposegError("is blank: its voxels all have one value. Give the T1 scan.", path)
    inside = sample != levels[counts.argmax()]
    if ((sample[1:] == sample[:-1]) & inside[1:]).sum() > LABEL_MAP_SAMENESS * inside.sum():
        raise HipposegError("is a label map or a mask, not a scan. Give the T1 scan.", path)
    low = float(np.percentile(values, 0.5, method="lower"))
    high = float(np.percentile(values[values > low], 99.5)) if low < levels[-1] else low + 1
    if upright.data.dtype.kind == "f" and not np.isfinite(upright.data).all():
        upright = Volume(_patched(upright.data, low, high), upright.voxel_to_world)
    return ScaledScan(upright, low, high)


def _patched(data: Array, low: float, high: float) -> Array:
    """Give each NaN or infinite voxel the mean of its finite neighbours, or else `low`."""
    known = np.isfinite(data)
    values = np.where(known, np.clip(data - low, 0, BRIGHTEST * (high - low)), 0)
    share = ndimage.uniform_filter(known, 3, np.float32)
    mean = ndimage.uniform_filter(values, 3) / np.maximum(share, 1 / 27)
    return np.where(known, data, low + mean)
