"""Cut the block of voxels that the review page draws its slices from, and paints on.

A block holds the scan's own voxels, only flipped and swapped to run to the right, front and top.
So the reviewer sees what an editor would show, and the page can scroll without asking again.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from nibabel import orientations

from hipposeg.core.geometry import Array, Volume, affine, bounding_box, corners, transform
from hipposeg.core.structures import LABELS, SIDES
from hipposeg.report.overlay import WITHOUT_FACE

OTHER = 255  # in a block's mask: any value but the two sides' labels
LEAST_SIZE_MM = np.array([108.0, 76.0, 76.0])  # of a block round both hippocampi
USUAL_REACH_MM = np.array([10.0, 15.0, 10.0])  # of a hippocampus, from its middle
MARGIN_MM = 12.0
FARTHEST_MM = np.array([80.0, 36.0, 36.0])  # from the mask's middle, however far a stray stroke is
WHITE = 200  # the grey level that the page first shows as white; those above are for a darker view
OTHER_SIDE_MM = 52.0  # about the distance between the two hippocampi's centres
# A larger block is thinned out, and cannot be painted on. That is a whole head of voxels under
# about 0.9 mm, or the hippocampi's block under 0.3 mm.
MAX_VOXELS = 20_000_000


@dataclass(frozen=True)
class Block:
    """`layers` are uint8 arrays on the `grid` of one part of the `scan`.

    `grey` is the scan, and `mask` has 0, each side's label or OTHER. Any others are as in `add`.
    """

    scan: Volume
    grid: Array  # the block's voxels to the world
    layers: dict[str, Array]
    voxels: Mapping[str, int]  # of each side in the whole mask, which may reach beyond the block
    expected_mm: Mapping[str, Array]  # each side's place, if that is known without a mask

    def add(self, name: str, labels: Volume | None) -> None:
        """Lay an image of labels, which may be on any grid, over the block."""
        layer = Volume(np.zeros(self.layers["grey"].shape, np.uint8, order="F"), self.grid)
        if labels and (own := labels.part(bounding_box(labels.data))).data.size:
            near = layer.part(layer.box_around(corners(own.voxel_to_world, own.data.shape)))
            if near.data.size:
                near.data[:] = own.on_grid(near.voxel_to_world, near.data.shape, order=0)
        self.layers[name] = layer.data

    def to_bytes(self) -> bytes:
        """The layers in turn, each with x running fastest."""
        return b"".join(layer.tobytes("F") for layer in self.layers.values())

    def layout(self) -> dict[str, Any]:
        """What the page needs beside the bytes.

        The block's voxel `v` is the upright scan's `origin + v * steps`. `stored_axes` gives, for
        each of the three, the axis of the scan's file, and whether that runs the other way.
        """
        upright = self.scan.upright()
        to_scan = np.rint(np.linalg.inv(upright.voxel_to_world) @ self.grid).astype(int)
        order = orientations.io_orientation(self.scan.voxel_to_world)
        return {
            "layers": list(self.layers),
            "shape": self.layers["grey"].shape,
            "spacing_mm": (upright.spacing_mm * to_scan.diagonal()[:3]).tolist(),
            "white": WHITE,
            "origin": to_scan[:3, 3].tolist(),
            "steps": to_scan.diagonal()[:3].tolist(),
            "scan_shape": upright.data.shape,
            "stored_axes": [
                {"axis": int(axis), "is_flipped": bool(order[axis, 1] < 0)}
                for axis in np.argsort(order[:, 0])
            ],
            "to_world": self.grid[:3].tolist(),
            "from_world": np.linalg.inv(self.grid)[:3].tolist(),
            "voxel_mm3": upright.voxel_mm3,
            "voxels": self.voxels,
        } | self._landmarks()

    def _landmarks(self) -> dict[str, Any]:
        """Each side's middle voxel, and each plane's first and last slice through the mask."""
        mask = self.layers["mask"]
        box, shape = bounding_box(mask), np.array(mask.shape)
        voxels = np.argwhere(mask[box]) + [edge.start for edge in box]
        own = {side: voxels[mask[*voxels.T] == LABELS[side]] for side in SIDES}
        spacing = np.linalg.norm(self.grid[:3, :3], axis=0)
        centres, ranges = {}, {}
        for side, sign in zip(SIDES, (-1, 1), strict=True):
            centre = voxels.mean(axis=0) if len(voxels) else shape / 2
            centre[0] = shape[0] / 2 + sign * min(OTHER_SIDE_MM / 2 / spacing[0], shape[0] / 4)
            if len(own[side]):
                centre = np.median(own[side], axis=0)
            elif side in self.expected_mm:
                centre = transform(np.linalg.inv(self.grid), self.expected_mm[side])
            centres[side] = np.clip(np.rint(centre), 0, shape - 1).astype(int).tolist()
            if not len(own[side]):
                own[side] = centre + np.outer([-1, 1], USUAL_REACH_MM / spacing)
            ranges[side] = _ends(own[side][:, 0], shape[0])
        both = np.vstack(list(own.values()))
        ranges |= {"coronal": _ends(both[:, 1], shape[1]), "axial": _ends(both[:, 2], shape[2])}
        return {"centres": centres, "ranges": ranges}


def cut_block(
    scan: Volume,
    mask: Volume | None,
    whole_head: bool,
    is_located: bool = True,
    expected_mm: Mapping[str, Array] | None = None,
) -> Block:
    """The `whole_head`, or else a block that shows no face.

    That is the block round the mask, which may lie on any grid, and round the places at which the
    sides are `expected_mm`. With neither, or if no brain is `located`, it is the scan's middle.
    """
    upright, labels, expected_mm = scan.upright(), _drawn_part(mask), expected_mm or {}
    shown = upright if whole_head else upright.middle(WITHOUT_FACE)
    if (labels or expected_mm) and is_located and not whole_head:
        near = upright.part(upright.box_around(_reach_mm(labels, expected_mm), 0))
        shown = near if near.data.size else shown
    shown = _thinned(shown)
    voxels = {s: int((labels.data == LABELS[s]).sum()) if labels else 0 for s in SIDES}
    block = Block(scan, shown.voxel_to_world, {"grey": _grey(shown.data)}, voxels, expected_mm)
    block.add("mask", labels)
    return block


def _ends(slices: Array, count: int) -> list[int]:
    return [int(np.clip(end, 0, count - 1)) for end in (slices.min(), slices.max())]


def _drawn_part(mask: Volume | None) -> Volume | None:
    """The smallest box round a mask's labels, with OTHER for strange ones; None if it has none."""
    if not mask:
        return None
    part = mask.part(bounding_box(mask.data))
    is_known = np.isin(part.data, [0, *LABELS.values()])
    labels = np.full(part.data.shape, OTHER, np.uint8)
    labels[is_known] = part.data[is_known]
    return Volume(labels, part.voxel_to_world) if labels.any() else None


