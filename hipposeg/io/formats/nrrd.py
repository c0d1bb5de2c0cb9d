"""Read NRRD, attached or detached, and the layers of a 3D Slicer segmentation.

Teem, the format's own library inside SimpleITK, decodes the voxels. It is given only the fields
that say how they are stored, since ITK drops `space units` and refuses some legal geometries.
"""

import bz2
import math
import os
import re
import tempfile
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from hipposeg.core.errors import HipposegError
from hipposeg.core.geometry import Array, affine
from hipposeg.io.formats.itk import itk_reader
from hipposeg.io.formats.text_header import TextHeader, check_data_files, nrrd_header
from hipposeg.io.formats.voxels import not_the_format
from hipposeg.io.scan import (
    Layers,
    Scan,
    Segment,
    check_shape,
    damaged,
    in_colour,
    mm_per_unit,
    no_orientation,
    unsupported,
)

# The format's only spaces with anatomical meaning. It allows each name's initials too.
TO_RAS = {"ras": (1, 1, 1), "las": (-1, 1, 1), "lps": (-1, -1, 1)}
MAX_LAYERS = 64
WIDEST_TYPE_BYTES = 8


def read_nrrd(path: Path, layered: bool) -> Layers:
    """One volume; or, if `layered`, one for each step along an axis that is not in space."""
    header = nrrd_header(path)
    fields = header.fields
    if not {"type", "sizes", "encoding"} <= set(fields):
        with path.open("rb") as file:
            raise not_the_format("NRRD", file.read(64), path)
    sizes = [int(size) for size in fields["sizes"].split()]
    directions = _vectors(fields.get("spacedirections", ""))
    spatial = [axis for axis, step in enumerate(directions) if any(step)] or [*range(len(sizes))]
    others = [axis for axis in range(len(sizes)) if axis not in spatial]
    shape, beyond = ([sizes[axis] for axis in axes] for axes in (spatial, others))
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
    data = _decode(header, sizes, path).transpose(*others, *spatial)
    layers = data.reshape(-1, *shape[:3])
    return Layers([Scan(layer, voxel_to_world) for layer in layers], _segments(header.pairs))


def _vectors(text: str) -> list[list[float]]:
    """ "(1,0,0) none" as [[1, 0, 0], []]. A fourth component, which is time, is dropped."""
    found = re.findall(r"\(([^)]*)\)|none", text, re.IGNORECASE)
    vectors = [[float(part) for part in one.split(",")[:3]] if one else [] for one in found]
    return [vector if np.isfinite(vector).all() else [] for vector in vectors]


def _transform(fields: dict[str, str], steps: list[list[float]], path: Path) -> Array:
    space = fields.get("space", "").lower().replace(" ", "-")
    if "-" in space:
        space = "".join(word[:1] for word in space.split("-"))
    space = space.removesuffix("t")  # the same spaces with time
    if space not in TO_RAS or not steps:
        raise no_orientation("the header names no anatomical space with directions", path)
    written = fields.get("spaceunits", "")
    units = (re.findall(r'"(.*?)"', written) or written.split() or ["mm"] * 3)[:3]
    to_ras_mm = np.multiply(TO_RAS[space], [mm_per_unit(unit, path) for unit in units])
    origin = next(filter(None, _vectors(fields.get("spaceorigin", ""))), [0.0] * 3)
    return affine(np.diag(to_ras_mm)) @ affine(np.transpose(steps[:3]), origin)


def _decode(header: TextHeader, sizes: list[int], path: Path) -> Array:
    """The voxels, with axes in the header's order."""
    check_data_files(header, path)
    fields, files = header.fields, header.data_files or [path]
    storage = {name: fields.get(name.replace(" ", "")) for name in ("type", "endian", "byte skip")}
    encoding = fields["encoding"].lower()
    skipped = int(fields.get("lineskip", 0)) + (0 if header.data_files else header.lines)
    with tempfile.TemporaryDirectory(prefix="hipposeg-") as folder:
        if encoding in ("bz2", "bzip2"):  # which SimpleITK's build of Teem leaves out
            most = math.prod(sizes) * WIDEST_TYPE_BYTES // len(files)
            most += max(int(fields.get("byteskip", 0)), 0)
            files = [
                _unpack(file, skipped, most, Path(folder, f"{n}.raw"))
                for n, file in enumerate(files)
            ]
            encoding, skipped = "raw", 0
        lines = [
            "NRRD0005",
            f"dimension: {len(sizes)}",
            f"sizes: {' '.join(map(str, sizes))}",
            *(f"{name}: {value}" for name, value in storage.items() if value),
            f"encoding: {encoding}",
            f"line skip: {skipped}",
            f"data file: LIST {len(sizes) if len(files) == 1 else header.axes_per_file}".strip(),
            *(str(file.absolute()) for file in files),
        ]
        plain = Path(folder, "voxels.nhdr")
        plain.write_bytes(os.fsencode("\n".join(lines) + "\n"))
        try:
            with itk_reader(plain, "Nrrd") as reader:
                return np.asarray(sitk.GetArrayFromImage(reader.Execute())).T
        except RuntimeError as error:
            cause = str(error).strip().splitlines()[-1].split(": ", 1)[-1]
            if "_nrrdEncoding" in str(error) or "Skip" in str(error):
                raise damaged("it does not hold the voxels that it declares", path) from error
            raise unsupported(f"is NRRD in a form ({cause})", path) from error


def _unpack(file: Path, skipped_lines: int, most_bytes: int, target: Path) -> Path:
    with file.open("rb") as stream:
        for _ in zip(range(skipped_lines), stream, strict=False):
            pass
        target.write_bytes(bz2.open(stream).read(most_bytes + 1))  # noqa: SIM115
    return target


def _segments(pairs: dict[str, str]) -> list[Segment]:
    """Before Slicer 4.11, each segment had a layer of its own, with the value 1."""
    numbers = [found[1] for key in pairs if (found := re.fullmatch(r"Segment(\d+)_Name", key))]
    return [
        Segment(
            pairs[f"Segment{n}_Name"],
            int(pairs.get(f"Segment{n}_Layer", n)),
            int(pairs.get(f"Segment{n}_LabelValue", 1)),
        )
        for n in numbers
    ]
