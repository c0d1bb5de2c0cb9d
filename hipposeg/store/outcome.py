"""Turn the pipeline's result for one scan into its record, and into its files' contents."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from hipposeg.io.cases import ids_of
from hipposeg.io.files import absolute, digest_of
from hipposeg.store.records import Record

if TYPE_CHECKING:
    from hipposeg.pipeline.result import Result


@dataclass(frozen=True)
class Outcome:
    """What a worker sends back. The record does not yet say where the scan and its mask are."""

    record: Record
    mask: bytes | None = None  # a .nii.gz file
    picture: bytes | None = None  # an SVG file
    extras: Mapping[str, bytes] = field(default_factory=dict)  # .nii.gz files, by their kind
    voxels: bytes | None = None  # see `voxels.pack`


def record_of(result: "Result", scan: Path | None) -> Record:
    """What can be said of a result before any file is made of it."""
    from hipposeg.models.weights import open_weights

    weights = open_weights(result.options.model)
    return Record(
        result.measurement(),
        result.options,
        weights.digest,
        weights.name,
        header=result.scan.acquisition,
        is_located=result.is_located,
        ids=ids_of(absolute(scan)) if scan else {},
    )


def outcome_of(
    result: "Result", scan: Path, content: str | None, extras: Collection[str], picture: bytes
) -> Outcome:
    """`content` is the scan's digest, and `extras` names the images wanted beside the mask."""
    import numpy as np

    from hipposeg.io.formats.nifti import encode
    from hipposeg.store.grids import grid_of, side_digests
    from hipposeg.store.voxels import pack

    record = replace(record_of(result, scan), content=content, grid=grid_of(result.scan))
    if not result.kept_sides:
        return Outcome(record, picture=picture)
    image = result.mask()
    mask, files = encode(image), {kind: encode(result.extra(kind)) for kind in extras}
    voxels = np.asarray(image.dataobj).reshape(result.scan.data.shape)
    record = replace(
        record,
        mask_digest=digest_of(mask),
        sides=side_digests(voxels, result.kept_sides),
        extras={kind: digest_of(file) for kind, file in files.items()},
    )
    return Outcome(record, mask, picture, files, pack(result.add_neighbours(voxels)))
