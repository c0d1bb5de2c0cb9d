"""The public Python API. `hipposeg` exports all of it; every other module is internal."""

from os import PathLike
from pathlib import Path
from typing import Literal

import nibabel as nib

from hipposeg.core.errors import HipposegError
from hipposeg.io.files import check_outputs
from hipposeg.io.formats import source_files
from hipposeg.io.nifti import write_image
from hipposeg.models.backends import shared_model
from hipposeg.pipeline import run as pipeline
from hipposeg.pipeline.options import Options
from hipposeg.pipeline.result import Result

NO_PARTS = "was not trained on anterior and posterior labels, so it gives no parts."


class Prediction:
    """What `predict` found. The images have the scan's grid and header geometry."""

    def __init__(self, result: Result, inputs: list[Path]) -> None:
        self._result, self._inputs = result, inputs
        self.status: Literal["ok", "warn", "failed"] = result.status
        self.reasons: list[str] = result.reasons
        self.quality: float = result.score
        self.left_mm3: float = result.volume_mm3("left")
        self.right_mm3: float = result.volume_mm3("right")
        self.head_size_mm3: float | None = result.head_size_mm3

    def __repr__(self) -> str:
        return (
            f"<Prediction {self.status}: left {self.left_mm3:.0f}, right {self.right_mm3:.0f} mm³>"
        )

    @property
    def mask(self) -> nib.Nifti1Image:
        """uint8: 17 left, 53 right."""
        return self._result.mask()

    @property
    def probabilities(self) -> nib.Nifti1Image:
        """float32: the probability of hippocampus, on either side."""
        return self._result.probabilities()

    @property
    def parts(self) -> nib.Nifti1Image:
        """uint8: 1 left anterior, 2 left posterior, 3 right anterior, 4 right posterior."""
        if not self._result.has_parts:
            raise HipposegError(f"The model {NO_PARTS}")
        return self._result.parts()

    def save(self, path: str | PathLike[str]) -> None:
        """Write the mask as NIfTI, atomically and never over the scan."""
        check_outputs([Path(path)], self._inputs)
        write_image(self.mask, Path(path))


def predict(
    scan: str | PathLike[str],
    *,
    model: str | PathLike[str] | None = None,
    device: str = "auto",
    tta: bool = False,
    force: bool = False,
    xform: Literal["sform", "qform"] | None = None,
    series: str | None = None,
) -> Prediction:
    """Segment one scan. The options are those of `hipposeg predict`.

    Raises `HipposegError` if the scan cannot be read or, unless `force`, if it fails.
    """
    path, loaded = Path(scan), shared_model(model, device)
    options = Options(model, device, tta, force, xform, series)
    result = pipeline.run(pipeline.read(path, options), lambda: loaded, options)
    pipeline.require_mask(result, path, force)
    return Prediction(result, [file.absolute() for file in source_files(path)])