def _reach_mm(labels: Volume | None, expected_mm: Mapping[str, Array]) -> Array:
    """The eight corners (8, 3) of what to show, in the world. A missing side gets room too."""
    points = np.reshape(list(expected_mm.values()), (-1, 3))
    if labels:
        points = np.vstack([points, transform(labels.voxel_to_world, np.argwhere(labels.data))])
    middle = np.median(points, axis=0)
    points = points.clip(middle - FARTHEST_MM, middle + FARTHEST_MM)
    low, high = points.min(axis=0), points.max(axis=0)
    if labels and not expected_mm:
        low[0] -= 0 if LABELS["left"] in labels.data else OTHER_SIDE_MM
        high[0] += 0 if LABELS["right"] in labels.data else OTHER_SIDE_MM
    size = np.maximum(high - low + 2 * MARGIN_MM, LEAST_SIZE_MM)
    return corners(affine(np.diag(size), (low + high - size) / 2), (2, 2, 2))


def _thinned(volume: Volume) -> Volume:
    """Every nth voxel, with the finest axes thinned first."""
    steps = np.ones(3, int)
    while math.prod(-(-np.array(volume.data.shape) // steps)) > MAX_VOXELS:
        steps[np.argmin(volume.spacing_mm * steps)] += 1
    data = volume.data[:: steps[0], :: steps[1], :: steps[2]]
    return Volume(data, volume.voxel_to_world @ affine(np.diag(steps)))


def _grey(data: Array) -> Array:
    """A window that vessels and fat, the brightest few voxels in a hundred, do not darken."""
    step = 2 + data.size // 5_000_000
    sample = data[::step, ::step, ::step].astype(np.float32)
    sample = sample[np.isfinite(sample)]
    low = np.percentile(sample, 0.5) if sample.size else 0
    tissue = sample[sample > low]
    width = 1.1 * (np.percentile(tissue, 97) - low) if tissue.size else 1
    values = np.subtract(data, low, dtype=np.float32)
    values *= WHITE / width
    return np.asarray(np.fmin(np.fmax(values, 0, out=values), 255, out=values), np.uint8)
