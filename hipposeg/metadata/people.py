"""A study's own tables of people, visits and scans, and what their rows say."""

import datetime
import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from hipposeg.core.acquisition import OLDEST_YEARS, Acquisition, pseudonym, scanner_name
from hipposeg.core.errors import HipposegError
from hipposeg.io.tables import Table, heading_key, number, read_table
from hipposeg.metadata import cells

ID, SESSION = "participant_id", "session_id"
ID_HEADINGS = ["participant", "subject", "subject_id", "id", "ptid", "sub", "case", "case_id"]
SESSION_HEADINGS = ["session", "ses"]
UNITS = r"years?|yrs?|y|months?|mos?|weeks?|days?"
# For each fact, patterns for the `heading_key` of its column. The first that a table has is read.
HEADINGS = {
    "scan": (
        r"(scan|image|mri|t1w?)?(file|path|filename|filepath|folder)",
        r"scan|image|imagedataid|imageu?id|mriid|scanid",
    ),
    "visit": (
        "sessionid|session|ses",
        "visit|visitid|visitcode|viscode2?|timepoint|wave|visit(no|number)",
    ),
    "age": (
        rf"(ageat(scan|mri|visit|session)|(scan|mri|visit|session)age)((in)?(?P<unit>{UNITS}))?",
        rf"(patient|subject)?age((in)?(?P<unit>{UNITS}))?|interviewage",
    ),
    "first_age": (
        rf"(age(at)?(baseline|bl|first(scan|visit)?)|(baseline|bl)age)((in)?(?P<unit>{UNITS}))?",
    ),
    "birth": (
        r"(patients?|pt|participant|subject)?(dob|birth(date|day|dt)|date(of)?birth)",
        "yob|birthyear|yearofbirth",
    ),
    "date": (
        r"acq(uisition)?(date|datetime)|(scan|mri?)date|dateof(scan|mri)",
        "acqtime",
        r"(study|exam|visit|session)?date(time)?",
    ),
    "time": ("(acq|acquisition|scan|study)?time",),
    "elapsed": (
        r"(?P<unit>days|weeks|months|years)(from|since|after)?(baseline|bl|first|firstscan)",
        r"(?P<unit>days|weeks|months|years)|mrdelay",
    ),
    "sex": ("sex", "gender|ptgender|patientsex|mf"),
    "site": ("site", r"site(id|name|code)|(study|scan)site|cent(re|er)(id|name)?|institution"),
    "scanner": ("scanner", "scanner(name|id)"),
    "maker": ("manufacturer|vendor",),
    "model": ("manufacturers?modelname|scannermodel",),
    "tesla": (r"(magnetic)?fieldstrength(t|tesla)?|tesla|fldstreng",),
    "agent": ("contrastagent|contrastbolus(agent|ingredient)|gadolinium",),
}
NAME = r"(patients?|participant|first|fore|given|middle|last|family|maiden|full|sur)names?"
PRIVATE = re.compile(rf"{HEADINGS['birth'][0]}|{NAME}")
USUAL_UNITS = {"mrdelay": "day", "interviewage": "month"}  # in OASIS, and in the NIMH Data Archive
BARE_SPANS = ("days", "weeks", "months", "years")
CODE_FOR_MISSING = 999


@dataclass(frozen=True)
class Line:
    """A row of a table. It is about a person, or about one visit or one scan of theirs."""

    participant: str
    cells: dict[str, str]  # those to join
    says: Acquisition  # its `session` is the visit's label
    scan: str = ""
    faults: dict[str, str] = field(default_factory=dict)  # why its "age" or "date" is of no use
    born: datetime.date | None = None  # never stored


@dataclass(frozen=True)
class People:
    """The rows of one table, or of all the files of one kind in a BIDS data set."""

    source: str  # the file's name, for messages
    columns: list[str]  # those to join
    lines: list[Line]
    has_sessions: bool = False  # whether its labels are session ids, which must match

    def as_json(self) -> dict[str, Any]:
        lines = [[x.participant, x.cells, x.says.as_json(), x.scan, x.faults] for x in self.lines]
        return vars(self) | {"lines": lines}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        lines = [
            Line(participant, joined, Acquisition.from_json(says), scan, faults)
            for participant, joined, says, scan, faults in stored["lines"]
        ]
        return cls(stored["source"], stored["columns"], lines, stored["has_sessions"])


def read_people(path: Path) -> People:
    """A CSV or TSV with a column of ids. A JSON file of its name may give units, as in BIDS."""
    table = read_table(path, {ID: ID_HEADINGS}, {SESSION: SESSION_HEADINGS})
    return people_in(table, read_dictionary([path.with_suffix(".json")]))


