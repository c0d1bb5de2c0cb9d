"""Prepare a scan for fitting: divide out its bias field, and blur it for the rough steps."""

import numpy as np

from hipposeg.core.filters import along_axes, blurred
from hipposeg.core.geometry import Array, Volume, affine

BRIGHTEST = 1.5  # times the tissue nearby: above white matter, below fat
FIELD_MM = 12


def flattened(image: Volume) -> Volume:
    """The image over the mean of the tissue nearby, so that brain is about 1 everywhere."""
    data = _bias_field(image)
    np.divide(image.data, data, out=data)
    return Volume(data.clip(-np.inf, BRIGHTEST, out=data), image.voxel_to_world)


def smoothed(image: Volume, sigma_mm: float) -> Volume:
    """Blurred, and thinned out as far as the blur allows."""
    steps = np.maximum(np.rint(1.3 * sigma_mm / image.spacing_mm), 1).astype(int)
    data = blurred(image.data, sigma_mm / image.spacing_mm, steps, truncate=2.5)
    return Volume(data, image.voxel_to_world @ affine(np.diag(steps)))


def _bias_field(image: Volume) -> Array:
    """The mean of the tissue nearby, weighting bright voxels so that air counts little."""
    steps = np.maximum(np.rint(6 / image.spacing_mm), 1).astype(int)
    small = image.data[:: steps[0], :: steps[1], :: steps[2]]
    sigma = FIELD_MM / (image.spacing_mm * steps)
    weight = np.sqrt(small)
    field = blurred(small * weight, sigma)
    field = np.maximum(field / (blurred(weight, sigma) + 1e-6), 0.1 * field.max() + 1e-6)
    spreads = []  # each interpolates one axis linearly
    for size, step, knots in zip(image.data.shape, steps, field.shape, strict=True):
        places = np.minimum(np.arange(size) / step, knots - 1)
        spreads.append(np.maximum(1 - abs(places[:, None] - np.arange(knots)), 0))
    return along_axes(field, spreads)
