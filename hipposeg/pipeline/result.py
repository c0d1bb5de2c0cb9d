"""What the pipeline found in one scan, and the images that can be made of it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import nibabel as nib
import numpy as np

from hipposeg.core.errors import HipposegError
from hipposeg.core.geometry import Array, Volume, transform, voxels_of
from hipposeg.core.measurement import Measurement
from hipposeg.core.structures import (
    HIPPOCAMPUS,
    ICV_MASK,
    LABEL_TABLE,
    LABELS,
    PART_LABELS,
    PARTS,
    SIDES,
)
from hipposeg.core.verdict import Finding, Status, verdict, worst_first
from hipposeg.io.formats.nifti import image_like
from hipposeg.io.scan import Scan
from hipposeg.pipeline import quality
from hipposeg.pipeline.cranium import NOT_DRAWN, Cranium
from hipposeg.pipeline.head_size import head_size_mm3
from hipposeg.pipeline.intensity import ScaledScan
from hipposeg.pipeline.motion import Motion
from hipposeg.pipeline.options import Options
from hipposeg.pipeline.registration import Registration
from hipposeg.pipeline.segment import Hippocampus, Neighbour
from hipposeg.pipeline.signal import measure_signal


@dataclass
class Result:
    """A scan's findings and masks. `sides` is empty if it failed before it reached the network."""

    scan: Scan
    scaled: ScaledScan
    findings: list[Finding]
    options: Options
    contrast: str | None = None  # "t1", "t2" or "flair", once registration has established it
    registration: Registration | None = None
    sides: dict[str, Hippocampus] = field(default_factory=dict)
    has_parts: bool = False
    cranium: Cranium = NOT_DRAWN
    motion: Motion | None = None
    noise: float | None = None

    @property
    def status(self) -> Status:
        return verdict(finding.status for finding in self.findings)

    def side_status(self, side: str) -> Status:
        """The worst of the findings about this side and about the whole scan."""
        if side not in self.sides:
            return "failed"
        return verdict(f.status for f in self.findings if f.side in (None, side))

    def has_failed(self, side: str) -> bool:
        """Whether a check so far has failed this side, or the whole scan."""
        return any(f.status == "failed" and f.side in (None, side) for f in self.findings)

    @property
    def kept_sides(self) -> tuple[str, ...]:
        """The sides that get a mask and a volume.

        That is both, unless the scan failed. Then `force` keeps both all the same, and `partial`
        keeps a side that did not fail itself.
        """
        if self.options.force or self.status != "failed":
            return tuple(self.sides)
        sound = tuple(side for side in self.sides if not self.has_failed(side))
        return sound if self.options.partial else ()

    @property
    def reasons(self) -> list[str]:
        """Every finding in words, worst first."""
        return [finding.message for finding in worst_first(self.findings)]

    @property
    def score(self) -> float:
        return quality.score(self.registration, self.sides.values()) if self.registration else 0.0

    @property
    def head_size_mm3(self) -> float | None:
        """The fitted brain's volume, or None where the fit cannot be trusted to give it."""
        fit = self.registration
        return head_size_mm3(self.scaled, fit, self.cranium) if fit else None

    @property
    def is_located(self) -> bool:
        """Whether a brain of a possible size was found, so that a close view shows no face."""
        fit = self.registration
        return bool(fit and fit.contrast and not fit.is_at_scale_limit)

    def volume_mm3(self, side: str, part: int | None = None) -> float:
        """The mask's volume, or that of its anterior (0) or posterior (1) part."""
        found = self.sides[side]
        if part is None:
            return int(np.count_nonzero(found.mask)) * self.scan.voxel_mm3
        parts = found.parts[:, *voxels_of(found.mask).T].argmax(axis=0)
        return int(np.count_nonzero(parts == part)) * self.scan.voxel_mm3

    def signal(self, side: str) -> float | None:
        """The mask's brightness over grey matter's, for a T2 or a FLAIR."""
        found, fit = self.sides[side], self.registration
        to_world = self.scaled.stored.part(found.box).voxel_to_world
        mask_mm = transform(to_world, voxels_of(found.mask))
        return measure_signal(self.scaled, fit, side, mask_mm) if fit else None

    @property
    def neighbours(self) -> dict[tuple[str, str], Neighbour]:
        """By structure and side: those that are whole, beside a mask that did not fail."""
        return {key: found for key, found in self._drawn_neighbours() if not found.is_cut}

    def measurement(self) -> Measurement:
        """The verdict, and the numbers of the sides that are kept."""
        volumes = {(HIPPOCAMPUS, side): self.volume_mm3(side) for side in self.kept_sides}
        for side in self.kept_sides if self.has_parts else ():
            volumes |= {(part, side): self.volume_mm3(side, n) for n, part in enumerate(PARTS)}
        for key, found in self.neighbours.items():
            volumes[key] = int(found.mask.sum()) * self.scan.voxel_mm3
        findings = worst_first(self.findings) + [Finding("ok", note) for note in self.scan.notes]
        for (name, side), found in self._drawn_neighbours():
            if found.is_cut:
                why = "is cut off by its crop or the field of view, so it has no volume"
                findings.append(Finding("ok", f"The {side} {name} {why}.", side))
        return Measurement(
            status=self.status,
            side_statuses={side: self.side_status(side) for side in SIDES},
            message=" ".join(finding.message for finding in findings),
            findings=tuple(findings),
            contrast=self.contrast,
            quality=self.score,
            motion=self.motion.mm if self.motion else None,
            noise=self.noise,
            signals={side: value for side in self.kept_sides if (value := self.signal(side))},
            head_size_mm3=self.head_size_mm3 if volumes else None,
            icv_mm3=self.cranium.mm3 if volumes else None,
            icv_message=self.cranium.reason if volumes else NOT_DRAWN.reason,
        ).with_volumes(volumes)

    def mask(self) -> nib.Nifti1Image:
        return self._image(np.uint8, lambda side, found: found.mask * LABELS[side])

    def probabilities(self) -> nib.Nifti1Image:
        return self._image(np.float32, lambda _, found: np.minimum(found.probability, 1))

    def parts(self) -> nib.Nifti1Image:
        return self._image(
            np.uint8,
            lambda side, found: found.mask * np.take(PART_LABELS[side], found.parts.argmax(0)),
        )

    def structures(self) -> nib.Nifti1Image:
        """The mask with its `neighbours`."""
        data = np.asarray(self.mask().dataobj).reshape(self.scan.data.shape)
        return image_like(self.scan, self.add_neighbours(data))

    def add_neighbours(self, mask: Array) -> Array:
        """Draw the `neighbours` into the voxels (X, Y, Z) of `mask()`, and return those."""
        upright = Volume(mask, self.scan.voxel_to_world).upright().data  # a view
        for key, found in self.neighbours.items():
            upright[found.box][found.mask & (upright[found.box] == 0)] = LABEL_TABLE[key].number
        return mask

    def icv_mask(self) -> nib.Nifti1Image:
        """1 within the cranial cavity. It raises, with the reason, where that has no volume."""
        if self.cranium.reason:
            raise HipposegError(f"There is no intracranial mask. {self.cranium.reason}")
        mask = self.cranium.mask_on(self.scan.voxel_to_world, self.scan.data.shape)
        return image_like(self.scan, mask.view(np.uint8))

    def extra(self, kind: str) -> nib.Nifti1Image:
        """One of the images that may be saved beside the mask, by its name."""
        return {
            "parts": self.parts,
            "probabilities": self.probabilities,
            "structures": self.structures,
            ICV_MASK: self.icv_mask,
        }[kind]()

    def _drawn_neighbours(self) -> Iterator[tuple[tuple[str, str], Neighbour]]:
        for side in self.kept_sides:
            for name, found in self.sides[side].neighbours.items():
                if not self.has_failed(side):
                    yield (name, side), found

    def _image(self, dtype: type, values: Callable[[str, Hippocampus], Array]) -> nib.Nifti1Image:
        data: Array = np.zeros(self.scan.data.shape, dtype, order="F")
        upright = Volume(data, self.scan.voxel_to_world).upright().data  # a view of `data`
        for side in self.kept_sides:
            found = self.sides[side]
            upright[found.box] = np.maximum(upright[found.box], values(side, found))
        return image_like(self.scan, data)
