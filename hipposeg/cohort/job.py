"""The work on one scan of a cohort. It writes nothing, so a worker may die at any moment."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hipposeg import __version__
from hipposeg.core.errors import HipposegError
from hipposeg.io.files import digest
from hipposeg.io.formats import source_files
from hipposeg.io.nifti import encode
from hipposeg.models.backends import shared_model
from hipposeg.models.weights import open_weights
from hipposeg.pipeline import run as pipeline
from hipposeg.pipeline.options import Options
from hipposeg.pipeline.result import Result
from hipposeg.pipeline.template import SIDES
from hipposeg.report import overlay

THUMBNAIL_PIXELS = 190
PARTS = ("anterior", "posterior")


@dataclass(frozen=True)
class Job:
    """`name` is the scan as the user gave it, and `mask` a path within the output folder."""

    scan: Path
    name: str
    mask: str


@dataclass(frozen=True)
class Outcome:
    """`fingerprint` is None when there was no verdict, so that a rerun tries again."""

    row: dict[str, Any]
    fingerprint: dict[str, Any] | None = None
    mask: bytes | None = None
    picture: bytes | None = None


def failure(message: str) -> Outcome:
    return Outcome({"status": "failed", "quality": 0.0, "message": message})


def fingerprint(scan: Path, options: Options, model: str) -> dict[str, Any] | None:
    """Everything that a scan's result depends on; None if it cannot be read."""
    try:
        content = digest(source_files(scan))
    except OSError:
        return None
    chosen = {name: getattr(options, name) for name in ("tta", "force", "xform", "series")}
    return {"scan": content, "model": model, "hipposeg": __version__, **chosen}


def process(job: Job, options: Options, model_identity: str) -> Outcome:
    """A fault of the scan becomes a failed row. A fault of the model or the device is raised."""
    model = shared_model(options.model, options.device)
    if open_weights(options.model).digest != model_identity:
        raise HipposegError("A worker has other weights. Install one hipposeg version everywhere.")
    try:
        before = fingerprint(job.scan, options, model_identity)
        result = pipeline.run(pipeline.read(job.scan, options), lambda: model, options)
        row: dict[str, Any] = {"status": result.status, "quality": round(result.score, 3)}
        row["message"] = " ".join(result.reasons)
        picture = overlay.draw(result, THUMBNAIL_PIXELS, "JPEG")
        if not result.gets_mask(options.force):
            return Outcome(row, before, None, picture)
        return Outcome(row | _volumes(result), before, encode(result.mask()), picture)
    except HipposegError as error:
        return failure(f"{Path(error.path or job.scan).name}: {error.cause}")
    except Exception as error:  # one bad scan never stops the rest
        return failure(f"hipposeg broke on this scan ({type(error).__name__}). Please report it.")


def _volumes(result: Result) -> dict[str, float]:
    left, right = (result.volume_mm3(side) for side in SIDES)
    row = {"left_mm3": round(left, 1), "right_mm3": round(right, 1)}
    for side in SIDES if result.has_parts else ():
        for number, part in enumerate(PARTS):
            row[f"{side}_{part}_mm3"] = round(result.volume_mm3(side, number), 1)
    if left + right:
        row["asymmetry"] = round(2 * (left - right) / (left + right), 4)
    if result.head_size_mm3:
        row["head_size_mm3"] = round(result.head_size_mm3)
    return row
