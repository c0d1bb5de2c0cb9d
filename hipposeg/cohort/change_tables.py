"""A cohort's tables of change: what was measured, with the dates and the people as they are now."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hipposeg import __version__
from hipposeg.cohort.longitudinal import stored_sides, was_measured
from hipposeg.cohort.sessions import Course, Person, people_of
from hipposeg.cohort.table import CohortTable
from hipposeg.core.measurement import Row
from hipposeg.core.verdict import verdict
from hipposeg.io.tables import heading_key
from hipposeg.longitudinal import result
from hipposeg.longitudinal.conditions import differences, time_doubts
from hipposeg.store.entries import OTHER_CHECKS, Entry
from hipposeg.store.layout import CHANGE_TABLE, SESSIONS_TABLE
from hipposeg.store.owned import write_table

COLUMNS = ("participant_id", *result.COLUMNS[:-1], "checks_message")
SESSION_COLUMNS = (
    *("participant_id", "side", "session", "status", "years", "percent", "volume_mm3"),
    *("scan", "format_version"),
)
OF_SCAN = ("age_at_scan", "sex", "site", "scanner", "field_strength")
BY_SIDE = ("sessions", "years", "percent", "margin", "statuses", "methods")  # of a course
STALE = (
    "A scan, a mask, a decision or the order of visits is new since the change was measured. Run "
    "--longitudinal."
)


@dataclass
class ChangeTables:
    """`courses` has one for each person, for the report.

    A course has `participant`, `status` and `message`; and by side, for each that was measured, its
    `sessions`, their `years` (or None), the `percent` at each, the `margin` of the last, and its
    cells of the table in `statuses` and `methods`.
    """

    carried: dict[str, str]  # the name here of each column that comes from the cohort's table
    rows: list[Row] = field(default_factory=list)
    session_rows: list[Row] = field(default_factory=list)
    courses: list[Row] = field(default_factory=list)

    @property
    def tables(self) -> dict[str, tuple[Sequence[str], list[Row]]]:
        """Each table's columns and rows, by its file's name."""
        return {
            CHANGE_TABLE: ((*COLUMNS, *self.carried.values(), "message"), self.rows),
            SESSIONS_TABLE: ((*SESSION_COLUMNS, *self.carried.values()), self.session_rows),
        }

    def add(self, person: Person, measured: Row) -> None:
        course: Row = {name: {} for name in BY_SIDE}
        statuses, reasons = [], list[str]()
        for side, followed in person.courses.items():
            found = measured.get(side, {})
            row, said = _row(followed, found)
            first = (followed.entries or person.scans)[0]
            self.rows.append(row | self._of(first, side) | {"message": " ".join(said)})
            statuses.append(row["status"])
            reasons += said
            if found.get("percent"):
                self._add_sessions(followed, side, row, found["percent"])
                course["sessions"][side], course["years"][side] = followed.sessions, followed.years
                course["percent"][side], course["margin"][side] = found["percent"], found["margin"]
                course["statuses"][side], course["methods"][side] = row["status"], row["method"]
        message = " ".join(dict.fromkeys(reasons))
        self.courses.append(
            course | {"participant": person.name, "status": verdict(statuses), "message": message}
        )

    def _add_sessions(self, course: Course, side: str, row: Row, percents: list[float]) -> None:
        for n, (entry, percent) in enumerate(zip(course.entries, percents, strict=True)):
            point = {
                "session": entry.row["session"],
                "status": row["status"],
                "years": course.years and round(course.years[n], 3),
                "percent": round(percent, 3),
                "volume_mm3": round(row["first_mm3"] * (1 + percent / 100), 1),
                "scan": entry.name,
            }
            self.session_rows.append(point | self._of(entry, side))

    def _of(self, entry: Entry, side: str) -> Row:
        return {name: entry.row.get(column) for column, name in self.carried.items()} | {
            "participant_id": entry.row["participant_id"],
            "side": side,
            "format_version": result.FORMAT_VERSION,
        }


def change_of(output: Path, table: CohortTable) -> ChangeTables:
    ours = {*map(heading_key, (*COLUMNS, *SESSION_COLUMNS))}
    change = ChangeTables(
        {c: f"participant_{c}" if heading_key(c) in ours else c for c in (*OF_SCAN, *table.joined)}
    )
    for person in people_of(table.entries) if was_measured(output) else ():
        if (measured := stored_sides(output, person)) is not None:
            change.add(person, measured)
    return change


def publish_change(output: Path, table: CohortTable) -> list[Row]:
    """Write both tables, if change was ever asked for, and return each person's course."""
    change = change_of(output, table)
    for name, (columns, rows) in change.tables.items() if was_measured(output) else ():
        write_table(output / name, columns, rows)
    return change.courses


def _row(course: Course, found: Row) -> tuple[Row, list[str]]:
    """A side's cells, and the sentences of its message."""
    if len(course.entries) < 2:
        return {"status": "failed"}, ["Fewer than two sessions are usable.", *course.warnings]
    if not found:
        return {"status": "failed"}, [STALE]
    row, version = found["row"], found["hipposeg"]
    is_current = version in (None, __version__)
    row = row | {"checks_message": "" if is_current else OTHER_CHECKS.format(version)}
    warnings = []
    if found["percent"]:
        visits = {entry.row["session"]: entry.acquisition for entry in course.entries}
        named = [*visits.items()]
        warnings = [*course.warnings, *time_doubts(named), *differences(named)]
        row |= result.time_cells(found["percent"][-1], course.years)
        row["status"] = "warn" if warnings else row["status"]
    said = [warning for warning in warnings if warning not in row["message"]]
    return row, [*said, *filter(None, [row["message"]])]
