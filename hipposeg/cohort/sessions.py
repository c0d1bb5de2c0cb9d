"""Group a cohort's scans by person, choose one for each visit and side, and put them in order."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

from hipposeg.core.structures import SIDES
from hipposeg.core.verdict import Cause, Finding
from hipposeg.io.cases import ADNI_SUBJECT
from hipposeg.metadata import timeline
from hipposeg.metadata.labels import label_key, label_order
from hipposeg.store.entries import Entry

OF_THE_MASK = Cause.EDIT, Cause.UNSURE


@dataclass(frozen=True)
class Course:
    """The scans over which one hippocampus can be followed: one for each visit, earliest first."""

    entries: list[Entry]
    warnings: list[str]  # of visits that are left out, or whose order is a guess
    years: list[float] | None  # since the first

    @property
    def sessions(self) -> list[str]:
        return [entry.row["session"] for entry in self.entries]


@dataclass(frozen=True)
class Person:
    """Someone with several visits."""

    name: str  # see `Acquisition.person`
    scans: list[Entry]  # usable or not, in the order of their sessions' labels
    courses: dict[str, Course]  # by side


def people_of(entries: Iterable[Entry]) -> list[Person]:
    """Everyone with several sessions. The entries are those of the full table."""
    people: dict[str, dict[str, list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for entry in entries:
        if session := entry.row["session"]:
            people[entry.acquisition.person][session].append(entry)
    return [_person(name, people[name]) for name in sorted(people) if len(people[name]) > 1]


def side_status(entry: Entry, side: str) -> str:
    """A side's verdict, after review. A person's correction or acceptance revives a failure."""
    row, edit = entry.row, entry.record.edit
    decision = row[f"{side}_decision"]
    if not entry.mask or entry.problem or decision == "reject" or not row.get(f"{side}_mm3"):
        return "failed"
    is_vouched = decision == "accept" or (edit and side in edit.changed_sides)
    status: str = row[f"{side}_status"]
    if status == "warn" and decision == "accept":
        return "warn" if warnings_of(entry, side) else "ok"
    return "warn" if status == "failed" and is_vouched else status


def warnings_of(entry: Entry, side: str) -> list[Finding]:
    """What was found against a side. An acceptance answers doubts of the mask, not of the scan."""
    answered = OF_THE_MASK if entry.row[f"{side}_decision"] == "accept" else ()
    return [
        finding
        for finding in entry.findings
        if finding.status != "ok" and finding.side in (None, side) and finding.cause not in answered
    ]


def _person(name: str, sessions: dict[str, list[Entry]]) -> Person:
    """Of a session's scans, a side takes a usable one of the protocol that most sessions have."""
    sessions = {label: sessions[label] for label in sorted(sessions, key=label_order)}
    kinds = {e.name: _protocol(e) for scans in sessions.values() for e in scans}
    usage = Counter(kind for scans in sessions.values() for kind in {kinds[e.name] for e in scans})

    def rank(entry: Entry) -> tuple[object, ...]:
        statuses, kind = [side_status(entry, side) for side in SIDES], kinds[entry.name]
        is_less_fit = bool(entry.acquisition.contrast_agent), entry.row["contrast"] != "t1"
        left_out = sum(not entry.row[f"{side}_include"] for side in SIDES)
        failed, warned = statuses.count("failed"), statuses.count("warn")
        return -usage[kind], is_less_fit, failed, str(kind), left_out, warned, entry.name

    courses = {}
    for side in SIDES:
        entries, warnings = [], []
        for label, scans in sessions.items():
            if usable := [entry for entry in scans if side_status(entry, side) != "failed"]:
                entries.append(min(usable, key=rank) if len(usable) > 1 else usable[0])
            else:
                warnings.append(_why_left_out(label, side, scans))
        courses[side] = _in_order(entries, warnings)
    return Person(name, [entry for scans in sessions.values() for entry in scans], courses)


def _why_left_out(label: str, side: str, scans: Sequence[Entry]) -> str:
    is_whole = all(side_status(entry, one) == "failed" for entry in scans for one in SIDES)
    is_rejected = any(entry.row[f"{side}_decision"] == "reject" for entry in scans)
    what, why = "scan" if is_whole else f"{side} side", "was rejected" if is_rejected else "failed"
    return f"{label} is left out, as its {what} {why}."


def _in_order(entries: list[Entry], warnings: list[str]) -> Course:
    """By time where that is known of every visit. Otherwise they stay in their labels' order."""
    if len(entries) < 2:
        return Course(entries, warnings, None)
    if times := timeline.times_of([entry.acquisition for entry in entries]):
        entries = [entries[n] for n in sorted(range(len(entries)), key=times.__getitem__)]
    visits = [entry.acquisition for entry in entries]
    labels = [entry.row["session"] for entry in entries]
    if not times or len(set(times)) < len(times):
        known = [visit for visit in visits if timeline.times_of([visit])]
        partly = timeline.times_of(known) or []
        is_numbered = len({re.sub(r"\d+", "0", label_key(label)) for label in labels}) == 1
        if (
            not is_numbered
            or partly != sorted(partly)
            or len({*map(label_key, labels)}) < len(labels)
        ):
            guess = f"The order {', '.join(labels)} is a guess from the labels."
            warnings = [*warnings, f"{guess} Give each session's date, as acq_time."]
    return Course(entries, warnings, timeline.years_between(visits))


def _protocol(entry: Entry) -> Hashable:
    """What like scans share: the file's name less its ids and numbers, and how it was acquired."""
    name, known = entry.source.path.name.partition(".")[0], entry.acquisition
    if name.startswith("sub-"):
        name = re.sub(r"(sub|ses|run)-[^_]*_", "", name)
    else:
        name = ADNI_SUBJECT.sub("", name).replace(known.participant, "").replace(known.session, "")
        name = re.sub(r"[\W_]*[A-Z]?\d{3,}", "", name)
    return name, entry.row["contrast"], bool(known.contrast_agent), known.tesla
