"""Find a structure's two sides in a label image, and say in words how they were found."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hipposeg.core.crop_grid import is_crop
from hipposeg.core.errors import HipposegError
from hipposeg.core.geometry import Array, Volume, bounding_box
from hipposeg.core.structures import HIPPOCAMPUS, HIPPOCAMPUS_MM3, LABELS, Numbering
from hipposeg.io.labels import sides
from hipposeg.io.labels.names import Names, declared_names, ignored_values, named_values
from hipposeg.io.labels.numberings import (
    ATLASES,
    FREESURFER,
    Atlas,
    atlas_of,
    freesurfer_subfields,
    is_one_lobe,
)
from hipposeg.io.labels.values import (
    has_outlier,
    interpolated,
    soft_threshold,
    values_in,
    whole_numbers,
    without_background,
)
from hipposeg.io.read import read_layers

MOST_PARTS = 4  # in a file for both sides: an anterior and a posterior part of each


@dataclass(frozen=True)
class LabelRequest:
    """What the caller knows of a label file.

    `numbering` is the user's, and `option` the flag that gives it, for messages. `side` is the one
    that the file's name gives. Set `checked` if more than the file says where the hippocampus is,
    such as the scan or a reference crop: then a few unexplained values are merged and not refused.
    """

    option: str
    numbering: Numbering | None = None
    side: str | None = None
    xform: str | None = None
    checked: bool = False
    structure: str = HIPPOCAMPUS


class Meaning(NamedTuple):
    """The values of each side, or under None those whose side only their position can give."""

    values: dict[str | None, Sequence[int]]
    reading: str  # the decision in words, the same for every file that was read this way


@dataclass(frozen=True)
class LabelImage:
    """`layers` are the whole numbers in the upright box round everything that is labelled."""

    path: Path
    stored: Volume  # the whole image, for its grid
    layers: list[Volume]
    meaning: Meaning
    ignored: list[int]

    def mask(self, values: Sequence[int]) -> Volume:
        """A boolean mask, on the box, of the voxels that hold any of `values`."""
        found = np.zeros_like(self.layers[0].data, bool)
        for layer in self.layers:
            for value in values:
                found |= layer.data == value
        return Volume(found, self.layers[0].voxel_to_world)

    def moved(self, world_to_world: Array) -> "LabelImage":
        stored, *layers = (
            Volume(image.data, world_to_world @ image.voxel_to_world)
            for image in (self.stored, *self.layers)
        )
        return replace(self, stored=stored, layers=layers)


def read_labels(path: Path, request: LabelRequest) -> LabelImage:
    """Read a mask, a probability map or an atlas. What cannot be told for sure is refused."""
    stored, layers, names = _read_boxes(path, request.xform)
    threshold = None
    if len(layers) == 1:
        threshold = soft_threshold(layers[0], request.side is not None, path)
    if threshold is not None and request.structure != HIPPOCAMPUS:
        raise _lacks_structure(path, request)
    if threshold is not None:
        cut = replace(layers[0], data=(layers[0].data > threshold).view(np.uint8))
        meaning = Meaning({request.side: [1]}, f"a soft mask, cut at {threshold:g}")
        return LabelImage(path, stored, [cut], meaning, [])
    layers = [replace(layer, data=whole_numbers(layer.data)) for layer in layers]
    present = sorted({value for layer in layers for value in values_in(layer.data)})
    ignored = [value for value in ignored_values(names) if value in present]
    image = LabelImage(path, stored, layers, Meaning({}, ""), ignored)
    values = [value for value in present if value not in ignored]
    if request.structure == HIPPOCAMPUS:
        meaning = _by_number(image, values, names, request) or _as_a_whole(image, values, request)
    else:
        meaning = _of_neighbour(image, values, names, request)
    if ignored:
        meaning = meaning._replace(reading=f"{meaning.reading}; {_listed(ignored)} is ignored")
    return replace(image, meaning=meaning)


def _read_boxes(path: Path, xform: str | None) -> tuple[Volume, list[Volume], Names]:
    """The first layer as stored; each layer's upright box; and the names of their values."""
    volumes, segments = read_layers(path, xform)
    wholes = [Volume(without_background(v.data), v.voxel_to_world).upright() for v in volumes]
    marked = np.logical_or.reduce([whole.data != 0 for whole in wholes])
    layers = [whole.part(bounding_box(marked, margin=1)) for whole in wholes]
    # Each of Slicer's layers counts its segments from 1, so a later one may need other numbers.
    offsets, taken = [0] * len(layers), set[int]()
    for i, layer in enumerate(layers if len(layers) > 1 else ()):
        data = whole_numbers(layer.data).astype(np.int64)
        offsets[i] = max(taken) if taken & {*values_in(data)} else 0
        layers[i] = replace(layer, data=data + offsets[i] * (data != 0))
        taken |= {*values_in(layers[i].data)}
    names = dict(declared_names(path))
    for segment in segments:
        value = segment.value + offsets[segment.layer]
        names[segment.name] = (*names.get(segment.name, ()), value)
    return volumes[0], layers, names


