"""Each person's change over their sessions: measure it once, keep it, and write its tables.

A person's record, in `.hipposeg/change/`, names the scans and masks that it was measured from. If
a mask is edited or rejected later, the tables show no number until the person is measured again.
"""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from hipposeg import __version__
from hipposeg.change import result
from hipposeg.change.result import Change, sides_of, table_rows
from hipposeg.cohort.entries import Entry
from hipposeg.cohort.job import Row
from hipposeg.cohort.records import FOLDER
from hipposeg.cohort.sessions import Series, in_order, series_of, side_statuses
from hipposeg.cohort.workers import Workers
from hipposeg.core.errors import HipposegError
from hipposeg.core.structures import SIDES
from hipposeg.io.files import digest_of, read_json, write_json
from hipposeg.io.tables import write_table

FORMAT_VERSION = 1
TABLE, SESSIONS_TABLE = TABLES = "change.csv", "change_sessions.csv"
COLUMNS = ("participant_id", *result.COLUMNS)
SESSION_COLUMNS = (
    *("participant_id", "side", "session", "status", "years", "percent", "volume_mm3"),
    *("scan", "format_version"),
)
STALE = "A scan, a mask or a decision is new since the change was measured. Run --longitudinal."
DIED = "The worker died on this person, perhaps for lack of memory. Rerun with fewer --jobs."


def check_tables(output: Path) -> None:
    """Refuse to replace tables that someone else wrote."""
    for path in (output / name for name in TABLES):
        if path.exists() and not _folder(output).is_dir():
            raise HipposegError("is in the way, and hipposeg did not write it. Move it.", path)


def run_longitudinal(
    output: Path, entries: Sequence[Entry], participants: Collection[str], workers: Workers
) -> Iterator[Row]:
    """Measure those of the `participants` who have several sessions, unless that is done.

    `entries` are all of the cohort's, with decisions. Yields each person's course as it is ready.
    """
    from hipposeg.cohort.change_job import ChangeJob, Session, measure_person

    check_tables(output)
    _folder(output).mkdir(exist_ok=True)
    jobs: dict[ChangeJob, Series] = {}
    for series in series_of(entries):
        if series.participant not in participants:
            continue
        try:
            series = _measurable(series)
        except HipposegError as error:
            yield _store(output, series, str(error))
            continue
        record = _record(output, series)
        if record and record["course"]["percent"] and record["settings"] == _settings(series):
            yield record["course"]
            continue
        sessions = [
            Session(
                entry.row["session"],
                entry.scan,
                entry.xform,
                entry.row["contrast"] or "t1",
                (output / entry.record.mask).read_bytes(),
                side_statuses(entry),
                entry.row["message"],
            )
            for entry in series.entries
        ]
        jobs[ChangeJob(series.participant, sessions, series.years, series.doubts)] = series
    for job, found in workers.share_out(measure_person, list(jobs)) if jobs else ():
        yield _store(output, jobs[job], found or DIED)


def publish_change(output: Path, entries: Sequence[Entry]) -> list[Row]:
    """Write both tables, if change was ever asked for, and return each person's course.

    A course has `participant`, `status`, `message`, `sessions`, `years` (or None), and for each
    measured side, its `percent` at each session and the `margin` of the last.
    """
    if not _folder(output).is_dir():
        return []
    records = [
        _record(output, series) or _described(series, STALE)
        for series in series_of(entries)
        if _file(output, series).exists()
    ]
    for name, columns in ((TABLE, COLUMNS), (SESSIONS_TABLE, SESSION_COLUMNS)):
        write_table(output / name, columns, [row for record in records for row in record[name]])
    return [record["course"] for record in records]


def _measurable(series: Series) -> Series:
    if len(series.entries) < 2:
        raise HipposegError(" ".join(["Fewer than two sessions are usable.", *series.doubts]))
    return in_order(series)


def _folder(output: Path) -> Path:
    return output / FOLDER / "change"


def _file(output: Path, series: Series) -> Path:
    return _folder(output) / f"{digest_of(series.participant.encode(errors='replace'))}.json"


def _sources(series: Series) -> Row:
    """What a person's change was measured from, by session."""
    return {
        entry.row["session"]: [entry.record.content, entry.mask_digest, side_statuses(entry)]
        for entry in series.entries
    }


def _settings(series: Series) -> Row:
    return {"hipposeg": __version__, "years": series.years, "doubts": series.doubts}


def _record(output: Path, series: Series) -> Row | None:
    """The stored record, if it is of the scans and masks as they are now."""
    if not (path := _file(output, series)).exists():
        return None
    try:
        record = read_json(path, FORMAT_VERSION)
    except HipposegError as error:
        if error.__cause__:  # only damaged, so it can be measured again
            return None
        raise
    return record if record.get("sources") == _sources(series) else None


def _store(output: Path, series: Series, found: Change | str) -> Row:
    record = _described(series, found)
    write_json(_file(output, series), record)
    return dict(record["course"])


def _described(series: Series, found: Change | str) -> Row:
    """A person's record, from their change or from the reason why they have none."""
    person = {"participant_id": series.participant, "format_version": result.FORMAT_VERSION}
    if isinstance(found, str):
        status, message, sides = "failed", found, {}
        rows: list[Row] = [{"side": side, "status": status, "message": message} for side in SIDES]
    else:
        status, message = found.status, " ".join(found.reasons)
        sides = {side: measured for side, measured in sides_of(found).items() if measured}
        rows = table_rows(found, series.entries[0].row["model"])
    points = [
        {
            "side": side,
            "session": entry.row["session"],
            "status": measured.status,
            "years": series.years and round(series.years[i], 3),
            "percent": round(measured.course[i], 3),
            "volume_mm3": round(measured.first_mm3 * (1 + measured.course[i] / 100), 1),
            "scan": entry.name,
        }
        for side, measured in sides.items()
        for i, entry in enumerate(series.entries)
    ]
    course = {
        "participant": series.participant,
        "status": status,
        "message": message,
        "sessions": series.sessions,
        "years": series.years,
        "percent": {side: list(measured.course) for side, measured in sides.items()},
        "margin": {side: m.interval[1] - m.percent for side, m in sides.items()},
    }
    return {
        "format_version": FORMAT_VERSION,
        "sources": _sources(series),
        "settings": _settings(series),
        "course": course,
        TABLE: [person | row for row in rows],
        SESSIONS_TABLE: [person | point for point in points],
    }
