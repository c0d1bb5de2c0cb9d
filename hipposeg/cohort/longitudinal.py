"""Each person's change over their sessions: measure it once, keep it, and write its tables.

A person's record, in `.hipposeg/change/`, names the scans and masks that it was measured from. If
a mask is edited or rejected later, the tables show no number until the person is measured again.
"""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from hipposeg import __version__
from hipposeg.cohort.sessions import Visits, in_order, side_statuses, visits_of
from hipposeg.cohort.study import Study
from hipposeg.cohort.table import table_of
from hipposeg.cohort.workers import Workers
from hipposeg.core.errors import DamagedError, HipposegError
from hipposeg.core.measurement import Row
from hipposeg.core.structures import SIDES
from hipposeg.io.files import digest_of, read_json, write_json
from hipposeg.longitudinal import result
from hipposeg.longitudinal.result import Change, sides_of, table_rows
from hipposeg.store.entries import OTHER_CHECKS, Entry
from hipposeg.store.layout import CHANGE_RECORDS, CHANGE_TABLE, CHANGE_TABLES, SESSIONS_TABLE
from hipposeg.store.owned import write_table
from hipposeg.store.records import Records

FORMAT_VERSION = 1
COLUMNS = ("participant_id", *result.COLUMNS[:-1], "checks_message", result.COLUMNS[-1])
SESSION_COLUMNS = (
    *("participant_id", "side", "session", "status", "years", "percent", "volume_mm3"),
    *("scan", "format_version"),
)
STALE = "A scan, a mask or a decision is new since the change was measured. Run --longitudinal."
DIED = "The worker died on this person, perhaps for lack of memory. Rerun with fewer --jobs."


def check_tables(output: Path) -> None:
    """Refuse to replace tables that someone else wrote."""
    for path in (output / name for name in CHANGE_TABLES):
        if path.exists() and not was_measured(output):
            raise HipposegError("is in the way, and hipposeg did not write it. Move it.", path)


def was_measured(output: Path) -> bool:
    return (output / CHANGE_RECORDS).is_dir()


def measure(
    records: Records,
    study: Study,
    masks: Collection[str] | None,
    workers: Workers,
    only_known: bool = False,
) -> list[Row]:
    """Measure the people who have several sessions, unless that is done, and give their courses.

    That is those who own one of `masks`, or everyone; or with `only_known`, those measured before.
    """
    output, entries = records.output, table_of(records.refresh(), study).entries
    people = {e.row["participant_id"] for e in entries if masks is None or e.record.mask in masks}
    chosen = [visits for visits in visits_of(entries) if visits.participant in people]
    known = [visits for visits in chosen if _file(output, visits).exists()]
    return list(_courses(output, known if only_known else chosen, workers))


def _courses(output: Path, people: Sequence[Visits], workers: Workers) -> Iterator[Row]:
    from hipposeg.cohort.change_job import ChangeJob, Session, measure_person

    (output / CHANGE_RECORDS).mkdir(exist_ok=True)
    jobs: dict[ChangeJob, Visits] = {}
    for visits in people:
        try:
            visits = _measurable(visits)
        except HipposegError as error:
            yield _store(output, visits, str(error))
            continue
        record = _record(output, visits)
        if record and record["course"]["percent"] and record["settings"] == _settings(visits):
            yield record["course"]
            continue
        sessions = [
            Session(
                entry.row["session"],
                entry.source,
                entry.row["contrast"] or "t1",
                (output / entry.record.mask).read_bytes(),
                side_statuses(entry),
                entry.findings,
            )
            for entry in visits.entries
        ]
        jobs[ChangeJob(visits.participant, sessions, visits.years, visits.warnings)] = visits
    for job, found in workers.share_out(measure_person, list(jobs)) if jobs else ():
        yield _store(output, jobs[job], found or DIED)