def _by_number(
    image: LabelImage, values: list[int], names: Names, request: LabelRequest
) -> Meaning | None:
    """The sides by the user's numbering, else by the values' names, else by a known atlas."""
    if not values or (request.side and len(values) == 1):
        return None
    if numbering := request.numbering:
        if {*numbering} & {*values}:
            return _numbered(image, values, numbering, f"as {request.option} says")
        # One --labels serves every source of a run, so it need not fit masks that need none.
        if not (request.checked and (len(values) == 1 or is_crop(image.stored))):
            raise _lacks_structure(image.path, request)
    if named := _by_name(values, names, request):
        return named
    if atlas := _atlas(image, values, request):
        return _numbered(image, values, atlas.numberings[HIPPOCAMPUS], f"as in {atlas.name}")
    return None


def _of_neighbour(
    image: LabelImage, values: list[int], names: Names, request: LabelRequest
) -> Meaning:
    """As `_by_number`. A mask that does not say what it marks is never taken for a neighbour."""
    meaning = _by_name(values, names, request)
    if request.numbering and request.side and values in ([n] for n in request.numbering):
        meaning = Meaning({request.side: values}, "a binary mask")
    elif request.numbering:
        meaning = _sided(request.numbering, f"as {request.option} says")
    elif not meaning and (atlas := _atlas(image, values, request)):
        meaning = _sided(atlas.numberings[request.structure], f"as in {atlas.name}")
    if not meaning or all({*own}.isdisjoint(values) for own in meaning.values.values()):
        raise _lacks_structure(image.path, request)
    return meaning


def _lacks_structure(path: Path, request: LabelRequest) -> HipposegError:
    if request.numbering:
        left, right = request.numbering
        return HipposegError(
            f"holds neither label {left} nor {right}. Correct {request.option}.", path
        )
    return HipposegError(
        f"holds no {request.structure} in a numbering that hipposeg knows. A mask from predict "
        "holds only the hippocampi: run predict with --structures FILE, or with --save-structures "
        f"for a cohort. For other labels, give {request.option} LEFT,RIGHT.",
        path,
    )


def _by_name(values: list[int], names: Names, request: LabelRequest) -> Meaning | None:
    """None unless every value has a name, and some are the structure's."""
    named = named_values(names, request.structure)
    if not named or not {*values} <= {value for own in names.values() for value in own}:
        return None
    parts = [f"{side or request.structure} is {_listed(own)}" for side, own in named.items()]
    found = {side or request.side: own for side, own in named.items()}
    return Meaning(dict(found.items()), f"{', '.join(parts)}, by their names")


def _atlas(image: LabelImage, values: list[int], request: LabelRequest) -> Atlas | None:
    """The atlas of an image that holds all of it, the structure alone, or one temporal lobe."""
    if atlas := atlas_of(values):
        left, right = (image.mask([number]) for number in atlas.numberings[HIPPOCAMPUS])
        return atlas if len(values) <= 2 or sides.could_be_hippocampi(left, right) else None
    for atlas in ATLASES:
        if {*values} == {*atlas.numberings[request.structure]}:
            return atlas
    is_lobe = is_one_lobe(values) and not (request.side or request.checked)
    return FREESURFER if is_lobe and sides.is_one_piece(image.mask(values).data) else None


def _numbered(image: LabelImage, values: list[int], numbering: Numbering, why: str) -> Meaning:
    """Rounding can hide interpolation from `soft_threshold`, but not from the labels' shapes."""
    low, high = (image.mask([number]).data for number in sorted(numbering))
    if len(values) > MOST_PARTS and (sides.is_scattered(low) or sides.is_scattered(high)):
        raise interpolated(f"has label {numbering[0]} or {numbering[1]} in specks", image.path)
    if max(numbering) == 2 and not is_crop(image.stored) and sides.wraps(low, high):
        raise interpolated("has label 1 as a skin on label 2", image.path)
    return _sided(numbering, why)


def _sided(numbering: Numbering, why: str) -> Meaning:
    left, right = numbering
    return Meaning({"left": [left], "right": [right]}, f"left is {left}, right is {right}, {why}")


def _as_a_whole(image: LabelImage, values: list[int], request: LabelRequest) -> Meaning:
    """For an image in which no number means a side: is all of it hippocampus?"""
    side = request.side
    if len(values) < 2:
        return Meaning({side: values}, "a binary mask" if values else "an empty mask")
    if subfields := freesurfer_subfields(values):
        return Meaning({side: subfields}, "FreeSurfer's subfields, merged without the amygdala")
    merged = image.mask(values)
    is_one = side is not None or (is_crop(image.stored) and sides.is_one_piece(merged.data))
    own = [number for s, number in LABELS.items() if number in values and side in (s, None)]
    if is_one and len(own) == 1 and 1 not in values:  # parts would be counted from 1
        return Meaning({side: own}, f"the hippocampus is {own[0]}, as in FreeSurfer")
    is_pair_of_layers = len(image.layers) == len(values) == 2
    is_few = request.checked and len(values) <= MOST_PARTS
    size_mm3 = np.count_nonzero(merged.data) * merged.voxel_mm3
    is_small = size_mm3 <= HIPPOCAMPUS_MM3[1] * (1 if is_one else 2)
    if is_small and not has_outlier(values) and (is_one or is_few or is_pair_of_layers):
        return Meaning({side: values}, f"{_listed(values)} are all hippocampus")
    raise HipposegError(
        f"holds the labels {_listed(values)}, in no numbering that hipposeg knows. "
        f"Name the hippocampi with {request.option} LEFT,RIGHT.",
        image.path,
    )


def _listed(values: Sequence[int]) -> str:
    if len(values) > 8:
        return f"{values[0]} to {values[-1]} ({len(values)} in all)"
    return ", ".join(map(str, values))
