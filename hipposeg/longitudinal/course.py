"""Follow one person through two or more scans, each compared directly with the first."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hipposeg.core.errors import HipposegError
from hipposeg.core.structures import SIDES
from hipposeg.core.verdict import Cause, Finding, verdict
from hipposeg.longitudinal.conditions import differences, time_doubts
from hipposeg.longitudinal.pair import ScanPair, Step, compare
from hipposeg.longitudinal.result import Change, SideChange, yearly
from hipposeg.longitudinal.visit import Visit, visit_of
from hipposeg.metadata import timeline
from hipposeg.models.backends import shared_model
from hipposeg.pipeline import run as pipeline
from hipposeg.pipeline.options import Options
from hipposeg.pipeline.result import Result


class Measured(NamedTuple):
    change: Change
    last_pair: ScanPair  # the first scan against the last, to be drawn


def measure_change(
    scans: Sequence[Path],
    options: Options,
    years: Sequence[float] | None = None,
    on_segmented: Callable[[Path, Result], None] = lambda path, result: None,
) -> Measured:
    """Segment the scans and measure the change, in the order given.

    `years` holds each scan's time since the first. By default their files give it.
    """
    if len(scans) < 2:
        raise HipposegError("Change needs two scans or more. Give the earliest first.")

    def visits() -> Iterator[Visit]:
        for path in scans:
            result = segmented(path, options)
            on_segmented(path, result)
            yield visit_of(result, path)

    return follow(visits(), years)


def segmented(path: Path, options: Options) -> Result:
    read = pipeline.read(path, options)
    return pipeline.run(read, lambda: shared_model(options.model, options.device))


def follow(visits: Iterable[Visit], years: Sequence[float] | None = None) -> Measured:
    """Measure two or more visits. Given a generator, it holds only two of them at a time.

    `years` takes the place of the visits' own dates.
    """
    later = iter(visits)
    first = next(later)
    named, pairs = [(first.name, first.acquisition)], []
    findings = [*_carried_over(first)]
    for visit in later:
        pairs.append(compare(first, visit))
        named.append((visit.name, visit.acquisition))
        findings += [*_carried_over(visit), *pairs[-1].findings]
    names, facts = zip(*named, strict=True)
    warnings = [*differences(named), *([] if years else time_doubts(named))]
    findings += [Finding("warn", warning) for warning in warnings]
    times: Sequence[Any] = years or timeline.times_of(facts) or ()
    years = years or timeline.years_between(facts)
    if any(after < before for before, after in itertools.pairwise(times)):
        reason = "The scans are not in the order of their dates. The change is in the order given."
        findings.append(Finding("warn", reason))
    findings.sort(key=lambda finding: finding.status != "failed")
    reasons = tuple(dict.fromkeys(finding.reason for finding in findings))
    left, right = (
        _side(side, first, [pair.steps[side] for pair in pairs], years, findings)
        if all(side in pair.steps for pair in pairs)
        else None
        for side in SIDES
    )
    if not left and not right:
        raise HipposegError(f"Neither side is sound in every scan. {' '.join(reasons)}")
    change = Change(
        left,
        right,
        verdict(side.status if side else "failed" for side in (left, right)),
        reasons,
        tuple(names),
        tuple(years) if years else None,
        pairs[-1].halfway.drift_percent,
        pairs[-1].halfway.scale_from,
    )
    return Measured(change, pairs[-1])


def _carried_over(visit: Visit) -> Iterator[Finding]:
    """A scan's own findings, under its name.

    Its motion and noise are only noted, since the comparison measures what they do to the change.
    """
    for finding in visit.findings:
        if finding.cause not in (Cause.MOTION, Cause.NOISE):
            yield Finding(finding.status, f"{visit.name}: {finding.message}", finding.side)
        else:
            yield Finding(
                "ok",
                f"{visit.name}: Motion or noise may put this scan's own volumes over 5% off. "
                "The change in percent allows for that in its interval.",
            )


def _side(
    side: str,
    first: Visit,
    steps: list[Step],
    years: Sequence[float] | None,
    findings: list[Finding],
) -> SideChange:
    last, volume = steps[-1], first.volume_mm3(side)
    warns = any(f.status != "ok" and f.side in (None, side) for f in findings)
    return SideChange(
        percent=last.percent,
        interval=(last.percent - last.margin, last.percent + last.margin),
        mm3=volume * last.percent / 100,
        first_mm3=volume,
        percent_per_year=yearly(last.percent, years),
        course=(0.0, *(step.percent for step in steps)),
        method="images" if last.deformation else "masks",
        status="warn" if warns else "ok",
    )
