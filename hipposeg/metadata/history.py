"""One person's scans together: which are one visit, when each was, and how old the person was."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from hipposeg.core.acquisition import ADULT_YEARS, DAYS_A_YEAR, OLDEST_YEARS, Acquisition
from hipposeg.metadata import timeline
from hipposeg.metadata.dossier import Dossier
from hipposeg.metadata.matching import moment_of
from hipposeg.metadata.people import Line
from hipposeg.metadata.timeline import STATED, label_key, label_order

VISIT_HOURS = 4  # scans that are further apart on one day are two visits
AGE_SLACK_YEARS = 1.5  # ages are often rounded down, and noted some time before the scan
DATE_SLACK_DAYS = 31
CHILD = "This is a child, and the models were trained on adults. Check the mask."
AGENT = "A contrast agent was given, which can move the border. Check the mask."
UNDATED = (
    "The age is that of the first visit, as the time since then is unknown. Give each visit's "
    "date or age."
)
WHOSE = "Check that this is the right person's scan."
SAME_AGE = "The age is the same at visits over a year apart, so it is taken as the first visit's."
AGES_AGAINST_DATES = "The ages and the dates disagree on the time between visits. Check both."
DATES_DISAGREE = "Two sources of dates disagree on the time between visits. Check them."
TOO_LONG = f"The dates span over {timeline.LONGEST_YEARS} years. Check that all are shifted alike."


def acquisitions_of(scans: Sequence[Dossier]) -> list[Acquisition]:
    """The final word on each of one person's scans."""
    said = [_statements(scan) for scan in scans]
    facts = [_of_visit(lines) for lines in said]
    _label_visits(scans, facts)
    if len({own.sex for own in facts} - {None}) > 1:
        for scan in scans:
            scan.doubts.append(f"This person's scans differ in their sex. {WHOSE}")
    visits = _visits(scans, facts)
    if len(visits) < 2:  # then a row about the person is about this visit
        said = [_statements(scan, is_only_visit=True) for scan in scans]
        facts = [_of_visit(lines) for lines in said]
        return [_final(*one, None, []) for one in zip(scans, said, facts, strict=True)]
    if _has_one_age(visits):
        for scan in scans:
            scan.doubts.append(SAME_AGE)
        said = [[*map(_as_first_age, lines)] for lines in said]
        facts = [_of_visit(lines) for lines in said]
        visits = [replace(visit, age_years=None, age_basis=None) for visit in visits]
    time_doubts = [*_contradictions(visits, said)]
    return [
        _final(scan, lines, own, visits, time_doubts)
        for scan, lines, own in zip(scans, said, facts, strict=True)
    ]


def _statements(scan: Dossier, is_only_visit: bool = False) -> list[Line]:
    """What is said of a scan, with the last word first."""
    lines = [
        match.line if match.is_of_visit or is_only_visit else _as_of_person(match.line)
        for match in scan.matches
    ]
    date, time = moment_of(scan) or (None, None)
    own = scan.own if date == scan.own.date else replace(scan.own, date=date, time=time)
    return [*lines, Line("", {}, own)]


def _as_of_person(line: Line) -> Line:
    """One row cannot date several visits."""
    says = replace(line.says, date=None, time=None, elapsed_years=None)
    return _as_first_age(
        replace(line, says=says, faults={k: v for k, v in line.faults.items() if k != "date"})
    )


def _as_first_age(line: Line) -> Line:
    return (
        replace(line, says=replace(line.says, age_basis="first")) if line.says.age_years else line
    )


def _of_visit(lines: Sequence[Line]) -> Acquisition:
    """The merged facts, with an age only if one is stated for the visit itself."""
    said = [line.says for line in lines]
    merged = said[0] if len(said) == 1 else Acquisition.merged(said)
    if merged.age_basis != "first":
        return merged
    stated = next((one for one in said if one.age_basis in STATED), Acquisition())
    return replace(merged, age_years=stated.age_years, age_basis=stated.age_basis)


def _label_visits(scans: Sequence[Dossier], facts: Sequence[Acquisition]) -> None:
    """Scans that have no session are numbered by their time, if there are several times."""
    if len(scans) < 2 or all(scan.session for scan in scans):
        return
    pairs = list(zip(scans, facts, strict=True))
    timed = [pair for pair in pairs if pair[1].date] or [
        p for p in pairs if timeline.times_of(p[1:])
    ]
    times = timeline.times_of([own for _, own in timed]) or []
    visits: list[list[Dossier]] = []
    before = None
    for _, (scan, own) in sorted(zip(times, timed, strict=False), key=lambda pair: pair[0]):
        if before is None or not _is_one_visit(before, own):
            visits.append([])
        visits[-1].append(scan)
        before = own
    taken = {label_key(scan.session) for scan in scans}
    for count, members in enumerate(visits, 1):
        made_up = f"visit-{count}{'b' * (str(count) in taken)}" if len(visits) > 1 else ""
        label = next((scan.session for scan in members if scan.session), made_up)
        for scan in members:
            scan.session = scan.session or label


def _is_one_visit(one: Acquisition, other: Acquisition) -> bool:
    if not one.date:
        return len(set(timeline.times_of([one, other]) or ())) == 1
    if one.date == other.date and one.time and other.time:
        return abs(timeline.hours_of(other.time) - timeline.hours_of(one.time)) < VISIT_HOURS
    return one.date == other.date