def read_dictionary(paths: Iterable[Path]) -> dict[str, Any]:
    """The keys of those JSON files that exist. A later file's win."""
    merged: dict[str, Any] = {}
    for path in paths:
        try:
            content = json.loads(path.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            continue
        except (OSError, ValueError, RecursionError) as error:
            raise HipposegError("cannot be read as JSON. Mend it.", path) from error
        merged |= content if isinstance(content, dict) else {}
    return merged


def people_in(table: Table, dictionary: Mapping[str, Any], participant: str = "") -> People:
    """`dictionary` describes the columns. A table without ids is all about one `participant`."""
    reader = _Reader(table, dictionary)
    columns = [
        column
        for column in table.columns
        if column not in (ID, SESSION) and not PRIVATE.fullmatch(heading_key(column))
    ]
    lines = [reader.line(row.cells, columns, participant) for row in table.rows]
    return People(table.path.name, columns, lines, SESSION in table.columns)


class _Reader:
    """Knows which of a table's columns holds each fact, and how that column is written."""

    def __init__(self, table: Table, dictionary: Mapping[str, Any]) -> None:
        described = {heading_key(k): v for k, v in dictionary.items() if isinstance(v, dict)}
        self.columns: dict[str, list[str]] = {}
        self.units: dict[str, str] = {}
        for fact, column, match in _columns_of_facts(tuple(table.columns)):
            if match.string in BARE_SPANS and all(number(r.cells[column]) != 0 for r in table.rows):
                continue  # without a start at 0, it may be years of schooling
            self.columns.setdefault(fact, []).append(column)
            unit = described.get(match.string, {}).get("Units") or match.groupdict().get("unit")
            self.units[column] = str(unit or USUAL_UNITS.get(match.string, ""))
        self.levels = {
            str(code): str(level.get("Description") if isinstance(level, dict) else level)
            for column in self.columns.get("sex", ())
            if isinstance(levels := described.get(heading_key(column), {}).get("Levels"), dict)
            for code, level in levels.items()
        }
        self.orders = {
            column: cells.date_order(row.cells[column] for row in table.rows)
            for column in (*self.columns.get("date", ()), *self.columns.get("birth", ()))
        }
        self.not_years = {
            column
            for column in (*self.columns.get("age", ()), *self.columns.get("first_age", ()))
            if not self.units[column] and _is_too_old(row.cells[column] for row in table.rows)
        }

    def line(self, row: dict[str, str], joined: list[str], participant: str) -> Line:
        filled = {
            fact: column
            for fact, columns in self.columns.items()
            for column in reversed(columns)
            if row[column]
        }
        text = dict.fromkeys(HEADINGS, "") | {fact: row[column] for fact, column in filled.items()}
        facts: dict[str, Any] = {}
        faults, born = {}, None
        if column := filled.get("age") or filled.get("first_age"):
            try:
                facts["age_years"], is_whole = self._age(column, row[column])
                basis = "whole" if is_whole else "exact"
                facts["age_basis"] = basis if "age" in filled else "first"
            except HipposegError as error:
                faults["age"] = error.cause
        if column := filled.get("birth"):
            written = f"{row[column]}-07-01" if len(row[column]) == 4 else row[column]
            try:
                born = cells.moment_in(written, self.orders[column])[0]
            except HipposegError:  # whose message would quote it
                if not facts:
                    faults["age"] = "The date of birth is unclear. Write it as YYYY-MM-DD."
        if column := filled.get("date"):
            try:
                facts["date"], facts["time"] = cells.moment_in(row[column], self.orders[column])
            except HipposegError as error:
                faults["date"] = error.cause
            if "date" in facts and not facts["time"] and ":" in text["time"]:
                with suppress(HipposegError):
                    facts["time"] = cells.moment_in(f"{facts['date']} {text['time']}")[1]
        if (column := filled.get("elapsed")) and (
            span := cells.years_in(row[column], self.units[column])
        ):
            facts["elapsed_years"] = span[0]
        says = Acquisition(
            sex=cells.sex_in(self.levels.get(text["sex"], "")) or cells.sex_in(text["sex"]),
            contrast_agent=cells.agent_in(text["agent"]),
            scanner=text["scanner"] or scanner_name(text["maker"], text["model"]),
            device=pseudonym(text["scanner"]),
            tesla=cells.tesla_in(text["tesla"]),
            site=text["site"] or None,
            session=text["visit"],
            **facts,
        )
        own = {column: row[column] for column in joined}
        return Line(participant or row[ID], own, says, text["scan"], faults, born)

    def _age(self, column: str, text: str) -> tuple[float, bool]:
        age = cells.age_in(text, self.units[column] or "year")
        if column in self.not_years:
            raise HipposegError(
                f"Many values of {column} are no age in years, so none is used. Give their unit."
            )
        return age


@lru_cache(maxsize=64)  # a data set's thousands of sessions files have the same few headings
def _columns_of_facts(columns: tuple[str, ...]) -> list[tuple[str, str, re.Match[str]]]:
    return [
        (fact, column, match)
        for fact, patterns in HEADINGS.items()
        for pattern in patterns
        for column in columns
        if (match := re.fullmatch(pattern, heading_key(column)))
    ]


def _is_too_old(column: Iterable[str]) -> bool:
    """Whether a column is likelier to be in months than to have a slip or two."""
    ages = [age for age in map(number, column) if age and age != CODE_FOR_MISSING]
    return sum(age > OLDEST_YEARS for age in ages) >= max(2, len(ages) / 4)
