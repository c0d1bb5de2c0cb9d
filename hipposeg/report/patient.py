"""Everything that one person's page says: volumes, their place among controls, and change."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from hipposeg.core.acquisition import ADULT_YEARS, Acquisition
from hipposeg.core.errors import HipposegError
from hipposeg.core.geometry import Volume
from hipposeg.core.measurement import Measurement
from hipposeg.core.structures import SIDES, asymmetry
from hipposeg.core.verdict import Status, verdict
from hipposeg.core.wording import some_of
from hipposeg.longitudinal.course import follow, segmented
from hipposeg.longitudinal.result import Change
from hipposeg.longitudinal.visit import Visit, visit_of
from hipposeg.metadata.history import AGENT, CHILD
from hipposeg.models.catalogue import DEFAULT_MODEL, ModelChoice, as_begun, edition_of
from hipposeg.models.weights import open_weights
from hipposeg.norms.person import Row, text_in
from hipposeg.norms.reference import Reference, bundled_reference
from hipposeg.norms.scores import Norms
from hipposeg.norms.sites import SITE, cells_in, site_name
from hipposeg.pipeline.options import Options
from hipposeg.pipeline.result import Result
from hipposeg.report.corrected import with_mask
from hipposeg.store.entries import Entry

AGE_SLACK_YEARS = 1.5  # DICOM gives whole years, rounded down
MOST_SIGNAL_ASYMMETRY = 0.06


class PageScan(NamedTuple):
    """A scan to put on the page, with what a cohort knows of it."""

    path: Path
    options: Options
    mask: Path | None = None  # it takes the place of the network's
    entry: Entry | None = None  # of a cohort's full table
    is_recognised: bool = True  # False if only the mask is known to be the entry's


class Stated(NamedTuple):
    """What the user says of the person. The scan's own account fills in the rest."""

    age: float | None = None
    sex: str | None = None
    site: str | None = None


class Placing(NamedTuple):
    """A person among the controls."""

    scores: dict[str, float | str]  # from `Norms.score`
    of_site: Norms | None = None  # those that gave the scores
    site: str | None = None  # such as `site Leeds`, if the norms have several


class _Seen(NamedTuple):
    visit: Visit
    result: Result
    measurement: Measurement
    doubts: list[str]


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
    placing: Placing  # without norms, it has no scores
    controls: Norms | Reference | None  # whose asymmetry this person's may be compared with
    change: Change | None
    status: Status
    reasons: tuple[str, ...]

    @property
    def volumes_mm3(self) -> dict[str, float]:
        """The hippocampi that did not fail, by side."""
        return {side: mm3 for side in SIDES if (mm3 := self.measurement.volume_mm3(side))}


