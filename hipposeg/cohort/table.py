"""A cohort's full table: its entries, with decisions, the participants' columns and norms."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from hipposeg.cohort.scoring import SCORE_COLUMNS, Scoring, score_entries
from hipposeg.cohort.study import Study
from hipposeg.core.acquisition import Acquisition
from hipposeg.core.measurement import Row
from hipposeg.core.wording import some_of
from hipposeg.io.cases import name_key
from hipposeg.io.tables import heading_key, number
from hipposeg.metadata.cells import sex_in
from hipposeg.report.cautions import cautions
from hipposeg.store.columns import ACQUISITION, COLUMNS, MESSAGE, Column
from hipposeg.store.decision import Decision
from hipposeg.store.decisions import ReviewFile
from hipposeg.store.entries import OUT_OF_REACH, Entry, entries_of
from hipposeg.store.records import Records
from hipposeg.store.strays import NOBODYS, find_strays

JOINED = Column("Joined from the study's own table of participants or sessions")
PREFIXED = ("decision", "rank")  # a study's columns of these names have always had the prefix
UNLISTED = (
    "person_key",
    "left_decision",
    "right_decision",
)  # a row has these beside the table's cells


@dataclass(frozen=True)
class CohortTable:
    """Each entry's row has every column that it has a value for, and those in `UNLISTED`."""

    entries: list[Entry]
    columns: dict[str, Column]  # in the table's order
    notes: list[str]  # for the user
    scoring: Scoring
    decisions: dict[str, Decision]  # by the entry's name

    @property
    def joined(self) -> list[str]:
        """The columns that hold text from the study's own tables."""
        return [name for name, column in self.columns.items() if column is JOINED]


def table_of(records: Records, study: Study) -> CohortTable:
    strays = find_strays(records)
    entries = entries_of(records, strays)
    decisions, remarks = ReviewFile(records.output, entries).read()
    account = study.account(records, entries)
    headings = _headings(account.columns)
    full = []
    for entry in entries:
        known, decision = account.acquisitions[entry.name], decisions.get(entry.name, Decision())
        row = {headings[column]: cell for column, cell in account.cells[entry.name].items()}
        row |= entry.row | _cells_of(known, row) | decision.cells(entry.row)
        full.append(replace(entry, row=row, acquisition=known))
    scoring = score_entries(records, full, study.offer)
    full = [replace(entry, row=entry.row | scoring.cells.get(entry.name, {})) for entry in full]
    columns = COLUMNS | (SCORE_COLUMNS if scoring.norms else {})
    notes = [
        *_notes(records, full, strays.get(NOBODYS)),
        *remarks,
        *account.notes,
        *scoring.notes,
        *scoring.doubts,
    ]
    notes += cautions([entry.row for entry in full])
    return CohortTable(
        full,
        columns | {name: JOINED for name in headings.values() if name not in columns} | MESSAGE,
        notes,
        scoring,
        decisions,
    )


def _headings(columns: Sequence[str]) -> dict[str, str]:
    """The name in our table of each of the study's columns.

    One that is named as ours gets a prefix, unless ours is read from it, as `site` is.
    """
    reserved = {*map(heading_key, (*COLUMNS, *SCORE_COLUMNS, *MESSAGE, *UNLISTED, *PREFIXED))}
    reserved -= {heading_key(name) for name in ACQUISITION if "message" not in name}
    spellings, headings = dict[str, str](), {}
    for column in columns:
        name = f"participant_{column}" if heading_key(column) in reserved else column
        headings[column] = spellings.setdefault(name_key(name).replace(" ", "_"), name)
    return headings


def _cells_of(known: Acquisition, joined: Row) -> Row:
    """The study's own scanner, sex and years stay as written, but a code for the sex is read."""
    cells = known.cells()
    cells["sex"] = joined.get("sex", known.sex)
    named = (cell for name, cell in joined.items() if cell and heading_key(name) == "scanner")
    cells["scanner"] = next(named, known.scanner)
    if (years := number(joined.get("years_from_first"))) is not None:
        cells["years_from_first"] = years
    if (
        known.sex
        and cells["sex"].casefold() not in ("o", "other")
        and sex_in(cells["sex"]) != known.sex
    ):
        cells["sex"] = known.sex
    ids = {"participant_id": known.participant, "session": known.session}
    return cells | ids | {"person_key": known.person}


def _notes(
    records: Records, entries: Sequence[Entry], unnamed: Sequence[str] | None
) -> Iterator[str]:
    for path in records.damaged:
        yield f"{path} is damaged, so its scan has no row until it is segmented again."
    for entry in entries:
        edit = entry.record.real_edit
        is_accepted = (
            edit
            and not edit.is_impossible
            and all(entry.row[f"{side}_decision"] == "accept" for side in edit.changed_sides)
        )
        for note in entry.notes[len(edit.reasons) if edit and is_accepted else 0 :]:
            if note != OUT_OF_REACH:
                yield f"{records.output / entry.record.mask}: {note}"
    if away := [entry.name for entry in entries if OUT_OF_REACH in entry.notes]:
        yield f"Out of reach, so the earlier results are kept: {some_of(away)}."
    if unnamed:
        yield (
            f"These images lie among the masks, and are not measured: {some_of(unnamed)}. Save a "
            "correction under its mask's name."
        )
    if older := Counter(e.record.checked_by for e in entries if e.row["checks_message"]):
        yield (
            f"{older.total()} of the rows were checked by another version "
            f"({', '.join(map(str, older))}). This checks them again, and changes no mask: "
            f"hipposeg recheck {shlex.quote(str(records.output))}"
        )
