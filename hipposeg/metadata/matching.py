"""Find the rows of a table that are about a scan."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from hipposeg.core.acquisition import pseudonym
from hipposeg.core.errors import HipposegError
from hipposeg.io import cases
from hipposeg.io.cases import name_key
from hipposeg.io.recognise import is_image, stem
from hipposeg.metadata.cells import Moment, moment_in
from hipposeg.metadata.dossier import Dossier, Match
from hipposeg.metadata.labels import label_key
from hipposeg.metadata.people import Line, People

NEAR_DAYS = 90  # a visit's tests and its scan are seldom on one day
NAMES_REMEMBERED = 1 << 16  # each is looked up in several tables, at every rebuild
FIRST_SCANS_YEAR = 1985
NEARBY_FOLDERS = 5  # those above a scan that may be named for its person or its visit
ADNI_IMAGE = re.compile(r"(?:^|_)i(\d+)$")
WRITTEN_DATE = re.compile(r"(?<!\d)(19|20)\d\d(-\d\d-\d\d|\d{4})(?!\d)")


class Found(NamedTuple):
    """A person's rows."""

    lines: list[Line]
    pinned: list[Line]  # those that name this very scan
    participant: str | None = None  # the table's id, where it says more than the scan's path
    is_by_path: bool = False  # whether a column of scans pinned them, and not the column of ids
    session: str = ""  # where what passed for an id is a visit


