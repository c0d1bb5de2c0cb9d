"""One scan's way through the product: read, register, crop, segment, restore, check."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import nibabel as nib
import numpy as np

from hipposeg import crop, quality
from hipposeg.errors import HipposegError
from hipposeg.geometry import Array, Volume
from hipposeg.intensity import Head, prepare
from hipposeg.io.nifti import image_like
from hipposeg.io.read import read_image
from hipposeg.io.scan import Scan
from hipposeg.labels import LABELS, PART_LABELS
from hipposeg.quality import Finding
from hipposeg.registration import Registration, register
from hipposeg.segment import Hippocampus, segment

if TYPE_CHECKING:
    from hipposeg.nn.model import Model


@dataclass(frozen=True)
class Options:
    model: Path | None = None
    device: str = "auto"
    tta: bool = False
    force: bool = False
    xform: str | None = None
    series: str | None = None


@dataclass
class Result:
    """As far as the scan got. `sides` is empty if it failed before it reached the network."""

    scan: Scan
    head: Head
    findings: list[Finding]
    registration: Registration | None = None
    sides: dict[str, Hippocampus] = field(default_factory=dict)
    has_parts: bool = False

    @property
    def status(self) -> quality.Status:
        return quality.verdict(finding.status for finding in self.findings)

    @property
    def reasons(self) -> list[str]:
        """Failures first."""
        return [f.reason for f in sorted(self.findings, key=lambda f: f.status != "failed")]

    @property
    def score(self) -> float:
        return quality.score(self.registration, self.sides.values()) if self.registration else 0.0

    @property
    def head_size_mm3(self) -> float | None:
        """None unless nearly all the brain is in view."""
        fit = self.registration
        return fit.head_size_mm3 if fit and fit.whole.seen > quality.WHOLE_BRAIN_SEEN else None

    def gets_mask(self, force: bool) -> bool:
        return bool(self.sides) and (force or self.status != "failed")

    def volume_mm3(self, side: str, part: int | None = None) -> float:
        """The mask's volume, or that of its anterior (0) or posterior (1) part."""
        found = self.sides[side]
        mask = found.mask if part is None else found.mask & (found.parts.argmax(axis=0) == part)
        return int(mask.sum()) * self.scan.voxel_mm3

    def mask(self) -> nib.Nifti1Image:
        return self._image(np.uint8, lambda side, found: found.mask * LABELS[side])

    def probabilities(self) -> nib.Nifti1Image:
        return self._image(np.float32, lambda _, found: np.minimum(found.probability, 1))

    def parts(self) -> nib.Nifti1Image:
        return self._image(
            np.uint8,
            lambda side, found: found.mask * np.take(PART_LABELS[side], found.parts.argmax(0)),
        )

    def _image(self, dtype: type, values: Callable[[str, Hippocampus], Array]) -> nib.Nifti1Image:
        data: Array = np.zeros(self.scan.data.shape, dtype, order="F")
        upright = Volume(data, self.scan.voxel_to_world).upright().data  # a view of `data`
        for side, found in self.sides.items():
            upright[found.box] = np.maximum(upright[found.box], values(side, found))
        return image_like(self.scan, data)


def read(path: Path, options: Options) -> Result:
    """Raises if there is no image to judge. From here on, a fault is a finding."""
    scan = read_image(path, options.xform, options.series)
    findings = [*(Finding("warn", doubt) for doubt in scan.warnings), *quality.of_grid(scan)]
    return Result(scan, prepare(scan, path), findings)


def run(result: Result, load_model: Callable[[], "Model"], options: Options) -> Result:
    """Take a scan from `read` to the end. The model is asked for late: it may still be loading."""
    scan, head = result.scan, result.head
    if result.status == "failed" and not (options.force and quality.is_head_sized(scan, slack=3)):
        return result
    result.registration = register(head)
    result.findings += quality.of_registration(head, result.registration)
    if result.status == "failed" and not options.force:
        return result
    model = load_model()
    result.has_parts = model.has_parts
    result.sides = segment(head, crop.frames(result.registration), model, head.stored, options.tta)
    for side, found in result.sides.items():
        result.findings += quality.of_hippocampus(side, found, head.stored, result.registration)
    return result


def require_mask(result: Result, path: Path, force: bool) -> None:
    if not result.gets_mask(force):
        raise HipposegError(" ".join(quality.failures(result.findings)), path)
