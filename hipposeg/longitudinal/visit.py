"""What a comparison needs of one scan."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from hipposeg.core.acquisition import Acquisition
from hipposeg.core.errors import HipposegError
from hipposeg.core.geometry import Volume
from hipposeg.core.verdict import Finding
from hipposeg.longitudinal.halfway import blurred_head
from hipposeg.metadata.account import acquisition_of
from hipposeg.pipeline import quality
from hipposeg.pipeline.intensity import ScaledScan
from hipposeg.pipeline.registration import Registration
from hipposeg.pipeline.result import Result


@dataclass(frozen=True)
class Visit:
    """One segmented scan. `masks` are boolean, in the scan's world, for the sides that have one."""

    name: str
    scaled: ScaledScan
    registration: Registration
    contrast: str | None
    acquisition: Acquisition
    masks: dict[str, Volume]
    findings: list[Finding]

    @cached_property
    def head(self) -> Volume:
        return blurred_head(self.scaled, self.registration.whole.template_to_world)

    def volume_mm3(self, side: str) -> float:
        return int(self.masks[side].data.sum()) * self.masks[side].voxel_mm3


def visit_of(result: Result, path: Path) -> Visit:
    """The scan at `path`, with each side that did not fail. Raises if both failed."""
    masks = {
        side: Volume(found.mask, result.scaled.stored.part(found.box).voxel_to_world)
        for side, found in result.sides.items()
        if result.side_status(side) != "failed"
    }
    if not masks or not result.registration:
        raise HipposegError(" ".join(quality.failures(result.findings)), path)
    return Visit(
        str(path),
        result.scaled,
        result.registration,
        result.contrast,
        acquisition_of(path, result.scan.acquisition),
        masks,
        result.findings,
    )
