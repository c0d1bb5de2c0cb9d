"""Everything that one person's page says: volumes, their place among controls, and change."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hipposeg.core.acquisition import ADULT_YEARS
from hipposeg.core.errors import HipposegError
from hipposeg.core.geometry import Volume
from hipposeg.core.measurement import Measurement
from hipposeg.core.structures import SIDES, asymmetry
from hipposeg.core.verdict import Status, verdict
from hipposeg.longitudinal.course import follow, segmented
from hipposeg.longitudinal.result import Change
from hipposeg.longitudinal.visit import Visit, visit_of
from hipposeg.models.catalogue import DEFAULT_MODEL, as_begun, edition_of
from hipposeg.models.weights import open_weights
from hipposeg.norms.file import load_norms
from hipposeg.norms.reference import Reference, bundled_reference
from hipposeg.norms.scores import Norms
from hipposeg.pipeline.options import Options
from hipposeg.pipeline.result import Result
from hipposeg.report.corrected import with_mask

AGE_SLACK_YEARS = 1.5  # DICOM gives whole years, rounded down
MOST_SIGNAL_ASYMMETRY = 0.06


@dataclass(frozen=True)
class Patient:
    """One scan's results, with what they are compared with."""

    visit: Visit
    notes: tuple[str, ...]  # such as which DICOM series was chosen
    model_name: str
    age: float | None
    sex: str | None
    measurement: Measurement
    neighbours: dict[tuple[str, str], Volume]  # boolean, by structure and side
    norms: Norms | None
    scores: dict[str, float | str]  # from `Norms.score`; empty without norms
    controls: Norms | Reference | None  # whose asymmetry this person's may be compared with
    change: Change | None
    status: Status
    reasons: tuple[str, ...]

    @property
    def volumes_mm3(self) -> dict[str, float]:
        """The hippocampi that did not fail, by side."""
        return {side: mm3 for side in SIDES if (mm3 := self.measurement.volume_mm3(side))}


def examine(
    scan: Path,
    options: Options,
    age: float | None,
    sex: str | None,
    norms_file: Path | None,
    earlier: Path | None,
    years: Sequence[float] | None,
    on_segmented: Callable[[Path, Result], None],
    mask: Path | None = None,
) -> Patient:
    """Segment `scan`, and compare it with the norms and with an `earlier` scan, where given.

    An age or a sex that is None is taken from DICOM. `years` is as for `measure_change`.
    A corrected `mask` of the scan takes the place of the network's.
    """
    norms = load_norms(norms_file) if norms_file else None
    if norms:  # a model's name means the edition that they were fitted on
        options = replace(options, model=as_begun(options.model or DEFAULT_MODEL, norms.model))
    weights = open_weights(options.model)
    if norms:
        norms.check(weights.digest)
    result = segmented(scan, options)
    on_segmented(scan, result)
    if mask and result.sides:
        result, measurement, masks, of_edit = with_mask(result, mask)
        visit = replace(visit_of(result, scan), name="This scan", masks=masks)
        notes = (*result.scan.notes, f"The hippocampi are those of the corrected mask {mask.name}.")
    else:
        result = replace(result, options=replace(options, partial=True))
        measurement, of_edit, notes = result.measurement(), [], result.scan.notes
        visit = replace(visit_of(result, scan), name="This scan")
    doubts = [*of_edit, *_of_signal(measurement), *_doubts(visit, age, sex)]
    age, sex = age or visit.acquisition.age_years, sex or visit.acquisition.sex
    scores = {}
    if norms:
        norms.check(weights.digest, visit.contrast)
        if not (age and sex):
            raise HipposegError("Norms need the age and the sex. Give --age and --sex.")
        row = {"age_at_scan": age, "sex": sex, "model": weights.digest, "contrast": visit.contrast}
        scores = norms.score(measurement.cells() | row)
        if scores["norms_message"] and not any(f"{side}_z" in scores for side in SIDES):
            doubts.append(f"The norms do not apply. {scores['norms_message']}")
    change, reasons, statuses = None, result.reasons, [result.status]
    if earlier:
        before = segmented(earlier, options)
        on_segmented(earlier, before)
        visits = replace(visit_of(before, earlier), name="The earlier scan"), visit
        change = follow(visits, years).change
        reasons, statuses = list(change.reasons), [result.status, change.status]
    controls = norms or (bundled_reference(weights.digest) if visit.contrast == "t1" else None)
    return Patient(
        visit=replace(visit, name=scan.name or scan.absolute().name),
        notes=notes,
        model_name=edition_of(weights.digest) or weights.name,
        age=age,
        sex=sex,
        norms=norms,
        scores=scores,
        controls=None if age and age < ADULT_YEARS else controls,
        change=change,
        status=verdict([*statuses, measurement.status, "warn" if doubts else "ok"]),
        reasons=(*reasons, *doubts),
        measurement=measurement,
        neighbours={
            key: Volume(found.mask, result.scaled.stored.part(found.box).voxel_to_world)
            for key, found in result.neighbours.items()
            if key in measurement.volumes_mm3
        },
    )


def signal_asymmetry(measurement: Measurement) -> float | None:
    """The left signal less the right, over their mean, if both were measured."""
    signals = measurement.signals
    return asymmetry(signals["left"], signals["right"]) if len(signals) == len(SIDES) else None


def _of_signal(measurement: Measurement) -> Iterator[str]:
    """Unequal brightness is a finding, so it colours this page and not a cohort's verdict."""
    if abs(signal_asymmetry(measurement) or 0) > MOST_SIGNAL_ASYMMETRY:
        dimmer, brighter = sorted(SIDES, key=measurement.signals.__getitem__)
        excess = measurement.signals[brighter] / measurement.signals[dimmer] - 1
        yield (
            f"The {brighter} hippocampus is {excess:.0%} brighter than the {dimmer}. Look at the "
            "slices for sclerosis, a lesion or an artefact."
        )


def _doubts(visit: Visit, age: float | None, sex: str | None) -> Iterator[str]:
    """About the age and the sex that the user gave."""
    if age and age < ADULT_YEARS and not visit.acquisition.age_years:  # else it is said already
        yield "The models were trained on adults, and this is a child. Check the outlines."
    header, advice = visit.acquisition, "Check that this is the right person's scan."
    if age and header.age_years and abs(age - header.age_years) > AGE_SLACK_YEARS:
        yield f"The age is given as {age:g}, but DICOM says {header.age_years:.0f}. {advice}"
    if sex and header.sex and sex != header.sex:
        yield f"The sex is given as {sex}, but DICOM says {header.sex}. {advice}"
