"""What the pipeline needs of a model, whichever back end runs it."""

from typing import NamedTuple, Protocol

from hipposeg.core.geometry import Array
from hipposeg.models.weights import Description


class CropOutput(NamedTuple):
    """A network's output for one crop of shape (X, Y, Z). Class 0 of the K is the background."""

    probabilities: Array  # (K, X, Y, Z), summing to 1 over K
    lengths: Array | None = None  # (K, Z): each axial slice's class capsules; None for a U-Net
    traceback: Array | None = None  # (K, x, y, Z), on the primary capsules' coarser grid
    neighbours: Array | None = None  # (2, X, Y, Z): amygdala and horn, if a voxel is no hippocampus


class Model(Protocol):
    @property
    def description(self) -> Description: ...

    def run(self, crops: list[Array]) -> list[CropOutput]:
        """Crops are float32 on the crop grid, on any intensity scale, and NaN where unseen."""
