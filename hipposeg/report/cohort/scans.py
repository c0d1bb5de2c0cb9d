"""Each scan as the report tells of it: whether it is usable, why not, and how unusual it is."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from itertools import zip_longest
from statistics import fmean, median, stdev
from typing import NamedTuple

from hipposeg.core.measurement import Row
from hipposeg.core.structures import SIDES
from hipposeg.core.verdict import Cause
from hipposeg.models.catalogue import edition_of
from hipposeg.store.decision import Decision
from hipposeg.store.entries import Entry

EXTREME_SDS = 2.5
LEAST_FOR_SPREAD = 10  # scans; in a smaller cohort nobody stands out from the rest
SDS_A_DEVIATION = 1.4826  # of a normal distribution, over its median absolute deviation
SCORES = ("left_z", "right_z", "asymmetry_z")
CONTRASTS = {"t1": "T1-weighted", "t2": "T2-weighted", "flair": "FLAIR"}
MAX_GROUPS = 100


class Ground(Enum):
    """Why a side is not used. A scan is counted under the first that holds for either side."""

    REJECTED = "rejected in review"
    ERASED = "erased by hand"
    FAILED = "failed the checks"
    LAPSED = "accepted, but changed since"
    WARNED = "warned about, and not yet accepted"


class Reason(NamedTuple):
    ground: Ground
    cause: Cause | None = None

    def __str__(self) -> str:
        return self.ground.value + (f": {self.cause.value}" if self.cause else "")


class Protocol(NamedTuple):
    """What must be alike for two volumes to be compared."""

    model: str
    contrast: str


@dataclass
class ReportedScan:
    entry: Entry  # with its row of the full table
    decision: Decision
    extremity: float = 0.0  # in SDs: its largest z, or distance from the cohort's median

    @property
    def row(self) -> Row:
        return self.entry.row

    @cached_property
    def used_sides(self) -> list[str]:
        return [side for side in SIDES if self.row[f"{side}_include"]]

    @property
    def is_usable(self) -> bool:
        return len(self.used_sides) == len(SIDES)

    @property
    def is_extreme(self) -> bool:
        return self.extremity >= EXTREME_SDS

    @property
    def person(self) -> str:
        return str(self.row["person_key"])

    @cached_property
    def protocol(self) -> Protocol:
        model, contrast = self.row["model"], self.row["contrast"] or "t1"
        own = f"{self.row['model_name'] or 'own weights'} {model[:8]}"
        return Protocol(edition_of(model) or own, CONTRASTS[contrast])

    @property
    def scanner(self) -> str:
        tesla = self.row.get("field_strength")
        return " ".join(filter(None, [self.row.get("scanner"), tesla and f"{tesla:g} T"]))

    @cached_property
    def reason(self) -> Reason | None:
        """Why it is not usable as a whole."""
        unused = [side for side in SIDES if side not in self.used_sides]
        if not unused:
            return None
        choices = [self.decision.sides[side].choice for side in unused]
        if "reject" in choices:
            return Reason(Ground.REJECTED)
        if any(map(self._is_erased, unused)):
            return Reason(Ground.ERASED)
        if any(self.row[f"{s}_status"] == "failed" or not self.row[f"{s}_mm3"] for s in unused):
            return Reason(Ground.FAILED, self._cause("failed", SIDES))
        if "accept" in choices:
            return Reason(Ground.LAPSED)
        return Reason(Ground.WARNED, self._cause("warn", unused))

    def _is_erased(self, side: str) -> bool:
        edit = self.entry.record.real_edit
        changed = edit.changed_sides if edit and not edit.is_impossible else []
        return side in changed and not self.row[f"{side}_mm3"]

    def _cause(self, status: str, sides: Sequence[str]) -> Cause:
        found = (f for f in self.entry.findings if f.status == status and f.side in (None, *sides))
        return next((finding.cause for finding in found), Cause.OTHER)


class Tally(NamedTuple):
    """The scans that are not usable for one reason."""

    reason: Reason
    left_out: int
    one_side: int  # those whose other side is still used


class Group(NamedTuple):
    """The scans of one site, scanner and protocol. Its figures are of the sides that are used."""

    site: str
    scanner: str
    protocol: Protocol
    scans: int
    usable: int
    ages: str
    volumes: list[str]  # each side's mean and SD


def reported(entries: Sequence[Entry], decisions: Mapping[str, Decision]) -> list[ReportedScan]:
    """Those that are left out come first, and then the most unusual."""
    scans = [ReportedScan(e, decisions.get(e.name, Decision())) for e in entries if e.is_scan]
    alike = defaultdict(list)
    for scan in scans:
        alike[scan.protocol].append(scan)
        scan.extremity = max(abs(scan.row.get(score) or 0) for score in SCORES)
    for peers in alike.values():
        for column in ("left_mm3", "right_mm3", "asymmetry"):
            _compare([scan for scan in peers if scan.row[column] is not None], column)
    verdicts = ("failed", "warn", "ok")
    return sorted(
        scans, key=lambda s: (len(s.used_sides), verdicts.index(s.row["status"]), -s.extremity)
    )


def by_need_of_picture(scans: Sequence[ReportedScan]) -> list[int]:
    """Their places. Extreme scans take turns with those that are edited or not usable.

    Among those, the reasons take turns, so that a common one leaves room for a rare one.
    """
    order = sorted(range(len(scans)), key=lambda place: -scans[place].extremity)
    extreme, flagged = [], defaultdict(list)
    for place in order:
        if (scan := scans[place]).is_extreme:
            extreme.append(place)
        if scan.reason or scan.entry.edited:
            flagged[scan.reason].append(place)
    return [*dict.fromkeys([*_in_turn(extreme, _in_turn(*flagged.values())), *order])]


def _in_turn(*queues: list[int]) -> list[int]:
    return [place for turn in zip_longest(*queues) for place in turn if place is not None]


def tallies(scans: Sequence[ReportedScan]) -> list[Tally]:
    """By ground, and then the commonest cause first. Each scan counts once."""
    every = Counter(scan.reason for scan in scans if scan.reason)
    in_part = Counter(scan.reason for scan in scans if scan.reason and scan.used_sides)
    found = [Tally(why, count - in_part[why], in_part[why]) for why, count in every.most_common()]
    return sorted(found, key=lambda tally: list(Ground).index(tally.reason.ground))


def groups(scans: Sequence[ReportedScan]) -> list[Group]:
    """Of the scans that have a mask. Too many sites to read are taken together."""
    measured = [scan for scan in scans if scan.entry.mask]
    keys = [(str(s.row.get("site") or ""), s.scanner, s.protocol) for s in measured]
    if len(set(keys)) > MAX_GROUPS:
        keys = [("", "", scan.protocol) for scan in measured]
    members = defaultdict(list)
    for key, scan in zip(keys, measured, strict=True):
        members[key].append(scan)
    return [
        Group(
            *key,
            len(own),
            sum(scan.is_usable for scan in own),
            age_range([scan for scan in own if scan.used_sides]),
            [_mean([s.row[f"{side}_mm3"] for s in own if side in s.used_sides]) for side in SIDES],
        )
        for key, own in sorted(members.items())
    ]


def age_range(scans: Sequence[ReportedScan]) -> str:
    """In completed years, of those whose age is known."""
    ages = [int(age) for scan in scans if (age := scan.row.get("age_at_scan")) is not None]
    return " to ".join(map(str, sorted({min(ages), max(ages)}))) if ages else ""


def _mean(volumes: list[float]) -> str:
    if len(volumes) < 2:
        return "".join(f"{mm3:,.0f}" for mm3 in volumes)
    return f"{fmean(volumes):,.0f} ± {stdev(volumes):,.0f}"


def _compare(scans: list[ReportedScan], column: str) -> None:
    if len(scans) >= LEAST_FOR_SPREAD:
        middle = median(scan.row[column] for scan in scans)
        sd = SDS_A_DEVIATION * median(abs(scan.row[column] - middle) for scan in scans)
        for scan in scans if sd else ():
            scan.extremity = max(scan.extremity, abs(scan.row[column] - middle) / sd)
