"""One person's scans together: which are one visit, when each was, and how old the person was."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from hipposeg.core.acquisition import ADULT_YEARS, DAYS_A_YEAR, OLDEST_YEARS, Acquisition, AgeBasis
from hipposeg.metadata import labels, timeline
from hipposeg.metadata.dossier import Dossier, Match
from hipposeg.metadata.labels import label_key, label_order
from hipposeg.metadata.matching import NEAR_DAYS, moment_of
from hipposeg.metadata.people import Line
from hipposeg.metadata.timeline import AGE_SLACK_YEARS, STATED

VISIT_HOURS = 4  # scans that are further apart on one day are two visits
DAYS_IN_LABEL = re.compile(r"ses-d(\d{4})")  # as OASIS-3 counts them, from the person's entry
DATE_SLACK_DAYS = 31
CHILD = "This is a child, and the models were trained on adults. Check the mask."
AGENT = "A contrast agent was given, which can move the border. Check the mask."
UNDATED = (
    "The only age is that of another visit, and the time between them is unknown. Give each "
    "visit's date or age."
)
TAKEN_AS_SOON = (
    "Nothing dates this session, so its age and its z are right only if it was within months of "
    "the first. Give each visit's date or age."
)
NO_DATE = "A date of birth gives no age without the scan's date. Give that."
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


def without_unlikely_ages(known: Mapping[Dossier, Acquisition]) -> dict[Dossier, Acquisition]:
    """A session is not taken to be soon after the first if other people's show that it is not."""
    late = {label_key(one.session) for one in known.values() if (one.years_from_first or 0) > 1}

    def checked(one: Acquisition) -> Acquisition:
        if TAKEN_AS_SOON not in one.doubts or label_key(one.session) not in late:
            return one
        doubts = tuple(UNDATED if doubt == TAKEN_AS_SOON else doubt for doubt in one.doubts)
        return replace(one, age_years=None, age_basis=None, doubts=doubts)

    return {scan: checked(one) for scan, one in known.items()}


def _statements(scan: Dossier, is_only_visit: bool = False) -> list[Line]:
    """What is said of a scan, with the last word first and the scan's own at the end."""
    label = scan.session
    lines = [
        line
        if is_of_visit or (is_only_visit and not labels.are_two_visits(line.says.session, label))
        else _as_of_person(line, scan.own)
        for _, line, is_of_visit in scan.matches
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
    # Beside p7_m12.nii, p7.nii is the first visit. Beside p7_bl.nii, it could be any.
    lacks_first = all(labels.years_from_baseline(s.session) != 0 for s in scans if s.session)
    for scan, own in zip(scans, facts, strict=True):
        if scan.session or lacks_first:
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
    planned = [labels.years_apart(aged[0].session, visit.session) or 0 for visit in aged]
    years = timeline.years_between(aged) or planned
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
    first = visits[0].session
    is_first = label_key(session) == label_key(first) and (session or not visits[0].date)
    return (0.0 if is_first else labels.years_apart(first, session)), False


def _since_age(
    match: Match, session: str, since_first: float | None, visits: Sequence[Acquisition]
) -> float | None:
    """The years to a scan from the visit at which a row's age held: the first, unless it says."""
    says = match.line.says
    if says.age_basis == "first":  # of the baseline, which need not be among the visits
        start = visits[0].elapsed_years
        start = labels.years_from_baseline(visits[0].session) if start is None else start
        return None if since_first is None or start is None else start + since_first
    if match.is_of_visit or not (says.session or says.date):
        return since_first
    if not (then := next((visit for visit in visits if _is_about(says, visit)), None)):
        is_other = labels.are_two_visits(says.session, session)
        return labels.years_apart(says.session, session) if is_other else since_first
    if label_key(then.session) == label_key(session):
        return 0.0
    before = _since_first(then, then.session, visits)[0]
    return None if since_first is None or before is None else since_first - before


def _is_about(row: Acquisition, visit: Acquisition) -> bool:
    if row.session and label_key(row.session) == label_key(visit.session):
        return True
    return bool(row.date and visit.date and abs((row.date - visit.date).days) <= NEAR_DAYS)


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
    own = replace(own, participant=scan.participant, person=person, session=scan.session)
    spans = [_since_age(match, scan.session, since, visits or [own]) for match in scan.matches]
    ages = [_age_by(line, own, span) for line, span in zip(lines, [*spans, since], strict=True)]
    age, basis, doubts = _age(own, lines, ages, visits)
    doubts += _of_scan(own, lines, age)
    of_time = [*time_doubts, *_faults("date", lines, [line.says.date for line in lines])]
    # Without dates, the ages are what would have put the visits in order.
    (of_time if visits and not own.date else doubts).extend(_faults("age", lines, ages))
    return replace(
        own,
        age_years=age,
        age_basis=basis,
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
        if first and labels.may_be_soon(own.session):
            return first, "first", [TAKEN_AS_SOON]
        is_born = any(line.born for line in lines)
        return None, None, [UNDATED] if first else [NO_DATE] if is_born else []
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


def _age_by(line: Line, own: Acquisition, since_age: float | None) -> float | None:
    """The age at the scan, according to one statement."""
    says = line.says
    is_stated = says.age_basis in STATED
    if line.born and own.date and not (is_stated and (says.session or line.scan)):
        return round((own.date - line.born).days / DAYS_A_YEAR, 1)
    if is_stated or not says.age_years:
        return says.age_years
    since = since_age if says.elapsed_years is None else says.elapsed_years
    return None if since is None else says.age_years + since


def _age_from_other_visits(own: Acquisition, visits: Sequence[Acquisition]) -> float | None:
    known = []
    for visit in visits:
        exact = timeline.years_between([visit, own])
        years = exact[1] if exact else labels.years_apart(visit.session, own.session)
        if years is not None and visit.age_years:
            known.append((not exact, abs(years), visit.age_years + years))
    return min(known)[-1] if known else None


def _faults(fact: str, lines: Sequence[Line], values: Sequence[object]) -> list[str]:
    """A fault no longer matters once a source that wins has given the fact."""
    last = next((n for n, value in enumerate(values) if value), len(lines))
    return [line.faults[fact] for line in lines[: last + 1] if fact in line.faults]
