"""The public Python API. `hipposeg` exports all of it; every other module is internal."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import nibabel as nib
from nibabel.spatialimages import SpatialImage

from hipposeg.cohort.choices import Call
from hipposeg.cohort.cohort import Cohort as Cohort
from hipposeg.cohort.keywords import as_list, as_path, as_paths, checked
from hipposeg.core.advice import errors_for_caller, for_caller, row_for_caller, tell
from hipposeg.core.errors import HipposegError
from hipposeg.core.structures import AMYGDALA, HORN
from hipposeg.core.verdict import Status
from hipposeg.io.formats.nifti import check_image_name
from hipposeg.longitudinal.result import Change as Change
from hipposeg.longitudinal.result import SideChange as SideChange
from hipposeg.metadata.account import acquisition_of
from hipposeg.models.backends import shared_model
from hipposeg.models.weights import open_weights
from hipposeg.pipeline import run as pipeline
from hipposeg.pipeline.options import Options
from hipposeg.pipeline.result import Result
from hipposeg.store.columns import COLUMNS, MESSAGE, TABLE_VERSION
from hipposeg.store.decision import Decision
from hipposeg.store.outcome import record_of
from hipposeg.store.owned import check_outputs
from hipposeg.store.single import check_replaceable, save_mask


class Prediction:
    """What `predict` found. The images have the scan's grid and header geometry.

    Volumes are in mm³. With `partial`, that of a failed side is None.
    """

    def __init__(self, result: Result, scan: Path | None) -> None:
        self._result, self._scan = result, scan and scan.absolute()
        self._weights, self._record = open_weights(result.options.model), record_of(result, scan)
        self._names = {"scan": scan and str(scan), "mask": None}
        found = self._record.measurement
        self.status: Status = found.status
        self.reasons: list[str] = [for_caller(reason) for reason in result.reasons]
        self.quality: float = found.quality
        self.left_mm3: float | None = found.volume_mm3("left")
        self.right_mm3: float | None = found.volume_mm3("right")
        self.left_status: Status = found.side_statuses["left"]
        self.right_status: Status = found.side_statuses["right"]
        self.contrast: str | None = found.contrast  # "t1", "t2" or "flair"
        self.head_size_mm3: float | None = found.head_size_mm3
        self.left_amygdala_mm3: float | None = found.volume_mm3("left", AMYGDALA)
        self.right_amygdala_mm3: float | None = found.volume_mm3("right", AMYGDALA)
        self.left_horn_mm3: float | None = found.volume_mm3("left", HORN)
        self.right_horn_mm3: float | None = found.volume_mm3("right", HORN)
        self.left_occupancy: float | None = found.occupancy("left")
        self.right_occupancy: float | None = found.occupancy("right")
        self.icv_mm3: float | None = found.icv_mm3  # the intracranial volume
        self.icv_message: str | None = found.icv_message  # why that is None
        self.motion: float | None = found.motion  # about how far the head moved, in mm
        self.noise: float | None = found.noise  # in percent of white matter's brightness
        self.left_signal: float | None = found.signals.get("left")  # for T2 and FLAIR
        self.right_signal: float | None = found.signals.get("right")

    def __repr__(self) -> str:
        left, right = ("-" if v is None else f"{v:.0f}" for v in (self.left_mm3, self.right_mm3))
        return f"<Prediction {self.status}: left {left}, right {right} mm³>"

    def to_dict(self) -> dict[str, Any]:
        """The cells of this scan's row in a cohort. `mask` is None until the mask is saved."""
        header = self._result.scan.acquisition
        known = acquisition_of(self._scan, header) if self._scan else header
        cells = self._record.cells() | known.cells() | self._names
        cells |= Decision().cells(cells) | {"format_version": TABLE_VERSION, "checks_message": ""}
        return row_for_caller({name: cells.get(name) for name in (*COLUMNS, *MESSAGE)})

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
        self._weights.require(["parts"])
        return self._result.parts()

    @property
    def structures(self) -> nib.Nifti1Image:
        """uint8: the mask, with the amygdalae (18 left, 54 right) and temporal horns (5, 44)."""
        self._weights.require(["structures"])
        return self._result.structures()

    @property
    def icv_mask(self) -> nib.Nifti1Image:
        """uint8: 1 within the cranial cavity. Raises `HipposegError` if `icv_mm3` is None."""
        return self._result.icv_mask()

    @errors_for_caller
    def save(self, path: str | PathLike[str], *, replace_edited: bool = False) -> None:
        """Write the mask as NIfTI with its sidecar, and never over a scan.

        It refuses to replace an edited mask. With `replace_edited`, it keeps a copy of that.
        """
        path, scan = as_path("path", path), self._scan
        check_outputs([path], self._result.options.source(scan).files() if scan else [])
        check_image_name(path)
        check_replaceable(path, replace_edited)
        save_mask(self._result, self._record, path, scan)
        self._names["mask"] = str(path)


