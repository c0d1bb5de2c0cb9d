"""One person's scans together: which are one visit, when each was, and how old the person was."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from hipposeg.core.acquisition import ADULT_YEARS, DAYS_A_YEAR, OLDEST_YEARS, Acquisition, AgeBasis
from hipposeg.metadata import timeline
from hipposeg.metadata.dossier import Dossier
from hipposeg.metadata.matching import moment_of
from hipposeg.metadata.people import Line
from hipposeg.metadata.timeline import AGE_SLACK_YEARS, STATED, label_key, label_order

VISIT_HOURS = 4  # scans that are further apart on one day are two visits
DAYS_IN_LABEL = re.compile(r"ses-d(\d{4})")  # as OASIS-3 counts them, from the person's entry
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
ONE_MOMENT = "Two visits have one date and time, as after anonymising. Give their true dates."
TOO_LONG = f"The dates span over {timeline.LONGEST_YEARS} years. Check that all are shifted alike."


def acquisitions_of(scans: Sequence[Dossier]) -> list[Acquisition]:
    """The final word on each of one person's scans."""
    is_alone = len(scans) == 1 and len(scans[0].relatives) <= len(scans[0].matches)
    said = [_statements(scan, is_only_visit=is_alone) for scan in scans]
    facts = [_of_visit(lines) for lines in said]
    _label_visits(scans, facts)
    if len({own.sex for own in facts} - {None}) > 1:
        for scan in scans:
            scan.doubts.append(f"This person's scans differ in their sex. {WHOSE}")
    visits = [] if is_alone else _visits(scans, facts)
    if len(visits) < 2:  # then a row about the person is about this visit
        if visits and any(not match.is_of_visit for scan in scans for match in scan.matches):
            said = [_statements(scan, is_only_visit=True) for scan in scans]
            facts = [_of_visit(lines) for lines in said]
        visits = []
    elif _has_one_age(visits):
        for scan in scans:
            scan.doubts.append(SAME_AGE)
        said = [[*map(_as_first_age, lines)] for lines in said]
        facts = [_of_visit(lines) for lines in said]
        visits = [replace(visit, age_years=None, age_basis=None) for visit in visits]
    time_doubts = [*_contradictions(visits, said)] if visits else []
    return [
        _final(scan, scans[0].person, lines, own, visits, time_doubts)
        for scan, lines, own in zip(scans, said, facts, strict=True)
    ]


def _statements(scan: Dossier, is_only_visit: bool = False) -> list[Line]:
    """What is said of a scan, with the last word first and the scan's own at the end."""
    lines = [
        match.line if match.is_of_visit or is_only_visit else _as_of_person(match.line, scan.own)
        for match in scan.matches
    ]
    date, time = moment_of(scan) or (None, None)
    own = scan.own if date == scan.own.date else replace(scan.own, date=date, time=time)
    if days := DAYS_IN_LABEL.fullmatch(scan.session):
        own = replace(own, elapsed_years=int(days[1]) / DAYS_A_YEAR)
    return [*lines, Line("", {}, own)]


def _as_of_person(line: Line, own: Acquisition) -> Line:
    """One row cannot date several visits, nor overrule what a scan says of how it was made."""
    says = replace(
        line.says,
        age_basis="first" if line.says.age_years else None,
        date=None,
        time=None,
        elapsed_years=None,
        device=None,
        contrast_agent=line.says.contrast_agent if own.contrast_agent is None else None,
    )
    faults = {fact: fault for fact, fault in line.faults.items() if fact != "date"}
    return Line(line.participant, line.cells, says, line.scan, faults, line.born)


def _as_first_age(line: Line) -> Line:
    basis: AgeBasis | None = "first" if line.says.age_years else None
    return replace(line, says=replace(line.says, age_basis=basis))


def _of_visit(lines: Sequence[Line]) -> Acquisition:
    """The merged facts, with an age only if one is stated for the visit itself.

    A scan knows its own scanner better than any table does.
    """
    *listed, own = said = [line.says for line in lines]
    if not listed:
        return own
    machine = Acquisition(scanner=own.scanner, tesla=own.tesla)
    return _without_first_age(Acquisition.merged([machine, *said]), said)


def _without_first_age(facts: Acquisition, said: Sequence[Acquisition] = ()) -> Acquisition:
    if facts.age_basis != "first":
        return facts
    stated = next((one for one in said if one.age_basis in STATED), Acquisition())
    return replace(facts, age_years=stated.age_years, age_basis=stated.age_basis)


