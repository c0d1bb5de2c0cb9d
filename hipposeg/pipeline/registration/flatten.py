"""Prepare a scan for fitting: divide out its bias field, and blur it for the rough steps."""

import numpy as np
from scipy import ndimage

from hipposeg.core.geometry import Array, Volume, affine

BRIGHTEST = 1.5  # times the tissue nearby: above white matter, below fat
FIELD_MM = 12


def flattened(image: Volume) -> Volume:
    """The image over the mean of the tissue nearby, so that brain is about 1 everywhere."""
    data = np.minimum(image.data / _bias_field(image), BRIGHTEST)
    return Volume(np.ascontiguousarray(data, np.float32), image.voxel_to_world)


def smoothed(image: Volume, sigma_mm: float) -> Volume:
    """Blurred, and thinned out as far as the blur allows."""
    data, steps = image.data, np.maximum(np.rint(1.3 * sigma_mm / image.spacing_mm), 1).astype(int)
    for axis, (mm, step) in enumerate(zip(image.spacing_mm, steps, strict=True)):
        data = ndimage.gaussian_filter1d(data, sigma_mm / mm, axis, truncate=2.5)
        data = data[(slice(None),) * axis + (slice(None, None, step),)]
    return Volume(np.ascontiguousarray(data), image.voxel_to_world @ affine(np.diag(steps)))


def _bias_field(image: Volume) -> Array:
    """The mean of the tissue nearby, weighting bright voxels so that air counts little."""
    steps = np.maximum(np.rint(6 / image.spacing_mm), 1).astype(int)
    small = image.data[:: steps[0], :: steps[1], :: steps[2]]
    sigma = FIELD_MM / (image.spacing_mm * steps)
    weight = np.sqrt(small)
    field = ndimage.gaussian_filter(small * weight, sigma)
    field = np.maximum(
        field / (ndimage.gaussian_filter(weight, sigma) + 1e-6), 0.1 * field.max() + 1e-6
    )
    for size, step in zip(image.data.shape, steps, strict=True):
        knots = np.arange(len(field))
        spread = np.maximum(
            1 - abs(np.minimum(np.arange(size) / step, knots[-1])[:, None] - knots), 0
        )
        field = np.tensordot(field, spread.astype(np.float32), (0, 1))  # moves that axis last
    return np.asarray(field)
