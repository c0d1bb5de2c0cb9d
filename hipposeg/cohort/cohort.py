"""A cohort's folder, and all that can be done with it, from Python and from the command line."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack

from hipposeg.cohort.choices import Call
from hipposeg.cohort.keywords import (
    BidsOptions,
    File,
    Label,
    PredictOptions,
    WorkOptions,
    as_conditions,
    as_labels,
    as_path,
    as_paths,
    checked,
)
from hipposeg.cohort.planning.bids import Selection
from hipposeg.cohort.rows import NormsFit, Rows, Run, plain_rows
from hipposeg.cohort.run import CohortRun, Runner
from hipposeg.cohort.workers import Hardware
from hipposeg.core.advice import errors_for_caller, for_caller, tell
from hipposeg.core.measurement import Row
from hipposeg.core.wording import some_of
from hipposeg.io.walk import Skipped
from hipposeg.store.columns import INCLUDES
from hipposeg.store.layout import CHANGE_TABLE, SESSIONS_TABLE

if TYPE_CHECKING:
    from hipposeg.cohort.table import CohortTable
    from hipposeg.norms.scores import Norms

NO_VISITS = (
    "No one has several sessions, so there is no change to measure. To say whose each scan is, "
    "give --participants a table with the columns scan, participant_id and date."
)


class Cohort:
    """The results of many scans, kept in `folder`: masks, `volumes.csv` and `report.html`.

    The folder is the whole state, so Python and the command line can take turns on it, and a call
    that was stopped goes on where it left off. Each method returns a list of dicts for
    `pandas.DataFrame`. Warnings go to `logging`, and are also in that list's `notes`.
    """

    def __init__(self, folder: File) -> None:
        self.folder = as_path("folder", folder)
        self._told: set[str] = set()

    def __repr__(self) -> str:
        return f"Cohort({str(self.folder)!r})"

    @errors_for_caller
    def predict(self, scans: File | Iterable[File], **options: Unpack[PredictOptions]) -> Run:
        """Segment those of `scans` that are not done yet, and return the rows of them all.

        `scans` is a scan or a folder of them, or several of either. A scan that fails gets a row
        with the reason, and raises nothing. The options are those of the command line:

        - what is drawn: `model`, `contrast`, `series`, `xform`, `tta`, `partial`, `force`
        - what the table gains: `participants`, `norms`, `longitudinal`
        - what is written: `save_parts`, `save_probabilities`, `save_structures`, `replace_edited`
        - where it runs: `device`, `threads`, `jobs`, `scheduler`

        One that is left out, or None, stays as the cohort has it. `progress=False` hides the bar.
        """
        given = checked(options, PredictOptions)
        return self._result(self._runner(given).predict(as_paths("scans", scans), Call.of(given)))

    @errors_for_caller
    def predict_bids(
        self,
        root: File,
        *,
        participant_label: Label | Iterable[Label] = (),
        session_label: Label | Iterable[Label] = (),
        group: bool = False,
        **options: Unpack[BidsOptions],
    ) -> Run:
        """The same for the BIDS data set at `root`, or for those of its labels that are given.

        With `group`, nothing is segmented: the tables are made, and every row is returned.
        """
        given = checked(options, BidsOptions)
        selection = Selection(
            as_labels("participant_label", participant_label),
            as_labels("session_label", session_label),
        )
        run = self._runner(given).predict_bids(
            as_path("root", root), Call.of(given), None if group else selection
        )
        return self._result(run, of_everyone=group)

    @errors_for_caller
    def recheck(self, **options: Unpack[WorkOptions]) -> Run:
        """Give another version's rows this one's verdicts and measures, and return every row.

        Masks, edits and decisions stay as they are.
        """
        return self._result(self._runner(checked(options, WorkOptions)).recheck(), of_everyone=True)

    @errors_for_caller
    def rows(self) -> Rows:
        """A dict for each scan, with the columns of `volumes.csv`. Nothing is written.

        It takes in the edits, decisions and participants as they are at this moment. Numbers are
        numbers, `include` and `edited` are booleans, and what was not measured is None.
        """
        table = Runner(self.folder).table()
        return Rows(_plain(table), self._tell(table.notes, again=False))

    @errors_for_caller
    def rebuild(self, *, participants: File | None = None, norms: File | None = None) -> Rows:
        """Write the tables and the report again, without segmenting, and return every row.

        The cohort remembers the `participants` and the `norms` that are given.
        """
        call = Call.of(checked({"participants": participants, "norms": norms}))
        table = Runner(self.folder).rebuild(call)
        return Rows(_plain(table), self._tell(table.notes))

    @errors_for_caller
    def fit_norms(
        self,
        output: File,
        *,
        controls: Mapping[str, object] | None = None,
        by: str | Iterable[str] | None = None,
        participants: File | None = None,
    ) -> NormsFit:
        """Fit norms on the included controls, save them at `output`, and return each site's fit.

        `controls` gives each column's value or values, as in `{"group": ["CN", "HC"]}`, and is
        everyone by default. `by` names the columns that make a site. By default those are the site
        and the scanner, where the controls differ in them; "none" gives one level for everyone.
        To score the rows, give the file as `norms` to `rebuild` or `predict`.
        """
        from hipposeg.norms.file import check_norms_name, save_norms
        from hipposeg.norms.fit import fit_cohort
        from hipposeg.store.owned import check_outputs

        path = as_path("output", output)
        people = checked({"participants": participants}).get("participants")
        wanted = {} if controls is None else as_conditions("controls", controls)
        columns = None if by is None else as_labels("by", by)
        check_outputs([path], [people])
        check_norms_name(path)
        table = Runner(self.folder).table(people)
        of_rows = [note for note in table.notes if note not in table.scoring.doubts]
        notes = self._tell(of_rows, again=False)
        fitted = fit_cohort([entry.row for entry in table.entries], wanted, columns)
        save_norms(fitted.norms, path)
        notes += [tell(f"{some_of(s)}: {why}", "left out") for why, s in fitted.left_out.items()]
        result = NormsFit(fitted.summary, notes + self._tell(fitted.notes))
        result.description = _described(fitted.norms)
        return result

    @errors_for_caller
    def measure_change(self, *, by_session: bool = False, **options: Unpack[WorkOptions]) -> Rows:
        """Measure the change of each person who has several visits, unless that is done.

        Returns the rows of `change.csv`, one for each person and side, or with `by_session` those
        of `change_sessions.csv`.
        """
        from hipposeg.cohort.change_tables import change_of

        run = self._runner(checked(options, WorkOptions)).measure_change()
        tables = change_of(self.folder, run.table).tables
        columns, rows = tables[SESSIONS_TABLE if by_session else CHANGE_TABLE]
        own = {*columns} - {*run.table.joined}
        return Rows(plain_rows(rows, columns, own), self._result(run).notes)

    def _runner(self, given: dict[str, Any]) -> Runner:
        named = {name: given[name] for name in WorkOptions.__annotations__ if name in given}
        shows_progress = named.pop("progress", True)
        return Runner(self.folder, Hardware(**named), shows_progress)

    def _result(self, run: CohortRun, of_everyone: bool = False) -> Run:
        """The rows of a call's own scans, or `of_everyone`. It logs the call's notes."""
        masks = (entry.record.mask for entry in run.table.entries)
        by_mask = dict(zip(masks, _plain(run.table), strict=True))
        rows = [by_mask[job.mask] for job in run.kept if job.mask in by_mask]
        result = Run(notes=run.told)
        result.skipped, result.done = len(rows), sum(done.is_stored for done in run.done)
        result.notes += [
            tell(f"{row['scan']}: {row['message']}", row["status"])
            for row in rows
            if row["status"] != "ok"
        ]
        for job, measurement, is_stored in run.done:
            if is_stored and job.mask in by_mask:
                rows.append(by_mask[job.mask])
            else:
                own = measurement.cells() | dict.fromkeys(INCLUDES, False) | {"scan": job.name}
                rows += plain_rows([own], run.table.columns, run.table.columns)
            if not is_stored:
                result.notes.append(tell(f"{self.folder / job.mask} is kept as it was."))
        result.notes += [tell(note, "left out") for note in _left_out(run.left_out)]
        result.notes += self._tell([*run.notes, *run.table.notes])
        if run.followed is not None:
            from hipposeg.cohort.change_tables import change_of

            courses = change_of(self.folder, run.table).courses
            courses = [course for course in courses if course["participant"] in run.followed]
            result.change = {course["participant"]: course["status"] for course in courses}
            result.notes += _tell_of_change(courses)
        result.failed = sum(row["status"] == "failed" for row in rows)
        result += by_mask.values() if of_everyone else sorted(rows, key=lambda row: row["scan"])
        return result

    def _tell(self, notes: Sequence[str], again: bool = True) -> list[str]:
        """Unless `again`, a note that this object has logged before is only returned."""
        worded = [
            tell(note) if again or note not in self._told else for_caller(note) for note in notes
        ]
        self._told.update(notes)
        return worded


def _plain(table: "CohortTable") -> list[Row]:
    own = {*table.columns} - {*table.joined}
    return plain_rows([entry.row for entry in table.entries], table.columns, own)


def _described(norms: "Norms") -> str:
    youngest, oldest = norms.age_limits
    return (
        f"Fitted norms {norms.digest} on {norms.controls} controls aged {int(norms.ages[0])} to "
        f"{int(norms.ages[1])}. They score ages {youngest:.0f} to {oldest:.0f}, and allow for "
        f"{norms.head_measure}."
    ) + (f" Each {norms.site_in_words} has its own level." if norms.by else "")


def _tell_of_change(courses: Sequence[Row]) -> list[str]:
    if not courses:
        return [tell(NO_VISITS)]
    return [
        tell(f"{course['participant']}'s change: {course['message']}", course["status"])
        for course in courses
        if course["status"] != "ok"
    ]


def _left_out(skipped: Sequence[Skipped]) -> Iterator[str]:
    """One line for each reason. Only what is plainly no scan is cut short."""
    paths = defaultdict(list)
    for path, reason in skipped:
        paths[reason.rstrip(".")].append(str(path))
    for reason, names in paths.items():
        is_plain = reason in ("is not a scan", "is DICOM, but not an image")
        yield f"{some_of(names, 5 if is_plain else len(names))}: {reason}."
