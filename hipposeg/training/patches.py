"""Cut each pair once into small patches, and keep them on disk so that memory stays flat.

A patch is a 1 mm box in a side's frame, a little larger than the crop, with room to turn it.
"""

import hashlib
import io
import json
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from hipposeg.core.crop_grid import CROP, is_crop
from hipposeg.core.errors import HipposegError
from hipposeg.core.geometry import Array, Volume, bounding_box, centred_grid
from hipposeg.core.structures import NEIGHBOURS, Numbering
from hipposeg.io.files import digest, write_atomic
from hipposeg.io.labels.names import declared_names
from hipposeg.io.labels.read import LabelImage
from hipposeg.io.source import source_files
from hipposeg.models.backends import shared_model
from hipposeg.pipeline import crop, quality
from hipposeg.pipeline.intensity import ScaledScan, prepare
from hipposeg.pipeline.registration import register
from hipposeg.pipeline.segment import View, infer
from hipposeg.training.layouts.labelled_scan import LabelledScan
from hipposeg.training.overlay import Reorientation, check_overlay, find_reorientation
from hipposeg.training.people import fingerprint, voxel_digest
from hipposeg.training.truth import OverlayError, Truth, read_label_images, truths_of

CACHE_VERSION = 3
PATCH_SHAPE = (48, 68, 60)
PATCH_TO_FRAME = centred_grid(PATCH_SHAPE, 1)
# It checks labels and lends its parts. It is frozen, so that a stopped run finds the same pairs.
REFERENCE_MODEL = "decathlon"


class Voxels(NamedTuple):
    """What a patch holds. Labels are soft, from 0 to 255, and have the image's shape (X, Y, Z)."""

    image: Array  # from about 0 to 1
    parts: Array  # (2, X, Y, Z): the anterior and the posterior hippocampus
    has_parts: bool  # if not, only their sum means anything
    neighbours: dict[str, Array]  # those that are labelled
    ignored: Array | None = None  # where the label file has an ignore label


class Patch(NamedTuple):
    file: Path
    side: str
    has_parts: bool
    source: int
    neighbours: tuple[str, ...] = ()  # those that are labelled

    def load(self) -> Voxels:
        with np.load(self.file) as stored:
            image, labels = stored[f"{self.side}.image"], stored[f"{self.side}.labels"]
            neighbours = {name: stored[f"{self.side}.{name}"] for name in self.neighbours}
        return Voxels(image, labels[:2], self.has_parts, neighbours, *labels[2:])


@dataclass(frozen=True)
class Case:
    """A pair that passed its checks."""

    pair: LabelledScan
    scan_digest: str  # of the files
    label_digest: str
    source: int  # counts the `--data` options from 0
    frames: dict[str, Array]  # from each side's own millimetres to the scan's world
    patches: list[Patch]
    voxel_digest: str  # of the scan's voxels, whatever their format
    fingerprints: dict[str, Array]  # of each labelled side of a whole head: see `people`
    readings: list[str]  # in words, how its label files were understood
    reorientation: Reorientation | None  # what it took to lay the label on the scan


class CacheError(HipposegError):
    """The cache cannot be written."""


def prepare_case(
    pair: LabelledScan, source: int, numbering: Numbering | None, folder: Path, keep: bool = True
) -> Case:
    """Check and cut a pair, unless `folder` holds it already. It is stored there only if `keep`."""
    try:
        scan_digest = digest(source_files(pair.scan))
        label_digest = digest(f for label in pair.labels.values() for f in source_files(label))
    except OSError as error:
        raise HipposegError(f"cannot be read ({error.strerror})", error.filename) from error
    file = folder / f"v{CACHE_VERSION}-{scan_digest}-{label_digest}-{_choices(pair, numbering)}.npz"
    if file.exists():
        with np.load(file) as stored:
            arrays = dict(stored)
    else:
        arrays = _cut(pair, numbering)
        if keep:
            buffer = io.BytesIO()
            np.savez(buffer, allow_pickle=False, **arrays)
            try:
                write_atomic(file, buffer.getvalue())
            except HipposegError as error:  # a full disk is no fault of this pair's
                raise CacheError(error.cause, error.path) from error
    about = json.loads(str(arrays["about"]))
    patches = [
        Patch(file, side, parts, source, tuple(n for n in NEIGHBOURS if f"{side}.{n}" in arrays))
        for side, parts in about["has_parts"].items()
    ]
    return Case(
        pair,
        scan_digest,
        label_digest,
        source,
        {side: np.array(frame) for side, frame in about["frames"].items()},
        patches,
        about.get("voxel_digest", scan_digest),
        {p.side: fingerprint(arrays[f"{p.side}.image"]) for p in patches if p.side != CROP},
        about.get("readings", []),
        Reorientation(arrays["turn"], about["turn"]) if "turn" in arrays else None,
    )


def _choices(pair: LabelledScan, numbering: Numbering | None) -> str:
    """For a cache file's name: all that its patches depend on, besides the images themselves."""
    words = [*pair.labels, *(numbering or ())]
    words += [pair.contrast] * (pair.contrast != "t1")
    words += [f"no_{side}" for side in pair.sides_left_out]
    names = [declared_names(label) for label in pair.labels.values()]
    if any(rest := [*names, pair.series, pair.xform, pair.is_reviewed, pair.may_be_reoriented]):
        words.append(hashlib.sha256(json.dumps(rest).encode()).hexdigest()[:8])
    return "-".join(map(str, words))