class Index:
    """A table, ready to be asked about these scans."""

    def __init__(self, table: People, scans: Sequence[Dossier]) -> None:
        self.table = table
        self._exact: dict[str, list[Line]] = defaultdict(list)
        self._loose: dict[str, list[Line]] = defaultdict(list)
        self._by_scan: dict[str, list[Line]] = defaultdict(list)
        for line in table.lines:
            if line.participant:
                self._exact[id_key(line.participant)].append(line)
                self._loose[_loose(line.participant)].append(line)
            if line.scan and line.participant:
                self._by_scan[_path_key(line.scan)].append(line)
        self._spellings = Counter(map(_loose, {id_key(scan.participant) for scan in scans}))
        self._homes: dict[str, set[tuple[str, ...]]] = defaultdict(set)
        for scan in scans if table.lines else ():
            self._homes[scan.participant].add(scan.path.parts[:-1])
        depth = max((key.count("/") + 1 for key in self._by_scan), default=0)
        self._keys = {
            scan: {key: is_own for key, is_own in _scan_keys(scan, depth) if key in self._by_scan}
            for scan in (scans if depth else ())
        }
        self._claims = Counter(key for keys in self._keys.values() for key in keys)

    def find(self, scan: Dossier) -> Found:
        """By the scan's path, its name or its id; else by an id in its path or its header."""
        if not self._exact:
            return Found([], [])
        if pinned := self._pinned(scan):
            who = pinned[0].participant
            is_known = _loose(who) == _loose(scan.participant)
            return Found(self._exact[id_key(who)], pinned, None if is_known else who, True)
        for name in (stem(scan.path), scan.path.name, scan.name):
            if (key := id_key(name)) in self._exact and key != id_key(scan.participant):
                return Found(self._exact[key], self._exact[key])
        if outer := self._by_outer_folder(scan):
            return Found(outer, [], outer[0].participant, session=scan.participant)
        if lines := self._exact.get(id_key(scan.participant)):
            return Found(lines, [])
        if self._spellings[key := _loose(scan.participant)] == 1 and key in self._loose:
            return Found(self._loose[key], [])  # a spreadsheet turns 01 into 1
        lines = next(self._by_other_ids(scan), [])
        return Found(lines, [], lines[0].participant if lines else None)

    def choose(self, scan: Dossier, found: Found, visits: int) -> list[Match]:
        """The rows that fit a scan best, of which there should be one. Its person has `visits`."""
        lines = _distinct(found.lines)
        own = _distinct(found.pinned) or lines
        if len(own) > 1 or not found.pinned:
            ways = _by_session, _by_date, _by_words
            own = next(filter(None, (way(scan, own) for way in ways)), _distinct(found.pinned))
        if len(own) > 1:
            own = _by_date(scan, own) or own
        if own:
            return [Match(self.table, line, True) for line in own]
        general = [line for line in lines if not line.says.session and not self._is_pinned(line)]
        is_named = self.table.has_sessions and scan.session and (visits > 1 or _is_bids(scan))
        if not general and not (is_named or (scan.session and len(lines) > 1)):
            general = [line for line in lines if len(lines) == 1 or not self._is_pinned(line)]
        return [Match(self.table, line, False) for line in general]

    def _is_pinned(self, line: Line) -> bool:
        return bool(line.scan) and _path_key(line.scan) in self._claims

    def _pinned(self, scan: Dossier) -> list[Line]:
        """A name such as `T1.nii.gz`, which several scans have, needs the id beside it."""
        for key, is_own_name in self._keys.get(scan, {}).items():
            lines = self._by_scan.get(key, [])
            own = [line for line in lines if _loose(line.participant) == _loose(scan.participant)]
            if own:
                return own
            if len({id_key(line.participant) for line in lines}) == 1 and (
                (is_own_name and self._claims[key] == 1)
                or id_key(lines[0].participant) in key
                or "/" in key
            ):
                return lines
        return []

    def _by_outer_folder(self, scan: Dossier) -> list[Line]:
        """In `7/2/T1.nii`, 2 is a visit of person 7 if the table has that, and no site 7."""
        names = [stem(scan.path), *_folders(scan)] if scan.participant.isdecimal() else []
        if scan.participant not in names[:-1]:
            return []
        outer = _loose(names[names.index(scan.participant) + 1])
        lines, own = self._loose.get(outer, []), self._loose.get(_loose(scan.participant), [])
        is_visit = any(label_key(x.says.session) == label_key(scan.participant) for x in lines)
        is_site = any(_loose(line.says.site or "") == outer for line in own)
        return lines if is_visit and not is_site else []

    def _by_other_ids(self, scan: Dossier) -> Iterator[list[Line]]:
        """`p7_2021.nii`, `p7/series_0004/`, or DICOM whose patient id is p7."""
        name = cases.case_name(scan.path)
        for gap in reversed([*re.finditer(r"[\W_]+", name)]):
            before, after = name[: gap.start()], name[gap.end() :]
            for who, rest in ((before, after), (after, before)):
                if (lines := self._exact.get(id_key(who))) and _is_visit(rest, lines):
                    yield lines
        is_series = not is_image(scan.path) or cases.mentions_kind(stem(scan.path))
        is_series |= len(self._homes[scan.participant]) > 1  # as scan1.nii in everyone's folder
        for folder in _folders(scan):
            lines = self._exact.get(id_key(folder)) if not re.fullmatch(r"\d\d?", folder) else None
            if lines and (is_series or _is_visit(name, lines)):
                yield lines
        if scan.own.patient and scan.own.patient in self._by_pseudonym:
            yield self._by_pseudonym[scan.own.patient]

    @cached_property
    def _by_pseudonym(self) -> dict[str | None, list[Line]]:
        return {pseudonym(lines[0].participant): lines for lines in self._exact.values()}


@lru_cache(maxsize=NAMES_REMEMBERED)
def id_key(label: str) -> str:
    return name_key(label).removeprefix("sub-")


def moment_of(scan: Dossier) -> Moment | None:
    """When the scan itself says that it was taken: in its header, or else in its path."""
    if scan.own.date:
        return scan.own.date, scan.own.time
    if not WRITTEN_DATE.search(f"{scan.session} {scan.path}"):
        return None
    names = [scan.session]
    if not _is_bids(scan):
        names += [name.replace(scan.participant, "") for name in _own_names(scan)]
    for written in filter(None, map(WRITTEN_DATE.search, names)):
        with suppress(HipposegError):
            moment = moment_in(written[0])
            if moment[0].year >= FIRST_SCANS_YEAR or _is_bids(scan):  # else it is a birth date
                return moment
    return None


@lru_cache(maxsize=NAMES_REMEMBERED)
def _loose(label: str) -> str:
    key = id_key(label).removesuffix(".0")
    if adni := cases.ADNI_IN_BIDS.fullmatch(f"sub-{key}"):
        return f"{adni[1]}_s_{adni[2]}"
    return key.lstrip("0") or "0" if key.isdecimal() else key


def _is_bids(scan: Dossier) -> bool:
    return scan.session[:4].casefold() == "ses-"