@errors_for_caller
def predict(
    scan: str | PathLike[str] | SpatialImage,
    *,
    model: str | PathLike[str] | None = None,
    device: str = "auto",
    tta: bool = False,
    force: bool = False,
    xform: Literal["sform", "qform"] | None = None,
    series: str | int | None = None,
    contrast: Literal["t1", "t2", "flair", "auto"] = "t1",
    partial: bool = False,
) -> Prediction:
    """Segment one scan, given as a path or as a nibabel image.

    The options are those of `hipposeg predict`; `model` is a name or a weights file. Raises
    `HipposegError` if the scan cannot be read, or if it fails and neither `force` nor `partial`
    leaves a mask to give.
    """
    if isinstance(scan, SpatialImage):
        source: Path | SpatialImage = scan
        path = Path(name) if (name := scan.get_filename()) else None
    elif isinstance(scan, str | PathLike):
        source = path = as_path("scan", scan)
    elif isinstance(scan, Iterable) and not hasattr(scan, "ndim"):
        raise HipposegError(
            "predict takes one scan. For several, use hipposeg.Cohort(FOLDER).predict(SCANS)."
        )
    else:
        raise HipposegError(
            f"The scan is a {type(scan).__name__}, which has no place in the world. Give a path or "
            "a nibabel image."
        )
    options = _options(
        model=model,
        device=device,
        tta=tta,
        force=force,
        xform=xform,
        series=series,
        contrast=contrast,
        partial=partial,
    )
    loaded = shared_model(options.model, options.device)
    result = pipeline.run(pipeline.read(source, options), lambda: loaded)
    _tell_notes(path, result)
    pipeline.require_mask(result, path)
    return Prediction(result, path)


@errors_for_caller
def change(
    *scans: str | PathLike[str] | Sequence[str | PathLike[str]],
    dates: Sequence[date | str] | None = None,
    years: float | Sequence[float] | None = None,
    model: str | PathLike[str] | None = None,
    device: str = "auto",
    contrast: Literal["t1", "t2", "flair", "auto"] = "auto",
    xform: Literal["sform", "qform"] | None = None,
    series: str | int | None = "auto",
) -> Change:
    """Measure how one person's hippocampi changed, from the first of the scans to the last.

    The scans are paths, one by one or in a list. The options are those of `hipposeg change`:
    `dates` has one date for each scan, and `years` the time from the first scan to each later one.
    Raises `HipposegError` if a scan fails, or if the scans show two different people.
    """
    from hipposeg.longitudinal.course import measure_change
    from hipposeg.longitudinal.dates import years_given

    paths = [path for scan in scans for path in as_paths("scans", scan)]
    options = _options(model=model, device=device, xform=xform, series=series, contrast=contrast)
    times = years_given(len(paths), as_list("dates", dates), as_list("years", years))
    found = measure_change(paths, options, times, _tell_notes).change
    return replace(found, reasons=tuple(map(for_caller, found.reasons)))


def _options(**keywords: object) -> Options:
    given = checked(keywords)
    return Options(given.get("model"), given.get("device", "auto"), **Call.of(given).given)


def _tell_notes(scan: Path | None, result: Result) -> None:
    for note in result.scan.notes:
        tell(f"{scan}: {note}" if scan else note, "note")
