"""One scan's way through the product: read, register, crop, segment, restore, check."""

import logging
from collections.abc import Callable
from pathlib import Path

from nibabel.spatialimages import SpatialImage

from hipposeg.core.errors import HipposegError
from hipposeg.io.read import read_image
from hipposeg.models.model import Model
from hipposeg.models.weights import open_weights
from hipposeg.pipeline import crop, quality
from hipposeg.pipeline.checks.artefacts import of_motion, of_noise
from hipposeg.pipeline.checks.model import of_model
from hipposeg.pipeline.checks.scan import is_head_sized
from hipposeg.pipeline.checks.stripping import of_stripping
from hipposeg.pipeline.cranium import measure_cranium
from hipposeg.pipeline.intensity import prepare
from hipposeg.pipeline.motion import measure_motion
from hipposeg.pipeline.noise import measure_noise
from hipposeg.pipeline.options import Options
from hipposeg.pipeline.registration import register
from hipposeg.pipeline.result import Result
from hipposeg.pipeline.segment import segment

logger = logging.getLogger(__name__)


def check_options(options: Options) -> None:
    """Raise if the model cannot take the contrast that was asked for, unless `force` is set."""
    if options.contrast != "auto" and not options.force:
        for finding in of_model(options.model, options.contrast):
            raise HipposegError(finding.reason)


def read(source: Path | SpatialImage, options: Options) -> Result:
    """Open a scan. This raises if there is no image to judge; a later fault is a finding."""
    check_options(options)
    path = source if isinstance(source, Path) else None
    logger.info("Reading %s", path or "an image in memory")
    scan = read_image(source, options.xform, options.series, options.contrast)
    scaled = prepare(scan, path)
    return Result(scan, scaled, list(quality.of_scan(scan, scaled)), options)


def run(result: Result, load_model: Callable[[], Model]) -> Result:
    """Take a scan from `read` to the end. The model is asked for late: it may still be loading."""
    scan, scaled, options = result.scan, result.scaled, result.options
    if result.status == "failed" and not (options.force and is_head_sized(scan, slack=3)):
        return result
    result.registration = fit = register(scaled, options.contrast)
    result.contrast = fit.contrast
    logger.info("Registered: contrast %s, r² %.2f round the worse side", fit.contrast, fit.worst_r2)
    result.findings += quality.of_registration(scaled, fit, options.contrast)
    if fit.contrast and options.contrast in (fit.contrast, "auto"):
        result.findings += of_model(options.model, fit.contrast)
        result.findings += quality.of_image(scan, fit)
        result.motion, result.noise = measure_motion(fit), measure_noise(scaled, fit)
        result.findings += [*of_motion(result.motion), *of_noise(result.noise, scan.voxel_mm3)]
    if not options.force and all(result.has_failed(side) for side in fit.sides):
        return result
    model = load_model()
    result.cranium = measure_cranium(fit)
    logger.info("Drew the cranial cavity. %s", result.cranium.reason or "It can be measured.")
    result.findings += of_stripping(fit, result.cranium)
    logger.info("Segmenting both sides")
    result.has_parts = model.description.has_parts
    result.sides = segment(scaled, crop.frames(fit), model, scaled.stored, options.tta)
    levels = open_weights(options.model).warning_levels
    for side, found in result.sides.items():
        result.findings += quality.of_hippocampus(side, found, scan.upright(), fit, levels)
    logger.info("Checked: %s", result.status)
    return result


def require_mask(result: Result, path: Path | None) -> None:
    """Raise with the reasons for failing, unless at least one side gets a mask."""
    if not result.kept_sides:
        reasons = quality.failures(result.findings)
        reasons += [
            f"--partial keeps the {side} side."
            for side in result.sides
            if not result.has_failed(side)
        ]
        raise HipposegError(" ".join(reasons), path)