def _folders(scan: Dossier) -> list[str]:
    return [*scan.path.parts[-2:0:-1][:NEARBY_FOLDERS]]


def _own_names(scan: Dossier) -> list[str]:
    """The scan's name, and its folders' up to its person's own."""
    names, who = [stem(scan.path), *_folders(scan)], id_key(scan.participant)
    depth = max((n for n, name in enumerate(names) if who in name_key(name)), default=0)
    return names[: depth + 1]


@lru_cache(maxsize=NAMES_REMEMBERED)
def _path_key(path: str) -> str:
    """Without its format, and however its folders are parted."""
    *folders, name = [part for part in re.split(r"[/\\]", path) if part.strip(".")] or [""]
    return name_key("/".join([*folders, stem(Path(name))]))


def _scan_keys(scan: Dossier, depth: int) -> Iterator[tuple[str, bool]]:
    """The ways to name a scan in up to `depth` parts, the surest first.

    Each comes with whether it ends in the scan's own name, and not in a folder's.
    """
    parts = _path_key(str(scan.path)).split("/")
    if "(series " in scan.name:
        yield _path_key(scan.name), True
    if image := ADNI_IMAGE.search(parts[-1]):
        yield from ((key, True) for key in (f"i{image[1]}", image[1]))
    for end in range(len(parts), max(len(parts) - 4, 0), -1):
        for start in range(max(end - depth, 0), end):
            yield "/".join(parts[start:end]), end == len(parts)


def _distinct(lines: list[Line]) -> list[Line]:
    """A row that is there twice says no more than it does once."""
    if len(lines) < 2:
        return lines
    return [*{(*line.cells.values(), line.says, line.scan): line for line in lines}.values()]


def _is_visit(words: str, lines: list[Line]) -> bool:
    """Whether the rest of a name, beside an id, is only about the visit or the kind of scan."""
    marks = {label_key(line.says.session) for line in lines}
    marks |= {str(line.says.date.year) for line in lines if line.says.date}
    rest = [word for word in re.findall(r"[^\W_]+", words) if label_key(word) not in marks]
    return (
        label_key(words) in marks
        or cases.says_only_kind(cases.without_visit("_".join(rest)))
        or cases.says_only_kind(cases.without_visit(words))
    )


def _by_session(scan: Dossier, lines: list[Line]) -> list[Line]:
    """The rows of the scan's session, as it is spelt or else loosely."""
    for key in (lambda label: name_key(label).removeprefix("ses-"), label_key):
        if scan.session and (
            same := [x for x in lines if key(x.says.session) == key(scan.session)]
        ):
            return same
    return []


def _by_words(scan: Dossier, lines: list[Line]) -> list[Line]:
    """The rows whose label is a part of the path. A BIDS or ADNI name has no such part."""
    lines = [line for line in lines if line.says.session]
    if not lines or _is_bids(scan) or cases.ADNI_SERIES_AND_IMAGE.search(stem(scan.path)):
        return []
    for name in [*_own_names(scan), *_folders(scan)[:1]]:
        rest = name_key(name).replace(name_key(scan.participant), "", 1)
        words = re.findall(r"[^\W_]+", rest)
        # In t1_mprage_2, the number is the series'.
        words = [w for w in words if not (w.isdecimal() and len(words) > 2)]
        for key in filter(None, map(label_key, [rest, cases.visit_in(rest), *words])):
            if same := [line for line in lines if label_key(line.says.session) == key]:
                return same
    return []


def _by_date(scan: Dossier, lines: list[Line]) -> list[Line]:
    """Of several rows, the nearest in time. The scan's own date is then the better one."""
    dated = [(line.says.date, line) for line in lines if line.says.date]
    if len(lines) < 2 or not dated:
        return []
    if not (moment := moment_of(scan)):
        names = (name.replace(scan.participant, "") for name in (scan.session, *_own_names(scan)))
        years = re.findall(r"\d+", " ".join(names))
        return [line for date, line in dated if str(date.year) in years]
    nearest = min(abs((date - moment[0]).days) for date, _ in dated)
    return [
        replace(line, says=replace(line.says, date=moment[0], time=moment[1]))
        for date, line in dated
        if abs((date - moment[0]).days) == nearest <= NEAR_DAYS
    ]
