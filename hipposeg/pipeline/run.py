"""One scan's way through the product: read, register, crop, segment, restore, check."""

from collections.abc import Callable
from pathlib import Path

from hipposeg.core.errors import HipposegError
from hipposeg.io.read import read_image
from hipposeg.models.model import Model
from hipposeg.pipeline import crop, quality
from hipposeg.pipeline.intensity import prepare
from hipposeg.pipeline.options import Options
from hipposeg.pipeline.quality import Finding
from hipposeg.pipeline.registration import register
from hipposeg.pipeline.result import Result
from hipposeg.pipeline.segment import segment


def read(path: Path, options: Options) -> Result:
    """Raises if there is no image to judge. From here on, a fault is a finding."""
    scan = read_image(path, options.xform, options.series)
    findings = [*(Finding("warn", doubt) for doubt in scan.warnings), *quality.of_grid(scan)]
    return Result(scan, prepare(scan, path), findings, options)


def run(result: Result, load_model: Callable[[], Model], options: Options) -> Result:
    """Take a scan from `read` to the end. The model is asked for late: it may still be loading."""
    scan, scaled = result.scan, result.scaled
    if result.status == "failed" and not (options.force and quality.is_head_sized(scan, slack=3)):
        return result
    result.registration = register(scaled)
    result.findings += quality.of_registration(scaled, result.registration)
    if result.status == "failed" and not options.force:
        return result
    result.contrast = "t1"
    model = load_model()
    result.has_parts = model.description.has_parts
    result.sides = segment(
        scaled, crop.frames(result.registration), model, scaled.stored, options.tta
    )
    for side, found in result.sides.items():
        findings = quality.of_hippocampus(side, found, scaled.stored, result.registration)
        result.findings += [finding._replace(side=side) for finding in findings]
    return result


def require_mask(result: Result, path: Path, force: bool) -> None:
    if not result.gets_mask(force):
        raise HipposegError(" ".join(quality.failures(result.findings)), path)
