"""The amygdala's and the horn's voxels, which a cohort keeps so that an edit can take from them."""

import io
from pathlib import Path

import numpy as np

from hipposeg.core.geometry import Array, bounding_box
from hipposeg.core.structures import LABEL_TABLE, NEIGHBOURS

NUMBERS = {key: label.number for key, label in LABEL_TABLE.items() if key[0] in NEIGHBOURS}


def pack(structures: Array) -> bytes:
    """The bytes of an .npz file with the neighbours in an image (X, Y, Z) of all structures."""
    box, file = bounding_box(structures), io.BytesIO()
    block = structures[box] * np.isin(structures[box], list(NUMBERS.values()))
    np.savez_compressed(file, block=block, corner=[edge.start for edge in box])
    return file.getvalue()


def unpack(packed: Path, shape: tuple[int, ...]) -> Array:
    """The neighbours' labels on the scan's grid."""
    with np.load(packed) as stored:
        block, corner = stored["block"], stored["corner"]
    labels = np.zeros(shape, np.uint8)
    labels[*map(slice, corner, corner + block.shape)] = block
    return labels
