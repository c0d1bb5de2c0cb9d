"""Later scans of the 2 mm test head, in which the true change is known."""

import numpy as np
from scipy import ndimage

from hipposeg.core.geometry import rotation, translation

MOVE = translation([3, -2, 4]) @ rotation(4, -3, 5)  # how the head lies at the later visit


def shrunk(head, region, percent, fade_voxels=5):
    """The head's voxels after `region` has shrunk evenly by `percent` of its volume."""
    voxels = np.indices(region.shape, np.float32)
    offsets = voxels - np.reshape(ndimage.center_of_mass(region), (3, 1, 1, 1))
    fade = np.clip(1 - (ndimage.distance_transform_edt(~region) - 1) / fade_voxels, 0, 1)
    stretch = (1 - percent / 100) ** (-1 / 3) - 1
    return ndimage.map_coordinates(head.data, voxels + stretch * fade * offsets)


def later(head, left_loss_percent):
    """The voxels of a rescan with some loss on the left, and its own shading and noise."""
    data = shrunk(head, head.mask == 17, left_loss_percent)
    data *= np.linspace(0.8, 1.2, len(data), dtype=np.float32)[:, None, None]
    return np.abs(data + np.random.default_rng(0).normal(0, 0.5, data.shape)).astype(np.float32)