def examine(
    scan: PageScan,
    stated: Stated,
    norms: Norms | None,
    earlier: PageScan | None,
    years: Sequence[float] | None,
    on_segmented: Callable[[Path, Result], None],
) -> Patient:
    """Segment `scan`, and compare it with the norms and with an `earlier` scan, where given.

    `years` is as for `measure_change`.
    """
    model = scan.options.model
    if norms:  # a model's name means the edition that they were fitted on
        model = as_begun(model or DEFAULT_MODEL, norms.model)
    weights = open_weights(model)
    if norms:
        norms.check(weights.digest)
    visit, result, measurement, doubts = _see(scan, "This scan", model, on_segmented)
    doubts += [*_of_signal(measurement), *_of_person(visit, result.scan.acquisition, stated)]
    age, sex = stated.age or visit.acquisition.age_years, stated.sex or visit.acquisition.sex
    placing = Placing({})
    if norms:
        norms.check(weights.digest, visit.contrast)
        # A cohort's row has the study's own name for the scanner, which is the one that norms know.
        row = visit.acquisition.cells() | (scan.entry.row if scan.entry else {})
        row |= measurement.cells() | {"age_at_scan": age and round(age, 2)}
        row |= {"sex": sex, "model": weights.digest, "contrast": visit.contrast}
        placing = _place(norms, row, stated.site, doubts)
    change, reasons, statuses = None, result.reasons, [result.status]
    if earlier:
        before = _see(earlier, "The earlier scan", model, on_segmented)
        doubts += [f"{before.visit.name}: {doubt}" for doubt in before.doubts]
        change = follow((before.visit, visit), years).change
        reasons = list(change.reasons)
        # A side that has no change because it was rejected has not failed.
        kept = [side for side in SIDES if side not in _rejected(scan) + _rejected(earlier)]
        statuses += [own.status if (own := getattr(change, side)) else "failed" for side in kept]
    reference = bundled_reference(weights.digest) if visit.contrast == "t1" else None
    notes = result.scan.notes
    if scan.mask and result.sides:
        kind = (
            "mask" if scan.entry and scan.entry.mask and not scan.entry.edited else "corrected mask"
        )
        notes = (*notes, f"The hippocampi are those of the {kind} {scan.mask.name}.")
    return Patient(
        visit=replace(visit, name=scan.path.name or scan.path.absolute().name),
        notes=notes,
        model_name=edition_of(weights.digest) or weights.name,
        age=age,
        sex=sex,
        norms=norms,
        placing=placing,
        controls=None if age and age < ADULT_YEARS else placing.of_site or reference,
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


def _see(
    scan: PageScan, name: str, model: ModelChoice, on_segmented: Callable[[Path, Result], None]
) -> _Seen:
    """Segment a scan, and take in its corrected mask, its row and its reviewer's decisions."""
    options = replace(scan.options, model=model)
    rejected = _rejected(scan)
    if len(rejected) == len(SIDES):
        raise HipposegError("was rejected in review. Withdraw that, or give another.", scan.path)
    result = segmented(scan.path, options)
    on_segmented(scan.path, result)
    if scan.mask and result.sides:
        result, measurement, masks, doubts = with_mask(result, scan.mask)
        visit = replace(visit_of(result, scan.path), masks=masks)
    else:
        result = replace(result, options=replace(options, partial=True))
        measurement, doubts, visit = result.measurement(), [], visit_of(result, scan.path)
    masks = {side: mask for side, mask in visit.masks.items() if side not in rejected}
    if not masks:
        raise HipposegError("has no side that neither failed nor was rejected.", scan.path)
    volumes = {key: mm3 for key, mm3 in measurement.volumes_mm3.items() if key[1] not in rejected}
    doubts += [f"The {side} side was rejected in review, and is left out." for side in rejected]
    if scan.entry and not scan.is_recognised:
        doubts.append(
            f"The mask, the age and the site are those of {scan.entry.source.path.name}, which is "
            "not this file. Check that it is the same scan."
        )
    known = scan.entry.acquisition if scan.entry else visit.acquisition
    visit = replace(visit, name=name, masks=masks, acquisition=known)
    return _Seen(visit, result, measurement.with_volumes(volumes), doubts)


def _rejected(scan: PageScan) -> list[str]:
    row = scan.entry.row if scan.entry else {}
    return [side for side in SIDES if row.get(f"{side}_decision") == "reject"]


def _place(norms: Norms, known: Row, site: str | None, doubts: list[str]) -> Placing:
    """Score a row at the `site` that the user names, or else at its own. Adds to `doubts`."""
    if not (known["age_at_scan"] and known["sex"]):
        raise HipposegError(
            f"Norms need the age and the sex. Give --age and --sex. {known['metadata_message']}"
        )
    row = norms.placed_at(site, known) if site else known
    names = some_of([one.name for one in norms.sites] or norms.origin.get(SITE, []), 10)
    if norms.by and not any(text_in(row, column) for column in norms.by):
        raise HipposegError(f"These norms need the {norms.site_in_words}. Give --site: {names}.")
    scores = norms.score(row)
    if not any(f"{side}_z" in scores for side in SIDES):
        doubts.append(f"The norms do not apply. {scores['norms_message']}")
    try:
        of_site = norms.at(row)
    except HipposegError:
        doubts += [f"If this scan is from one of {names}, say so with --site."] * bool(names)
        return Placing(scores)
    with suppress(HipposegError):
        if norms.at(known) is not of_site:
            theirs = site_name(norms.by, cells_in(known, norms.by))
            doubts.append(f"The site is given as {site}, but the study's files say {theirs}.")
    return Placing(scores, of_site, site_name(norms.by, cells_in(row, norms.by)) or None)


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


def _of_person(visit: Visit, header: Acquisition, stated: Stated) -> Iterator[str]:
    """Doubts about who was scanned. The scan's own findings already have those of its `header`."""
    known, advice = visit.acquisition, "Check that this is the right person's scan."
    doubts = [*known.doubts, *[CHILD] * bool(stated.age and stated.age < ADULT_YEARS)]
    said = [CHILD] * header.is_of_child + [AGENT] * bool(header.contrast_agent)
    yield from (doubt for doubt in dict.fromkeys(doubts) if doubt not in said)
    if stated.age and known.age_years and abs(stated.age - known.age_years) > AGE_SLACK_YEARS:
        source = "DICOM says" if known.age_years == header.age_years else "the study's files say"
        yield f"The age is given as {stated.age:g}, but {source} {known.age_years:.0f}. {advice}"
    if stated.sex and known.sex and stated.sex != known.sex:
        source = "DICOM says" if known.sex == header.sex else "the study's files say"
        yield f"The sex is given as {stated.sex}, but {source} {known.sex}. {advice}"