def publish_change(output: Path, entries: Sequence[Entry]) -> list[Row]:
    """Write both tables, if change was ever asked for, and return each person's course.

    A course has `participant`, `status`, `message`, `sessions`, `years` (or None), and for each
    measured side, its `percent` at each session and the `margin` of the last.
    """
    if not was_measured(output):
        return []
    for name, (columns, rows) in change_tables(output, entries).items():
        write_table(output / name, columns, rows)
    return [record["course"] for record in _records(output, entries)]


def change_tables(
    output: Path, entries: Sequence[Entry]
) -> dict[str, tuple[Sequence[str], list[Row]]]:
    """Each table's columns and rows, by its file's name."""
    records = _records(output, entries)
    return {
        name: (columns, [row | _version_note(record) for record in records for row in record[name]])
        for name, columns in ((CHANGE_TABLE, COLUMNS), (SESSIONS_TABLE, SESSION_COLUMNS))
    }


def _records(output: Path, entries: Sequence[Entry]) -> list[Row]:
    return [
        _record(output, visits) or _described(visits, STALE)
        for visits in visits_of(entries)
        if _file(output, visits).exists()
    ]


def _version_note(record: Row) -> Row:
    version = record["settings"]["hipposeg"]
    return {"checks_message": "" if version == __version__ else OTHER_CHECKS.format(version)}


def _measurable(visits: Visits) -> Visits:
    if len(visits.entries) < 2:
        raise HipposegError(" ".join(["Fewer than two sessions are usable.", *visits.warnings]))
    return in_order(visits)


def _file(output: Path, visits: Visits) -> Path:
    name = digest_of(visits.participant.encode(errors="replace"))
    return output / CHANGE_RECORDS / f"{name}.json"


def _sources(visits: Visits) -> Row:
    """What a person's change was measured from, by session."""
    return {
        entry.row["session"]: [entry.record.content, entry.mask_digest, side_statuses(entry)]
        for entry in visits.entries
    }


def _settings(visits: Visits) -> Row:
    return {"hipposeg": __version__, "years": visits.years, "doubts": visits.warnings}


def _record(output: Path, visits: Visits) -> Row | None:
    """The stored record, if it is of the scans and masks as they are now."""
    try:
        record = read_json(_file(output, visits), FORMAT_VERSION)
    except DamagedError:  # or absent; either way it can be measured again
        return None
    return record if record.get("sources") == _sources(visits) else None


def _store(output: Path, visits: Visits, found: Change | str) -> Row:
    record = _described(visits, found)
    write_json(_file(output, visits), record)
    return dict(record["course"])


def _described(visits: Visits, found: Change | str) -> Row:
    """A person's record, from their change or from the reason why they have none."""
    person = {"participant_id": visits.participant, "format_version": result.FORMAT_VERSION}
    if isinstance(found, str):
        status, message, sides = "failed", found, {}
        rows: list[Row] = [{"side": side, "status": status, "message": message} for side in SIDES]
    else:
        status, message = found.status, " ".join(found.reasons)
        sides = {side: measured for side, measured in sides_of(found).items() if measured}
        rows = table_rows(found, visits.entries[0].row["model"])
    points = [
        {
            "side": side,
            "session": entry.row["session"],
            "status": measured.status,
            "years": visits.years and round(visits.years[i], 3),
            "percent": round(measured.course[i], 3),
            "volume_mm3": round(measured.first_mm3 * (1 + measured.course[i] / 100), 1),
            "scan": entry.name,
        }
        for side, measured in sides.items()
        for i, entry in enumerate(visits.entries)
    ]
    course = {
        "participant": visits.participant,
        "status": status,
        "message": message,
        "sessions": visits.sessions,
        "years": visits.years,
        "percent": {side: list(measured.course) for side, measured in sides.items()},
        "margin": {side: m.interval[1] - m.percent for side, m in sides.items()},
    }
    return {
        "format_version": FORMAT_VERSION,
        "sources": _sources(visits),
        "settings": _settings(visits),
        "course": course,
        CHANGE_TABLE: [person | row for row in rows],
        SESSIONS_TABLE: [person | point for point in points],
    }
