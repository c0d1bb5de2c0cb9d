"""Cut each pair once into small patches, and keep them on disk so that memory stays flat.

A patch is a 1 mm box in a side's frame, a little larger than the crop, with room to turn it.
"""

import io
import json
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from hipposeg.core.errors import HipposegError
from hipposeg.core.geometry import Array, Volume, bounding_box, centred_grid
from hipposeg.io.files import digest, write_atomic
from hipposeg.io.formats import source_files
from hipposeg.io.labels import CROP, Numbering, is_crop
from hipposeg.io.read import read_image
from hipposeg.models.backends import shared_model
from hipposeg.pipeline import crop, quality
from hipposeg.pipeline.intensity import ScaledScan, prepare
from hipposeg.pipeline.registration import register
from hipposeg.pipeline.segment import View, infer
from hipposeg.training.layouts.pair import Pair
from hipposeg.training.truth import check_overlay, read_truth

CACHE_VERSION = 2
PATCH_SHAPE = (48, 68, 60)
# It checks labels and lends its parts. It is frozen, so that a stopped run finds the same pairs.
REFERENCE_MODEL = "decathlon"


class Patch(NamedTuple):
    file: Path
    side: str
    has_parts: bool
    source: int

    def load(self) -> tuple[Array, Array]:
        """The image (X, Y, Z) from about 0 to 1, and soft labels (2, X, Y, Z) from 0 to 255."""
        with np.load(self.file) as stored:
            return stored[f"{self.side}.image"], stored[f"{self.side}.labels"]


@dataclass(frozen=True)
class Case:
    """A pair that passed its checks. `source` counts the `--data` options from 0."""

    pair: Pair
    scan_digest: str
    label_digest: str
    source: int
    frames: dict[str, Array]
    patches: list[Patch]


def prepare_case(
    pair: Pair, source: int, numbering: Numbering | None, folder: Path, keep: bool = True
) -> Case:
    """Check and cut a pair, unless `folder` holds it already. It is stored there only if `keep`."""
    try:
        scan_digest = digest(source_files(pair.scan))
        label_digest = digest(f for label in pair.labels.values() for f in source_files(label))
    except OSError as error:
        raise HipposegError(f"cannot be read ({error.strerror})", error.filename) from error
    choices = "-".join(map(str, [*pair.labels, *(numbering or ())]))
    file = folder / f"v{CACHE_VERSION}-{scan_digest}-{label_digest}-{choices}.npz"
    if file.exists():
        with np.load(file) as stored:
            about = json.loads(str(stored["about"]))
    else:
        arrays = _cut(pair, numbering)
        about = json.loads(str(arrays["about"]))
        if keep:
            buffer = io.BytesIO()
            np.savez(buffer, allow_pickle=False, **arrays)
            try:
                write_atomic(file, buffer.getvalue())
            except HipposegError as error:  # a full disk is no fault of this pair's
                raise CacheError(error.cause, error.path) from error
    frames = {side: np.array(frame) for side, frame in about["frames"].items()}
    patches = [Patch(file, side, parts, source) for side, parts in about["has_parts"].items()]
    return Case(pair, scan_digest, label_digest, source, frames, patches)


class CacheError(HipposegError):
    """The cache cannot be written."""


def _cut(pair: Pair, numbering: Numbering | None) -> dict[str, Array]:
    scan = read_image(pair.scan)
    scaled = prepare(scan, pair.scan)
    frames = (
        {CROP: crop.own_frame(scan)} if is_crop(scan) else _registered_frames(scaled, pair.scan)
    )
    truths = read_truth(pair, frames, numbering)
    views: dict[str, View] = {}
    if CROP not in frames:
        found = infer(scaled, list(frames.values()), shared_model(REFERENCE_MODEL))
        views = dict(zip(frames, found, strict=True))
        check_overlay(truths, views)
    about = {
        "frames": {side: frame.tolist() for side, frame in frames.items()},
        "has_parts": {side: truth.has_parts for side, truth in truths.items()},
    }
    arrays = {"about": np.array(json.dumps(about))}
    for side, truth in truths.items():
        image = crop.cut(scaled, frames[side], PATCH_SHAPE, 1)
        labels = truth.on_grid(frames[side] @ centred_grid(PATCH_SHAPE, 1), PATCH_SHAPE)
        seen = np.isfinite(image)
        if (labels * seen).sum() < 0.9 * np.count_nonzero(truth.image.data) * truth.image.voxel_mm3:
            raise HipposegError("the label does not overlay its scan: it spills out", truth.path)
        box = bounding_box(seen) if side == CROP else (slice(None),) * 3
        low, high = np.percentile(image[seen], [0.5, 99.5])
        windowed = np.nan_to_num((image[box] - low) / max(high - low, 1e-6)).clip(0, 1.5)
        arrays[f"{side}.image"] = windowed.astype(np.float16)
        stored = np.rint(255 * labels[:, *box]).astype(np.uint8)
        arrays[f"{side}.labels"] = _split_into_parts(stored, views[side]) if views else stored
    return arrays


def _split_into_parts(labels: Array, view: View) -> Array:
    """Share a label without parts between both channels, where `view` divides its own mask.

    The loss sees only the channels' sum unless the run borrows these parts.
    """
    anterior, posterior = view.parts
    side_of_border = Volume(ndimage.gaussian_filter(anterior - posterior, 2), crop.CROP_TO_FRAME)
    is_anterior = side_of_border.on_grid(centred_grid(PATCH_SHAPE, 1), PATCH_SHAPE) > 0
    return np.stack([labels[0] * is_anterior, labels[0] * ~is_anterior])


def _registered_frames(scaled: ScaledScan, path: Path) -> dict[str, Array]:
    if not (faults := quality.failures(quality.of_grid(scaled.stored))):
        registration = register(scaled)
        if not (faults := quality.failures(quality.of_registration(scaled, registration))):
            return crop.frames(registration)
    raise HipposegError(faults[0], path)