def _cut(pair: LabelledScan, numbering: Numbering | None) -> dict[str, Array]:
    """The content of a cache file."""
    labels = read_label_images(pair, numbering)
    scan = pair.source.read()
    scaled = prepare(scan, pair.scan)
    views: dict[str, View] = {}
    if is_crop(scan):
        frames = {CROP: crop.own_frame(scan)}
    else:
        frames = _registered_frames(scaled, pair)
        found = infer(scaled, list(frames.values()), shared_model(REFERENCE_MODEL))
        views = dict(zip(frames, found, strict=True))
    reorientation = None
    try:
        truths = _checked_truths(pair, labels, frames, views)
    except OverlayError:
        if not (
            pair.may_be_reoriented and (reorientation := find_reorientation(labels[0], scan, views))
        ):
            raise
        truths = _checked_truths(
            pair, [labels[0].moved(reorientation.world_to_world)], frames, views
        )
    about = {
        "frames": {side: frame.tolist() for side, frame in frames.items()},
        "has_parts": {side: truth.has_parts for side, truth in truths.items()},
        "voxel_digest": voxel_digest(scan),
        "readings": sorted({label.meaning.reading for label in labels}),
        "turn": reorientation.description if reorientation else None,
    }
    arrays = {"about": np.array(json.dumps(about))} | (
        {"turn": reorientation.world_to_world} if reorientation else {}
    )
    for side, truth in truths.items():
        patch = _patch(scaled, truth, frames[side], views.get(side))
        arrays[f"{side}.image"], arrays[f"{side}.labels"] = patch
        grid = frames[side] @ PATCH_TO_FRAME
        for name, share in truth.neighbours_on_grid(side, grid, PATCH_SHAPE).items():
            arrays[f"{side}.{name}"] = in_bytes(share)
    return arrays


def _checked_truths(
    pair: LabelledScan, labels: list[LabelImage], frames: dict[str, Array], views: dict[str, View]
) -> dict[str, Truth]:
    """A reviewer's word is not checked against a model's: an edit may be where the model failed."""
    truths = truths_of(labels, frames, pair.sides_left_out)
    if views and not pair.is_reviewed:
        check_overlay(truths, views)
    return truths


def _patch(
    scaled: ScaledScan, truth: Truth, frame: Array, view: View | None
) -> tuple[Array, Array]:
    """The image and the labels. A ready-made crop, which has no `view`, keeps its own extent."""
    image = crop.cut(scaled, frame, PATCH_SHAPE, 1)
    grid = frame @ PATCH_TO_FRAME
    labels = truth.on_grid(grid, PATCH_SHAPE)
    seen = np.isfinite(image)
    if (labels * seen).sum() < 0.9 * np.count_nonzero(truth.image.data) * truth.image.voxel_mm3:
        raise OverlayError(truth, "it spills out")
    box = (slice(None),) * 3 if view else bounding_box(seen)
    stored = split_into_parts(in_bytes(labels[0]), view) if view else in_bytes(labels)
    if (ignored := truth.ignored_on_grid(grid, PATCH_SHAPE)).any():
        stored = np.stack([*stored, in_bytes(ignored)])
    return windowed(image)[box], stored[:, *box]


def windowed(image: Array) -> Array:
    """The image from about 0 to 1, as float16, and 0 where it was NaN."""
    low, high = np.nanpercentile(image, [0.5, 99.5])
    scaled = np.nan_to_num((image - low) / max(high - low, 1e-6))
    return np.asarray(scaled.clip(0, 1.5), np.float16)


def in_bytes(share: Array) -> Array:
    return np.asarray(np.rint(255 * share), np.uint8)


def split_into_parts(whole: Array, view: View) -> Array:
    """Share a label without parts between both channels, where `view` divides its own mask.

    The view lies in the label's own frame. The loss sees only the channels' sum unless the patch
    is said to have parts.
    """
    anterior, posterior = view.parts
    side_of_border = Volume(ndimage.gaussian_filter(anterior - posterior, 2), crop.CROP_TO_FRAME)
    is_anterior = side_of_border.on_grid(centred_grid(whole.shape, 1), whole.shape) > 0
    return np.stack([whole * is_anterior, whole * ~is_anterior])


def _registered_frames(scaled: ScaledScan, pair: LabelledScan) -> dict[str, Array]:
    """Each side's frame, from the registration that `predict` makes."""
    if not (faults := quality.failures(quality.of_grid(scaled.stored))):
        registration = register(scaled)
        if (contrast := registration.contrast) not in (None, "t1"):
            cause = f"it looks like a {str(contrast).upper()} scan, and training takes T1 scans"
            raise HipposegError(cause, pair.scan)
        # A reviewed mask may be of the sound side alone, beside a tumour or a resection.
        findings = quality.of_registration(scaled, registration)
        faults = quality.failures(f for f in findings if not (pair.is_reviewed and f.side))
        if not faults:
            return crop.frames(registration)
    raise HipposegError(faults[0], pair.scan)
