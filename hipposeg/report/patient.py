"""Everything that one person's page says: volumes, their place among controls, and change."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hipposeg.change.course import follow, segmented
from hipposeg.change.dates import years_in_bids
from hipposeg.change.result import Change
from hipposeg.change.visit import Visit, visit_of
from hipposeg.core.errors import HipposegError
from hipposeg.core.verdict import Status, verdict
from hipposeg.models.catalogue import DEFAULT_MODEL, as_begun
from hipposeg.models.weights import open_weights
from hipposeg.norms.person import ADULT_YEARS, HEAD_SIZE, ICV
from hipposeg.norms.reference import Reference, bundled_reference
from hipposeg.norms.scores import Norms, load_norms
from hipposeg.pipeline.options import Options
from hipposeg.pipeline.result import Result

AGE_SLACK_YEARS = 1.5  # DICOM gives whole years, rounded down


@dataclass(frozen=True)
class Patient:
    """One scan's results. `volumes_mm3` has the sides that did not fail."""

    visit: Visit
    notes: tuple[str, ...]  # such as which DICOM series was chosen
    model_name: str
    age: float | None
    sex: str | None
    volumes_mm3: dict[str, float]
    heads_mm3: dict[str, float | None]  # the intracranial volume and the head size, by column
    icv_message: str | None
    norms: Norms | None
    scores: dict[str, float | str]  # from `Norms.score`; empty without norms
    controls: Norms | Reference | None  # whose asymmetry this person's may be compared with
    change: Change | None
    status: Status
    reasons: tuple[str, ...]


def examine(
    scan: Path,
    options: Options,
    age: float | None,
    sex: str | None,
    norms_file: Path | None,
    earlier: Path | None,
    years: Sequence[float] | None,
    on_segmented: Callable[[Path, Result], None],
) -> Patient:
    """Segment `scan`, and compare it with the norms and with an `earlier` scan, where given.

    An age or a sex that is None is taken from DICOM. `years` is as for `measure_change`.
    """
    norms = load_norms(norms_file) if norms_file else None
    if norms:  # a model's name means the edition that they were fitted on
        options = replace(options, model=as_begun(options.model or DEFAULT_MODEL, norms.model))
    weights = open_weights(options.model)
    if norms:
        norms.check(weights.digest)
    result = segmented(scan, options)
    on_segmented(scan, result)
    visit = replace(visit_of(result, scan), name="This scan")
    doubts = list(_doubts(visit, age, sex))
    age, sex = age or visit.acquisition.age_years, sex or visit.acquisition.sex
    volumes = {side: visit.volume_mm3(side) for side in visit.masks}
    heads, scores = {ICV: result.cranium.mm3, HEAD_SIZE: result.head_size_mm3}, {}
    if norms:
        norms.check(weights.digest, visit.contrast)
        if not (age and sex):
            raise HipposegError("Norms need the age and the sex. Give --age and --sex.")
        row = {"age": age, "sex": sex, "model": weights.digest, "contrast": visit.contrast}
        sizes = {f"{side}_mm3": mm3 for side, mm3 in volumes.items()}
        scores = norms.score(row | sizes | heads)
        if scores["norms_message"] and not any(f"{side}_z" in scores for side in volumes):
            doubts.append(f"The norms do not apply. {scores['norms_message']}")
    change, reasons, statuses = None, result.reasons, [result.status]
    if earlier:
        before = segmented(earlier, options)
        on_segmented(earlier, before)
        visits = replace(visit_of(before, earlier), name="The earlier scan"), visit
        change = follow(visits, years or years_in_bids([earlier, scan])).change
        reasons, statuses = list(change.reasons), [result.status, change.status]
    controls = norms or (bundled_reference(weights.digest) if visit.contrast == "t1" else None)
    return Patient(
        visit=replace(visit, name=scan.name or scan.absolute().name),
        notes=result.scan.notes,
        model_name=weights.name,
        age=age,
        sex=sex,
        volumes_mm3=volumes,
        heads_mm3=heads,
        icv_message=result.cranium.reason,
        norms=norms,
        scores=scores,
        controls=None if age and age < ADULT_YEARS[0] else controls,
        change=change,
        status=verdict([*statuses, "warn" if doubts else "ok"]),
        reasons=(*reasons, *doubts),
    )


def _doubts(visit: Visit, age: float | None, sex: str | None) -> Iterator[str]:
    """About the age and the sex that the user gave."""
    if age and age < ADULT_YEARS[0] and not visit.acquisition.age_years:  # else it is said already
        yield "The models were trained on adults, and this is a child. Check the outlines."
    header, advice = visit.acquisition, "Check that this is the right person's scan."
    if age and header.age_years and abs(age - header.age_years) > AGE_SLACK_YEARS:
        yield f"The age is given as {age:g}, but DICOM says {header.age_years:.0f}. {advice}"
    if sex and header.sex and sex != header.sex:
        yield f"The sex is given as {sex}, but DICOM says {header.sex}. {advice}"
