"""Measure each person's change over their visits, once, and keep it.

A person's record, in `.hipposeg/change/`, has what the images gave for each side, and names the
scans and masks that it came from, in their order. It holds no date, age or scanner: those are
added whenever the tables are made, so that a correction to them needs no measuring.
"""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from hipposeg import __version__
from hipposeg.cohort.sessions import Course, Person, people_of, side_status
from hipposeg.cohort.study import Study
from hipposeg.cohort.table import table_of
from hipposeg.cohort.workers import Workers
from hipposeg.core.errors import DamagedError, HipposegError
from hipposeg.core.measurement import Row
from hipposeg.core.structures import SIDES
from hipposeg.io.files import digest_of, read_json, write_atomic, write_json
from hipposeg.longitudinal.result import Change, sides_of, table_rows
from hipposeg.store import migrations
from hipposeg.store.layout import CHANGE_RECORDS, CHANGE_TABLES
from hipposeg.store.records import Records

FORMAT_VERSION = 2
SWITCHED_OFF = f"{CHANGE_RECORDS}/off"  # an empty file, left by --no-longitudinal
DIED = "The worker died on this person, perhaps for lack of memory. Rerun with fewer --jobs."


def check_tables(output: Path) -> None:
    """Refuse to replace tables that someone else wrote."""
    for path in (output / name for name in CHANGE_TABLES):
        if path.exists() and not was_measured(output):
            raise HipposegError("is in the way, and hipposeg did not write it. Move it.", path)


def was_measured(output: Path) -> bool:
    return (output / CHANGE_RECORDS).is_dir()


def is_wanted(output: Path, asked: bool | None) -> bool:
    """Whether a call measures change. The cohort remembers what a call has `asked`."""
    if asked:
        check_tables(output)
        with suppress(OSError):  # the first file that is written will say what is wrong
            (output / CHANGE_RECORDS).mkdir(parents=True, exist_ok=True)
            (output / SWITCHED_OFF).unlink(missing_ok=True)
    elif asked is False and was_measured(output):
        write_atomic(output / SWITCHED_OFF, "")
    return was_measured(output) and not (output / SWITCHED_OFF).exists()


def measure(
    records: Records,
    study: Study,
    masks: Collection[str] | None,
    workers: Workers,
    again: bool = True,
    only_known: bool = False,
) -> set[str]:
    """Measure the people who have several visits, unless that is done, and return who they are.

    That is those who own one of `masks`, or everyone; or with `only_known`, those measured before.
    With `again`, another version's results and earlier failures do not count as done.
    """
    output = records.output
    people = [
        person
        for person in people_of(table_of(records.refresh(), study).entries)
        if masks is None or any(entry.record.mask in masks for entry in person.scans)
        if not only_known or _file(output, person).exists()
    ]
    _measure(output, people, workers, again)
    return {person.name for person in people}


def stored_sides(output: Path, person: Person) -> Row | None:
    """Each side's result, if it is of the scans and masks as they are; None if never measured.

    A result has the `row` of the table, and unless it failed, the `percent` at each visit and the
    `margin` of the last.
    """
    if not (path := _file(output, person)).exists():
        return None
    try:
        sides = read_json(path, FORMAT_VERSION, {1: migrations.change_1}).get("sides", {})
    except DamagedError:  # it can be measured again
        return {}
    return {
        side: found
        for side, found in sides.items()
        if found["sources"] == _sources(person.courses[side], side)
    }


def _measure(output: Path, people: Sequence[Person], workers: Workers, again: bool) -> None:
    from hipposeg.cohort.change_job import ChangeJob, measure_person, session_of

    jobs: dict[ChangeJob, Person] = {}
    for person in people:
        if (done := stored_sides(output, person)) is None:
            _store(output, person, {})
        for sides in _to_measure(person, done or {}, again):
            entries = person.courses[sides[0]].entries
            sessions = [session_of(entry, sides) for entry in entries]
            jobs[ChangeJob(person.name, sides, sessions)] = person
    for job, found in workers.share_out(measure_person, list(jobs)) if jobs else ():
        person = jobs[job]
        _store(
            output, person, {side: _result(person.courses[side], side, found) for side in job.sides}
        )


def _to_measure(person: Person, done: Row, again: bool) -> Iterator[tuple[str, ...]]:
    """Sides that have the same scans are measured together."""
    wanted = {}
    for side, course in person.courses.items():
        found = done.get(side)
        is_old = found and (found["hipposeg"] != __version__ or not found["percent"])
        is_due = not found or not found["hipposeg"] or (again and is_old and _is_in_reach(course))
        if is_due and len(course.entries) > 1:
            wanted[side] = [entry.name for entry in course.entries]
    if len(wanted) == len(SIDES) and wanted["left"] == wanted["right"]:
        yield tuple(wanted)
    else:
        yield from ((side,) for side in wanted)


def _result(course: Course, side: str, found: Change | str | None) -> Row:
    """One that has no version is tried again at the next call."""
    is_final = isinstance(found, Change) or (found and _is_in_reach(course))
    result: Row = {
        "sources": _sources(course, side),
        "hipposeg": __version__ if is_final else None,
        "percent": None,
        "margin": None,
    }
    if not isinstance(found, Change):
        return result | {"row": {"status": "failed", "message": found or DIED}}
    row = table_rows(found, course.entries[0].row["model"])[SIDES.index(side)]
    if measured := sides_of(found)[side]:
        result |= {"percent": measured.course, "margin": measured.interval[1] - measured.percent}
    return result | {"row": row}


def _is_in_reach(course: Course) -> bool:
    return all(os.access(entry.source.path, os.R_OK) for entry in course.entries)


def _sources(course: Course, side: str) -> list[list[str | None]]:
    return [
        [entry.row["session"], entry.record.content, entry.mask_digest, side_status(entry, side)]
        for entry in course.entries
    ]


def _file(output: Path, person: Person) -> Path:
    return output / CHANGE_RECORDS / f"{digest_of(person.name.encode(errors='replace'))}.json"


def _store(output: Path, person: Person, sides: Row) -> None:
    sides = (stored_sides(output, person) or {}) | sides
    write_json(_file(output, person), {"format_version": FORMAT_VERSION, "sides": sides})
