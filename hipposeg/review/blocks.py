"""Cut the block of voxels that the review page draws its slices from.

A block holds the scan's own voxels, only flipped and swapped to run to the right, front and top.
So the reviewer sees what an editor would show, and the page can scroll without asking again.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from hipposeg.core.geometry import Array, Volume, affine, bounding_box, corners, transform
from hipposeg.core.structures import LABELS
from hipposeg.report.overlay import WITHOUT_FACE

LEFT, RIGHT, OTHER = 1, 2, 3  # the values of a block's mask
LEAST_SIZE_MM = np.array([104.0, 72.0, 66.0])  # of a block round both hippocampi
MARGIN_MM = 12.0
FARTHEST_MM = np.array([80.0, 36.0, 36.0])  # from the mask's middle, however far a stray stroke is
GAMMA = 1.6  # spends more of the screen's range on the border of grey and white matter
OTHER_SIDE_MM = 52.0  # about the distance between the two hippocampi's centres
# A larger block is thinned out. Round the hippocampi that begins at voxels of about 0.35 mm.
MAX_VOXELS, MAX_HEAD_VOXELS = 16_000_000, 3_000_000


@dataclass(frozen=True)
class Block:
    """`grey` (0 to 255) and `mask` (0, LEFT, RIGHT or OTHER) are uint8, of one shape (X, Y, Z)."""

    grey: Array
    mask: Array
    spacing_mm: Array

    def to_bytes(self) -> bytes:
        """`grey` and then `mask`, each with x running fastest."""
        return self.grey.tobytes("F") + self.mask.tobytes("F")

    def layout(self) -> dict[str, Any]:
        """What the page needs beside the bytes, in voxels of the block.

        `coronal_range` is the first and the last slice that the mask is in. `cursor` has the
        slices to show first: `y` coronal, `z` axial, and the `left` and `right` sagittal ones.
        """
        shape, voxels = np.array(self.mask.shape), np.argwhere(self.mask)
        _, y, z = voxels.mean(axis=0) if len(voxels) else shape // 2
        cursor = {"y": y, "z": z}
        for side, value, sign in (("left", LEFT, -1), ("right", RIGHT, 1)):
            own = voxels[self.mask[*voxels.T] == value, 0]
            usual = shape[0] / 2 + sign * min(OTHER_SIDE_MM / 2 / self.spacing_mm[0], shape[0] / 4)
            cursor[side] = own.mean() if len(own) else usual
        slices = voxels[:, 1] if len(voxels) else np.array([0, shape[1] - 1])
        return {
            "shape": shape.tolist(),
            "spacing_mm": self.spacing_mm.tolist(),
            "coronal_range": [int(slices.min()), int(slices.max())],
            "cursor": {name: int(at) for name, at in cursor.items()},
        }


def cut_block(
    scan: Volume, mask: Volume | None, whole_head: bool, is_located: bool = True
) -> Block:
    """The `whole_head`, or else a block that shows no face.

    That is the block round the mask, which may lie on any grid. If that is empty, or the scan's
    brain is not `located`, it is the middle of the scan.
    """
    upright, labels = scan.upright(), _drawn_part(mask) if mask else None
    near = upright.part(upright.box_around(_reach_mm(labels), 0)) if labels else None
    if whole_head:
        shown = _thinned(upright, MAX_HEAD_VOXELS)
    elif near and near.data.size and is_located:
        shown = _thinned(near, MAX_VOXELS)
    else:
        shown = _thinned(upright.middle(WITHOUT_FACE), MAX_HEAD_VOXELS)
    drawn = np.zeros(shown.data.shape, np.uint8)
    if labels:
        box = shown.box_around(corners(labels.voxel_to_world, labels.data.shape))
        if drawn[box].size:
            drawn[box] = labels.on_grid(shown.part(box).voxel_to_world, drawn[box].shape, order=0)
    return Block(_grey(shown.data), drawn, shown.spacing_mm)


def _drawn_part(mask: Volume) -> Volume | None:
    """The smallest box round a mask's labels, as LEFT, RIGHT and OTHER; None if it has none."""
    part = mask.part(bounding_box(mask.data))
    values = np.rint(np.nan_to_num(part.data.astype(np.float32)))
    cases = [values == LABELS["left"], values == LABELS["right"], values != 0]
    labels = np.select(cases, [LEFT, RIGHT, OTHER]).astype(np.uint8)
    return Volume(labels, part.voxel_to_world) if labels.any() else None


def _reach_mm(labels: Volume) -> Array:
    """The eight corners (8, 3) of what to show, in the world. A missing side gets room too."""
    points = transform(labels.voxel_to_world, np.argwhere(labels.data))
    middle = np.median(points, axis=0)
    points = points.clip(middle - FARTHEST_MM, middle + FARTHEST_MM)
    low, high = points.min(axis=0), points.max(axis=0)
    low[0] -= 0 if LEFT in labels.data else OTHER_SIDE_MM
    high[0] += 0 if RIGHT in labels.data else OTHER_SIDE_MM
    size = np.maximum(high - low + 2 * MARGIN_MM, LEAST_SIZE_MM)
    return corners(affine(np.diag(size), (low + high - size) / 2), (2, 2, 2))


def _thinned(volume: Volume, most_voxels: int) -> Volume:
    """Every nth voxel, with the finest axes thinned first."""
    steps = np.ones(3, int)
    while math.prod(-(-np.array(volume.data.shape) // steps)) > most_voxels:
        steps[np.argmin(volume.spacing_mm * steps)] += 1
    data = volume.data[:: steps[0], :: steps[1], :: steps[2]]
    return Volume(data, volume.voxel_to_world @ affine(np.diag(steps)))


def _grey(data: Array) -> Array:
    """A window that vessels and fat, the brightest few voxels in a hundred, do not darken."""
    values = data.astype(np.float32)
    sample = values[::2, ::2, ::2]
    sample = sample[np.isfinite(sample)]
    low = np.percentile(sample, 0.5) if sample.size else 0
    tissue = sample[sample > low]
    width = 1.1 * (np.percentile(tissue, 97) - low) if tissue.size else 1
    scaled = np.clip(np.nan_to_num((values - low) / width), 0, 1)
    return np.asarray(255 * scaled**GAMMA, np.uint8)
