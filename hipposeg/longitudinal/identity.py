"""Tell whether two aligned scans show one brain.

No two people's folds lie in the same places, not even twins'. So in most parts of two different
brains, the edges line up better after a small shift than where they lie. In one brain they do not:
noise or another contrast weakens the agreement, but leaves its peak in place.
"""

import numpy as np
from scipy import ndimage

from hipposeg.core.geometry import Array, Volume
from hipposeg.longitudinal.halfway import BLANK, BLOCK_POINTS
from hipposeg.pipeline import template

PROBE_VOXELS = 2  # 4 mm, which is more than years of atrophy move a fold


def fold_match(heads: tuple[Volume, Volume], template_fits: tuple[Array, Array]) -> float:
    """The share of the brain's 14 mm blocks whose edges line up best unshifted, from 0 to 1.

    `heads` are from `blurred_head`, and `template_fits` from `find_halfway`.
    """
    grid = template.brain()
    images = [
        head.on_grid(fit @ grid.voxel_to_world, grid.data.shape)
        for head, fit in zip(heads, template_fits, strict=True)
    ]
    shown = ndimage.binary_erosion(template.brain_mask(), iterations=2)
    shown &= ndimage.binary_erosion(np.minimum(*images) > BLANK, iterations=3)
    full = _block_sums(shown) > 0.4 * BLOCK_POINTS**3
    if not full.any():
        return 0.0
    first, second = (_edge_directions(image, shown) for image in images)

    def agreement(voxels: int, axis: int) -> Array:
        """In each block, the mean squared cosine of the angle between the two scans' edges."""
        one, other = np.roll(first, -voxels // 2, axis), np.roll(second, voxels // 2, axis)
        parallel = (one * other).sum(axis=0) ** 2
        both = (one * one).sum(axis=0) * (other * other).sum(axis=0)
        return np.asarray(_block_sums(parallel * shown) / (_block_sums(both * shown) + 1e-9))

    shifted = [agreement(sign * PROBE_VOXELS, axis) for sign in (1, -1) for axis in (1, 2, 3)]
    return float((agreement(0, 1) > np.max(shifted, axis=0))[full].mean())


def _edge_directions(image: Array, shown: Array) -> Array:
    """The gradient (3, X, Y, Z), scaled to length 1 at clear edges and less in flat tissue."""
    slope = np.array(np.gradient(image))
    squared = np.square(slope).sum(axis=0)
    return np.asarray(slope / np.sqrt(squared + 0.2 * np.median(squared[shown]) + 1e-12))


def _block_sums(image: Array) -> Array:
    n = BLOCK_POINTS
    x, y, z = np.array(image.shape) // n
    return np.asarray(image[: x * n, : y * n, : z * n].reshape(x, n, y, n, z, n).sum((1, 3, 5)))
