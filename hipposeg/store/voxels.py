"""The voxels that the network drew. A cohort keeps them, so that an edit can be set beside them."""

import io
from pathlib import Path

import numpy as np

from hipposeg.core.geometry import Array, bounding_box
from hipposeg.core.structures import LABEL_TABLE, NEIGHBOURS

NUMBERS = {key: label.number for key, label in LABEL_TABLE.items() if key[0] in NEIGHBOURS}


def pack(structures: Array) -> bytes:
    """The bytes of an .npz file that holds an image (X, Y, Z) of all structures."""
    box, file = bounding_box(structures), io.BytesIO()
    np.savez_compressed(file, block=structures[box], corner=[edge.start for edge in box])
    return file.getvalue()


def unpack(packed: Path, shape: tuple[int, ...]) -> Array:
    """The structures' labels on the scan's grid."""
    with np.load(packed) as stored:
        block, corner = stored["block"], stored["corner"]
    labels = np.zeros(shape, np.uint8)
    labels[*map(slice, corner, corner + block.shape)] = block
    return labels
