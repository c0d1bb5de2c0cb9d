"""The channels of a batch's soft labels (B, 5, X, Y, Z)."""

from torch import Tensor

PARTS = slice(0, 2)  # the anterior and the posterior hippocampus
NEIGHBOURS = slice(2, 4)
AMYGDALA, HORN = slice(2, 3), slice(3, 4)
STRUCTURES = slice(0, 4)
IGNORED = slice(4, 5)  # voxels that count for nothing
COUNT = 5


def hippocampus(labels: Tensor) -> Tensor:
    """Both parts together: (B, 1, X, Y, Z)."""
    return labels[:, :1] + labels[:, 1:2]
