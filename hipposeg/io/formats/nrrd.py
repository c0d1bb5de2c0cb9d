"""Read NRRD, attached or detached, and the layers of a 3D Slicer segmentation.

ITK decodes the voxels. Their place comes from the header itself, since ITK drops `space units` and
takes a space with no anatomical meaning for LPS.
"""

import math
import re
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from hipposeg.core.errors import HipposegError
from hipposeg.core.geometry import Array, affine
from hipposeg.io.formats.itk import cause_of, itk_reader
from hipposeg.io.formats.text_header import check_data_files, nrrd_header, numbers
from hipposeg.io.formats.voxels import not_the_format
from hipposeg.io.scan import (
    Layers,
    Scan,
    Segment,
    check_shape,
    check_transform,
    damaged,
    in_colour,
    mm_per_unit,
    no_orientation,
)

# The format's only spaces with anatomical meaning. It allows each name's initials too.
TO_RAS = {"ras": (1, 1, 1), "las": (-1, 1, 1), "lps": (-1, -1, 1)}
MAX_LAYERS = 64


def read_nrrd(path: Path, layered: bool) -> Layers:
    """One volume; or, if `layered`, one for each step along an axis that is not in space."""
    header = nrrd_header(path)
    fields = header.fields
    if not {"type", "sizes", "encoding"} <= set(fields):
        with path.open("rb") as file:
            raise not_the_format("NRRD", file.read(64), path)
    sizes = numbers(fields["sizes"], int, "sizes", path)
    directions = _vectors(fields, "space directions", path)
    if directions and len(directions) != len(sizes):
        raise damaged("its header's sizes and space directions disagree in number", path)
    spatial = [axis for axis, step in enumerate(directions) if any(step)] or [*range(len(sizes))]
    shape = [sizes[axis] for axis in spatial]
    beyond = [size for axis, size in enumerate(sizes) if axis not in spatial]
    if "color" in fields.get("kinds", "").lower():
        raise in_colour(path)
    if layered and len(beyond) == 1 and 1 < beyond[0] <= MAX_LAYERS:
        check_shape(shape, path)
        check_shape([*shape[:2], shape[2] * beyond[0]], path)
    elif "Segment0_ID" in header.pairs and math.prod(beyond) > 1:
        raise HipposegError(
            f"is a 3D Slicer segmentation in {math.prod(beyond)} layers. Give the scan, or "
            "export the segments as one label map.",
            path,
        )
    else:
        check_shape([*shape, *beyond], path)
    voxel_to_world = _transform(fields, [step for step in directions if any(step)], path)
    check_transform(voxel_to_world, path)
    check_data_files(header, path)
    layers = _voxels(path).reshape(-1, *shape[:3])
    segments = _segments(header.pairs, len(layers), path) if layered else []
    return Layers([Scan(layer, voxel_to_world) for layer in layers], segments)


def _vectors(fields: dict[str, str], name: str, path: Path) -> list[list[float]]:
    """A field such as "(1,0,0) none" as [[1, 0, 0], []]."""
    found = re.findall(r"\(([^)]*)\)|none", fields.get(name.replace(" ", ""), ""), re.IGNORECASE)
    vectors = [numbers(one.replace(",", " "), float, name, path) if one else [] for one in found]
    return [vector if np.isfinite(vector).all() else [] for vector in vectors]


def _transform(fields: dict[str, str], steps: list[list[float]], path: Path) -> Array:
    space = fields.get("space", "").lower().replace(" ", "-")
    if "-" in space:
        space = "".join(word[:1] for word in space.split("-"))
    if space not in TO_RAS or not steps:
        raise no_orientation("the header names no anatomical 3D space with directions", path)
    units = re.findall(r'"(.*?)"', fields.get("spaceunits", "")) or ["mm"] * 3
    origin = next(filter(None, _vectors(fields, "space origin", path)), [0.0] * 3)
    if {len(one) for one in (*steps, origin, units)} != {3}:
        raise damaged("its header's space directions, origin or units are not in threes", path)
    to_ras_mm = np.multiply(TO_RAS[space], [mm_per_unit(unit, path) for unit in units])
    return affine(np.diag(to_ras_mm)) @ affine(np.transpose(steps[:3]), origin)


def _voxels(path: Path) -> Array:
    """The array (x, y, z), or (layer, x, y, z) wherever the header puts the layers' axis."""
    try:
        with itk_reader(path, "Nrrd") as reader:
            return np.asarray(sitk.GetArrayFromImage(reader.Execute())).T
    except RuntimeError as error:
        if re.search("_nrrdEncoding(?!Bzip2)|Skip", str(error)):
            raise damaged("it does not hold the voxels that it declares", path) from error
        raise HipposegError(
            f"is NRRD in a form that ITK does not read ({cause_of(error)}). Save it with gzip "
            "encoding and the `kinds` of its axes, or convert it to NIfTI.",
            path,
        ) from error


def _segments(pairs: dict[str, str], layers: int, path: Path) -> list[Segment]:
    """Before Slicer 4.11, each segment had a layer of its own, with the value 1."""
    named = [found[1] for key in pairs if (found := re.fullmatch(r"Segment(\d+)_Name", key))]
    segments = [
        Segment(
            pairs[f"Segment{n}_Name"],
            int(pairs.get(f"Segment{n}_Layer", 0 if f"Segment{n}_LabelValue" in pairs else n)),
            int(pairs.get(f"Segment{n}_LabelValue", 1)),
        )
        for n in named
    ]
    if any(segment.layer not in range(layers) for segment in segments):
        raise damaged("its header puts a segment in a layer that it does not have", path)
    return segments