def _visits(scans: Sequence[Dossier], facts: Sequence[Acquisition]) -> list[Acquisition]:
    """Every visit that is known of, scanned or not, in the order of their labels."""
    said: dict[object, list[Acquisition]] = {}
    used = set()
    for scan, own in zip(scans, facts, strict=True):
        if scan.session or len(scans) == 1 or not any(other.session for other in scans):
            said.setdefault(label_key(scan.session), []).append(replace(own, session=scan.session))
        used |= {id(match.line.cells) for match in scan.matches}
    for line in {id(line): line for scan in scans for line in scan.relatives}.values():
        one = line.says
        key = label_key(one.session) or one.date or one.elapsed_years
        if id(line.cells) not in used and key is not None:
            said.setdefault(key, []).append(
                replace(one, age_years=None, age_basis=None) if one.age_basis == "first" else one
            )
    merged = (some[0] if len(some) == 1 else Acquisition.merged(some) for some in said.values())
    return sorted(merged, key=lambda visit: label_order(visit.session))


def _has_one_age(visits: Sequence[Acquisition]) -> bool:
    """As in ADNIMERGE, whose every row repeats the age at baseline."""
    aged = [visit for visit in visits if visit.age_years]
    if len(aged) < 2 or len({visit.age_years for visit in aged}) > 1:
        return False
    years = timeline.years_between(aged) or [0]
    return max(years) - min(years) > 1


def _contradictions(visits: Sequence[Acquisition], said: Sequence[list[Line]]) -> Iterator[str]:
    dated = [visit for visit in visits if visit.date]
    if dated and not timeline.years_between(dated):
        yield TOO_LONG
    born = [v.date.toordinal() / DAYS_A_YEAR - v.age_years for v in dated if v.date and v.age_years]
    if born and max(born) - min(born) > AGE_SLACK_YEARS:
        yield AGES_AGAINST_DATES
    # A table may shift all of a person's dates, or correct a header's. Two tables must agree.
    dates = [[line.says.date for line in lines[:-1] if line.says.date] for lines in said]
    shifts = [(own[0] - own[-1]).days for own in dates if len(own) > 1]
    if shifts and max(shifts) - min(shifts) > DATE_SLACK_DAYS:
        yield DATES_DISAGREE


def _since_first(own: Acquisition, visits: Sequence[Acquisition]) -> tuple[float | None, bool]:
    """The years since the first visit, and whether they are exact enough for a rate."""
    for has in (lambda v: v.date, lambda v: v.elapsed_years is not None, lambda v: v.age_years):
        known = [own, *filter(has, visits)]
        if has(own) and has(visits[0]) and (times := timeline.times_of(known)):
            if years := timeline.years_between(known):
                return abs(min(years)), True
            if not own.date:
                return times[0][0] - min(times)[0], False
    is_first = own.session and label_key(own.session) == label_key(visits[0].session)
    return (0.0 if is_first else None), False


def _final(
    scan: Dossier,
    lines: Sequence[Line],
    own: Acquisition,
    visits: Sequence[Acquisition] | None,
    time_doubts: Sequence[str],
) -> Acquisition:
    """`visits` is None for a person who has only one."""
    own = replace(own, session=scan.session)
    since, is_exact = _since_first(own, visits) if visits else (0.0, False)
    ages = [_age_by(line, own, since) for line in lines]
    given = [age for age in ages if age]
    age, basis, doubts = given[0] if given else None, own.age_basis or "reckoned", [*scan.doubts]
    if age and (other := next((a for a in given if abs(a - age) > AGE_SLACK_YEARS), None)):
        doubts.append(f"The age is taken as {age:.4g}, but another source has {other:.4g}. {WHOSE}")
    age = age or _age_from_other_visits(own, visits or [])
    if not age and (first := next(filter(None, (x.says.age_years for x in lines)), None)):
        age, basis = first, "first"
        doubts.append(UNDATED)
    if age is not None and not 0 < age <= OLDEST_YEARS:
        doubts.append(f"The dates give an age of {age:.0f}, which nobody has. Check them.")
        age = None
    if len({line.says.sex for line in lines} - {None}) > 1:
        doubts.append(f"The sex is taken as {own.sex}, but another source disagrees. {WHOSE}")
    if age and age < ADULT_YEARS:
        doubts.append(CHILD)
    if own.contrast_agent:
        doubts.append(AGENT)
    of_age = _faults("age", lines, ages)
    of_time = [*time_doubts, *_faults("date", lines, [line.says.date for line in lines])]
    (doubts if own.date or not visits else of_time).extend(of_age)
    return replace(
        own,
        age_years=age,
        age_basis=basis if age else None,
        participant=scan.participant,
        person=scan.person,
        years_from_first=since if is_exact else None,
        doubts=tuple(dict.fromkeys(doubts)),
        time_doubts=tuple(dict.fromkeys(of_time)),
    )


def _age_by(line: Line, own: Acquisition, since_first: float | None) -> float | None:
    """The age at the scan, according to one statement."""
    age = line.says.age_years
    if age and line.says.age_basis in STATED and (not line.born or line.says.session or line.scan):
        return age
    if line.born and own.date:
        return round((own.date - line.born).days / DAYS_A_YEAR, 1)
    if age and line.says.age_basis in STATED:
        return age
    return age + since_first if age and since_first is not None else None


def _age_from_other_visits(own: Acquisition, visits: Sequence[Acquisition]) -> float | None:
    spans = [(visit.age_years, timeline.years_between([visit, own])) for visit in visits]
    known = [(abs(years[1]), age + years[1]) for age, years in spans if age and years]
    return min(known)[1] if known else None


def _faults(fact: str, lines: Sequence[Line], values: Sequence[object]) -> list[str]:
    """A fault no longer matters once a source that wins has given the fact."""
    last = next((n for n, value in enumerate(values) if value), len(lines))
    return [line.faults[fact] for line in lines[: last + 1] if fact in line.faults]
