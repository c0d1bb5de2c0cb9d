"""Read a pair's labels into one mask a side, and check that each lies where a hippocampus does."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from hipposeg.core.crop_grid import CROP
from hipposeg.core.errors import HipposegError
from hipposeg.core.geometry import Array, Volume, bounding_box, corners
from hipposeg.core.structures import HIPPOCAMPUS, HIPPOCAMPUS_MM3, NEIGHBOURS, SIDES, Numbering
from hipposeg.io.labels.numberings import atlas_of
from hipposeg.io.labels.read import LabelImage, LabelRequest, read_labels
from hipposeg.io.labels.sides import points_of, split_by_position
from hipposeg.io.labels.values import values_in
from hipposeg.training.layouts.labelled_scan import LabelledScan

FARTHEST_MM = 15  # from a label's centre to where registration expects the hippocampus


class Truth(NamedTuple):
    """One hippocampus, in a box of its label's grid. With parts, 1 is anterior and 2 posterior."""

    image: Volume
    has_parts: bool
    source: LabelImage

    def on_grid(self, grid_to_world: Array, shape: tuple[int, ...]) -> Array:
        """The share (2, *shape) of each voxel that is labelled 1, and 2."""
        channels = (
            Volume((self.image.data == n).astype(np.float32), self.image.voxel_to_world)
            for n in (1, 2)
        )
        return np.stack([channel.on_grid(grid_to_world, shape) for channel in channels])

    def ignored_on_grid(self, grid_to_world: Array, shape: tuple[int, ...]) -> Array:
        """The share (*shape) of each voxel that holds the ignore label."""
        if not self.source.ignored:
            return np.zeros(shape, np.float32)
        mask = self.source.mask(self.source.ignored)
        return Volume(mask.data.view(np.uint8), mask.voxel_to_world).on_grid(grid_to_world, shape)

    def neighbours_on_grid(
        self, side: str, grid_to_world: Array, shape: tuple[int, ...]
    ) -> dict[str, Array]:
        """The share (*shape) of each voxel in each neighbour that the label file draws.

        Only an atlas's known numbering says which values those are.
        """
        layer, *others = self.source.layers
        values = values_in(layer.data)
        if others or side not in SIDES or not (atlas := atlas_of(values)):
            return {}
        own = {name: numbers[SIDES.index(side)] for name, numbers in atlas.numberings.items()}
        if [*self.source.meaning.values.get(side, ())] != [own[HIPPOCAMPUS]]:
            return {}
        near = layer.part(layer.box_around(corners(grid_to_world, shape)))
        return {
            name: Volume((near.data == own[name]).view(np.uint8), near.voxel_to_world).on_grid(
                grid_to_world, shape
            )
            for name in NEIGHBOURS
            if {*atlas.numberings[name]} & {*values}  # a young horn may be empty on one side
        }


class OverlayError(HipposegError):
    """A label does not lie on the hippocampus of its scan."""

    def __init__(self, truth: Truth, how: str) -> None:
        super().__init__(f"the label does not overlay its scan: {how}", truth.source.path)


def read_label_images(pair: LabelledScan, numbering: Numbering | None) -> list[LabelImage]:
    """`numbering` is the user's `--labels`. It is not meant for a cohort's own masks."""
    numbering = None if pair.is_reviewed else numbering
    return [
        read_labels(path, LabelRequest("--labels", numbering, side, pair.xform, checked=True))
        for side, path in pair.labels.items()
    ]


def truths_of(
    labels: list[LabelImage], frames: dict[str, Array], left_out: tuple[str, ...] = ()
) -> dict[str, Truth]:
    """The labelled sides. `frames` takes each side's own millimetres to the scan's world."""
    found: dict[str, Truth] = {}
    for label in labels:
        own = {CROP: _of_crop(label)} if CROP in frames else _of_head(label, frames)
        if not (own := {side: truth for side, truth in own.items() if truth.image.data.any()}):
            raise HipposegError("the label is empty", label.path)
        found |= {side: truth for side, truth in own.items() if side not in left_out}
    for side, truth in found.items():
        _check_place(truth, side, frames)
    return found


def _of_crop(label: LabelImage) -> Truth:
    values = sorted(value for own in label.meaning.values.values() for value in own)
    whole = label.mask(values)
    data, has_parts = whole.data.astype(np.uint8), False
    if values == [1, 2]:
        front, back = (label.mask([value]).data for value in values)
        has_parts = bool(ndimage.center_of_mass(front)[1] > ndimage.center_of_mass(back)[1])
        data[back] += has_parts
    return Truth(_boxed(Volume(data, whole.voxel_to_world)), has_parts, label)


def _of_head(label: LabelImage, frames: dict[str, Array]) -> dict[str, Truth]:
    values = label.meaning.values
    masks = {side: label.mask(own).data for side, own in values.items() if side}
    if None in values:
        centres = (frames[side][:3, 3] for side in ("left", "right"))
        masks = split_by_position(label.mask(values[None]), *centres)
    to_world = label.layers[0].voxel_to_world
    return {
        side: Truth(_boxed(Volume(mask.view(np.uint8), to_world)), False, label)
        for side, mask in masks.items()
    }


def _boxed(image: Volume) -> Volume:
    return image.part(bounding_box(image.data, margin=1))


def _check_place(truth: Truth, side: str, frames: dict[str, Array]) -> None:
    points = points_of(truth.image)
    size = len(points) * truth.image.voxel_mm3
    gaps = {s: np.linalg.norm(points.mean(axis=0) - frame[:3, 3]) for s, frame in frames.items()}
    # Beside an ignore label, only a few slices of a hippocampus may have been drawn.
    is_partial = bool(truth.source.ignored)
    if gaps[side] > FARTHEST_MM * (1 + is_partial):
        if min(gaps.values()) < FARTHEST_MM:
            hint = "check --labels LEFT,RIGHT, or the side in the file's name"
            raise OverlayError(truth, f"its {side} label lies on the other side; {hint}")
        raise OverlayError(truth, f"its {side} label is {gaps[side]:.0f} mm from the hippocampus")
    if size > HIPPOCAMPUS_MM3[1] or (size < HIPPOCAMPUS_MM3[0] and not is_partial):
        raise OverlayError(
            truth, f"its {side} label measures {size:.0f} mm³, which no hippocampus does"
        )
