"""Measure a scan's noise in its deep white matter, so that it needs no air round the head."""

import numpy as np

from hipposeg.core.geometry import transform
from hipposeg.pipeline import template
from hipposeg.pipeline.intensity import ScaledScan
from hipposeg.pipeline.registration import Registration, sample

CENTRAL_MM = (55, 70, 45)  # from the template's origin: a coil's noise is least near the scalp
CORNERS = np.argwhere(np.ones((2, 2, 2)))
CHECKERBOARD = (-1.0) ** CORNERS.sum(axis=1) / np.sqrt(8)  # keeps the SD of white noise
KEPT, MEAN_OF_KEPT = 0.8, 0.559  # the smaller 80% of a normal's absolute values, and their mean


def measure_noise(scaled: ScaledScan, registration: Registration) -> float | None:
    """The noise's SD in one voxel, as a percentage of white matter's brightness.

    Blocks of eight voxels are summed with alternating signs, which cancels all but the finest
    anatomy. The result is None if little brain is in view.
    """
    places = template.white_matter()
    places = places[(np.abs(places) < CENTRAL_MM).all(axis=1)]
    to_world, scan = registration.whole.template_to_world, scaled.stored
    levels = sample(registration.image, to_world, places)
    if np.isfinite(levels).sum() < 100:
        return None
    # Wide ventricles and lesions lie where the template has white matter, and are left out.
    misses = np.abs(levels - np.nanmedian(levels))
    places = places[misses <= np.nanpercentile(misses, 70)]
    voxels = transform(np.linalg.inv(scan.voxel_to_world) @ to_world, places).astype(int)
    voxels = np.clip(voxels[:, None] + CORNERS, 0, np.subtract(scan.data.shape, 1))
    blocks = scan.data[*np.moveaxis(voxels, 2, 0)].astype(float) - scaled.low
    detail = np.sort(np.abs(blocks @ CHECKERBOARD))
    sd = detail[: int(KEPT * len(detail))].mean() / MEAN_OF_KEPT
    level = np.median(blocks.mean(axis=1))
    return float(100 * sd / level) if level > 0 else None
