"""Mix two aligned scans into one image that shares no noise with their difference.

The difference of two scans is fitted by an image's slopes and curvatures. If one scan is noisier,
their plain mean holds the same noise as the difference, and the fit takes that noise for sharpness.
The blur that it then wrongly removes moves every curved border, which reads as atrophy.

So whatever the fit could not explain is taken out of the mean, as far as that makes even tissue
look even. Anatomy is confined to edges while noise and ghosts lie everywhere, which tells them
apart. With one clean scan the mix is that scan, and with two alike it stays their mean.
"""

import numpy as np
from scipy import ndimage

from hipposeg.core.geometry import Array

EVENNESS_MM = 2.0  # the SD of the window in which tissue is judged to be even
EQUAL_SHARE = 0.15  # of the residual, where 0.5 says that one scan has it all; rescans reach 0.1


def reference_image(mean: Array, residual: Array, used: Array, guess: Array) -> Array:
    """`mean` less the part of `residual` that it holds. All are (X, Y, Z), on a 1 mm grid.

    `residual` is the unexplained difference, known in the `used` voxels. `guess` is the last
    reference, and shows where the tissue is even. Fine and coarse detail get a share each, as one
    scan may have the noise and the other the ghosts.
    """
    bands = [residual, ndimage.gaussian_filter(residual, 1.0)]
    for _ in range(2):
        guess = mean - np.tensordot(shares_held(mean, bands, used, guess), bands, 1)
    return guess


def are_equally_noisy(mean: Array, residual: Array, used: Array) -> bool:
    """Whether the mean holds too little of the residual for a mix to do better than chance."""
    return bool(abs(shares_held(mean, [residual], used, mean)[0]) < EQUAL_SHARE)


def shares_held(image: Array, artefacts: list[Array], used: Array, guess: Array) -> Array:
    """How much of each of the `artefacts` the image holds, judged where `guess` is even."""
    inner = ndimage.binary_erosion(used)
    roughness = ndimage.gaussian_filter(np.square(_steps(guess)).sum(axis=0), EVENNESS_MM)[inner]
    evenness = (roughness + 0.1 * np.median(roughness) + 1e-9) ** -1.5
    target, *columns = ((_steps(i)[:, inner] * evenness).ravel() for i in (image, *artefacts))
    design = np.array(columns, float)
    return np.asarray(np.linalg.lstsq(design @ design.T, design @ target)[0], np.float32)


def _steps(image: Array) -> Array:
    """The differences (3, X, Y, Z) to the next voxel along each axis."""
    return np.array([np.roll(image, -1, axis) - image for axis in range(3)])