def _label_visits(scans: Sequence[Dossier], facts: Sequence[Acquisition]) -> None:
    """Scans that have no session are numbered by their time, if there are several times."""
    if len(scans) < 2 or all(scan.session for scan in scans):
        return
    pairs = list(zip(scans, facts, strict=True))
    timed = [(scan, own) for scan, own in pairs if own.date]
    timed = timed or [(scan, own) for scan, own in pairs if timeline.times_of([own])]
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
            said.setdefault(key, []).append(_without_first_age(one))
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
    moments = [(v.date, v.time) for v in dated if v.time and timeline.hours_of(v.time)]
    if len(set(moments)) < len(moments):
        yield ONE_MOMENT
    if not timeline.ages_fit_dates(dated):
        yield AGES_AGAINST_DATES
    # A table may shift all of a person's dates, or correct a header's. Two tables must agree.
    dates = [[line.says.date for line in lines[:-1] if line.says.date] for lines in said]
    shifts = [(own[0] - own[-1]).days for own in dates if len(own) > 1]
    if shifts and max(shifts) - min(shifts) > DATE_SLACK_DAYS:
        yield DATES_DISAGREE


def _since_first(
    own: Acquisition, session: str, visits: Sequence[Acquisition]
) -> tuple[float | None, bool]:
    """The years since the first visit, and whether they are exact enough for a rate."""
    for has in (lambda v: v.date, lambda v: v.elapsed_years is not None, lambda v: v.age_years):
        known = [own, *filter(has, visits)]
        if has(own) and has(visits[0]) and (times := timeline.times_of(known)):
            if years := timeline.years_between(known):
                return abs(min(years)), True
            if not own.date:
                return times[0][0] - min(times)[0], False
    is_first = session and label_key(session) == label_key(visits[0].session)
    return (0.0 if is_first else None), False


def _final(
    scan: Dossier,
    person: str,
    lines: Sequence[Line],
    own: Acquisition,
    visits: Sequence[Acquisition],
    time_doubts: Sequence[str],
) -> Acquisition:
    """There are no `visits` for a person who has only one."""
    since, is_exact = _since_first(own, scan.session, visits) if visits else (0.0, bool(own.date))
    ages = [_age_by(line, own, since) for line in lines]
    age, basis, doubts = _age(own, lines, ages, visits)
    doubts += _of_scan(own, lines, age)
    of_time = [*time_doubts, *_faults("date", lines, [line.says.date for line in lines])]
    # Without dates, the ages are what would have put the visits in order.
    (of_time if visits and not own.date else doubts).extend(_faults("age", lines, ages))
    return replace(
        own,
        age_years=age,
        age_basis=basis,
        participant=scan.participant,
        person=person,
        session=scan.session,
        years_from_first=since if is_exact else None,
        doubts=tuple(dict.fromkeys([*scan.doubts, *doubts])),
        time_doubts=tuple(dict.fromkeys(of_time)),
    )


def _age(
    own: Acquisition,
    lines: Sequence[Line],
    ages: Sequence[float | None],
    visits: Sequence[Acquisition],
) -> tuple[float | None, AgeBasis | None, list[str]]:
    """The age at the scan, its basis, and any doubt of it. `ages` are what the `lines` imply."""
    given = [age for age in ages if age]
    age = given[0] if given else _age_from_other_visits(own, visits)
    if age is None:
        first = next(filter(None, (line.says.age_years for line in lines)), None)
        return (first, "first", [UNDATED]) if first else (None, None, [])
    if not 0 < age <= OLDEST_YEARS:
        return None, None, [f"The dates give an age of {age:.0f}, which nobody has. Check them."]
    doubts = [
        f"The age is taken as {age:.4g}, but another source has {other:.4g}. {WHOSE}"
        for other in given
        if abs(other - age) > AGE_SLACK_YEARS
    ]
    return age, own.age_basis or "reckoned", doubts[:1]


def _of_scan(own: Acquisition, lines: Sequence[Line], age: float | None) -> Iterator[str]:
    if len({line.says.sex for line in lines} - {None}) > 1:
        yield f"The sex is taken as {own.sex}, but another source disagrees. {WHOSE}"
    if len({line.says.tesla for line in lines} - {None}) > 1:
        yield f"The field is taken as {own.tesla:g} T, but another source disagrees. {WHOSE}"
    if age and age < ADULT_YEARS:
        yield CHILD
    if own.contrast_agent:
        yield AGENT


def _age_by(line: Line, own: Acquisition, since_first: float | None) -> float | None:
    """The age at the scan, according to one statement."""
    says = line.says
    is_stated = says.age_basis in STATED
    if line.born and own.date and not (is_stated and (says.session or line.scan)):
        return round((own.date - line.born).days / DAYS_A_YEAR, 1)
    if is_stated or not says.age_years:
        return says.age_years
    since = since_first if says.elapsed_years is None else says.elapsed_years
    return None if since is None else says.age_years + since


def _age_from_other_visits(own: Acquisition, visits: Sequence[Acquisition]) -> float | None:
    spans = [(visit.age_years, timeline.years_between([visit, own])) for visit in visits]
    known = [(abs(years[1]), age + years[1]) for age, years in spans if age and years]
    return min(known)[1] if known else None


def _faults(fact: str, lines: Sequence[Line], values: Sequence[object]) -> list[str]:
    """A fault no longer matters once a source that wins has given the fact."""
    last = next((n for n, value in enumerate(values) if value), len(lines))
    return [line.faults[fact] for line in lines[: last + 1] if fact in line.faults]
