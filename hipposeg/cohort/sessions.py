"""Group a cohort's scans by person, choose one scan for each session, and put them in order."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from hipposeg.core.structures import SIDES
from hipposeg.longitudinal.dates import years_in_bids
from hipposeg.store.entries import Entry

FIRST_WORDS = re.compile(r"ses-(scr|sc\b|base|bl\b|pre|init|before)", re.IGNORECASE)


@dataclass(frozen=True)
class Visits:
    """One person's usable scans, one for each session, and what the user should know of them."""

    participant: str
    entries: list[Entry]
    warnings: list[str]
    years: list[float] | None = None  # since the first; set by `in_order`

    @property
    def sessions(self) -> list[str]:
        return [entry.row["session"] for entry in self.entries]


def visits_of(entries: Iterable[Entry]) -> list[Visits]:
    """Everyone with several sessions. The entries' rows must have each side's decision."""
    people: dict[str, dict[str, list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for entry in entries:
        if entry.row["session"]:
            people[entry.row["participant_id"]][entry.row["session"]].append(entry)
    return [_chosen(name, people[name]) for name in sorted(people) if len(people[name]) > 1]


def side_statuses(entry: Entry) -> dict[str, str]:
    """Each side's verdict, after review. A person's correction or acceptance revives a failure."""
    row, edit = entry.row, entry.record.edit
    if not entry.mask or entry.problem:
        return dict.fromkeys(SIDES, "failed")
    statuses = {side: row[f"{side}_status"] for side in SIDES}
    for side in SIDES:
        decision = row[f"{side}_decision"]
        is_vouched = decision == "accept" or (edit and side in edit.changed_sides)
        if decision == "reject" or not row.get(f"{side}_mm3"):
            statuses[side] = "failed"
        elif statuses[side] == "failed" and is_vouched:
            statuses[side] = "warn"
    return statuses


def in_order(visits: Visits) -> Visits:
    """By date where BIDS gives every date, and else by the sessions' labels."""
    entries = sorted(visits.entries, key=lambda entry: _label_key(entry.row["session"]))
    if years := years_in_bids([entry.source.path for entry in entries]):
        order = sorted(range(len(entries)), key=years.__getitem__)
        since_first = [years[i] - min(years) for i in order]
        return replace(visits, entries=[entries[i] for i in order], years=since_first)
    visits = replace(visits, entries=entries)
    if len({re.sub(r"\d+", "0", label) for label in visits.sessions}) == 1:
        return visits
    guess = (
        f"The order {', '.join(visits.sessions)} is a guess from the labels. Give each session an "
        f"acq_time in {visits.participant}_sessions.tsv."
    )
    return replace(visits, warnings=[*visits.warnings, guess])


def _chosen(participant: str, sessions: dict[str, list[Entry]]) -> Visits:
    """Of a session's scans: the soundest sides, then the protocol that most sessions have."""
    protocols = Counter(kind for scans in sessions.values() for kind in {*map(_protocol, scans)})

    def rank(entry: Entry) -> tuple[int, int, str, int, str]:
        statuses, protocol = list(side_statuses(entry).values()), _protocol(entry)
        failed, warned = statuses.count("failed"), statuses.count("warn")
        return failed, -protocols[protocol], protocol, warned, entry.name

    entries, warnings = [], []
    for label in sorted(sessions, key=_label_key):
        best = min(sessions[label], key=rank)
        if set(side_statuses(best).values()) != {"failed"}:
            entries.append(best)
        else:
            is_rejected = "reject" in (best.row[f"{side}_decision"] for side in SIDES)
            why = "was rejected" if is_rejected else "failed"
            warnings.append(f"{label} is left out, as its scan {why}.")
    return Visits(participant, entries, warnings)


def _protocol(entry: Entry) -> str:
    """The file's name without its person, session, run and format: `acq-mprage_T1w`."""
    return re.sub(r"(sub|ses|run)-[^_]*_", "", entry.source.path.name).partition(".")[0]


def _label_key(label: str) -> tuple[bool, list[str | int]]:
    """A baseline comes first, and ses-2 before ses-10."""
    parts = re.split(r"(\d+)", label.casefold())
    return not FIRST_WORDS.match(label), [int(p) if p.isdecimal() else p for p in parts]
