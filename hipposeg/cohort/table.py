"""A cohort's full table: its entries, with decisions, the participants' columns and norms."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from hipposeg.cohort.participants import join
from hipposeg.cohort.scoring import SCORE_COLUMNS, Scoring, score_entries
from hipposeg.cohort.study import Study
from hipposeg.core.wording import some_of
from hipposeg.report.exclusions import exclusion_bias
from hipposeg.store.columns import COLUMNS, MESSAGE, Column
from hipposeg.store.decision import Decision
from hipposeg.store.decisions import ReviewFile
from hipposeg.store.entries import OUT_OF_REACH, Entry, entries_of
from hipposeg.store.records import Records
from hipposeg.store.strays import NOBODYS, find_strays

JOINED = Column("Joined from the study's own table of participants or sessions")
UNLISTED = ("left_decision", "right_decision")  # a row has these beside the table's cells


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
    entries = entries_of(records)
    decisions, remarks = ReviewFile(records.output, entries).read()
    joined = join(entries, study.people, [*COLUMNS, *SCORE_COLUMNS, *MESSAGE, *UNLISTED])
    full = []
    for entry in entries:
        decision = decisions.get(entry.name, Decision())
        row = joined.cells[entry.name] | entry.row | decision.cells(entry.row)
        full.append(replace(entry, row=row))
    scoring = score_entries(records, full, study.offer)
    full = [replace(entry, row=entry.row | scoring.cells.get(entry.name, {})) for entry in full]
    columns = COLUMNS | (SCORE_COLUMNS if scoring.norms else {})
    notes = [*_notes(records, entries), *remarks, *study.notes, *joined.notes, *scoring.notes]
    notes += filter(None, [exclusion_bias(entry.row for entry in full)])
    return CohortTable(
        full,
        columns | dict.fromkeys(joined.columns, JOINED) | MESSAGE,
        notes,
        scoring,
        decisions,
    )


def _notes(records: Records, entries: Sequence[Entry]) -> Iterator[str]:
    for path in records.damaged:
        yield f"{path} is damaged, so its scan has no row until it is segmented again."
    for entry in entries:
        for note in entry.notes:
            if note != OUT_OF_REACH:
                yield f"{records.output / entry.record.mask}: {note}"
    if away := [entry.name for entry in entries if OUT_OF_REACH in entry.notes]:
        yield f"Out of reach, so the earlier results are kept: {some_of(away)}."
    if unnamed := find_strays(records).get(NOBODYS):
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
    rows = [entry.row for entry in entries if entry.mask]
    models = Counter(f"{row['model_name'] or 'own weights'} {row['model']}" for row in rows)
    if len({row["model"] for row in rows}) > 1:
        yield (
            f"This cohort mixes models ({_counted(models)}), whose volumes are not comparable. "
            "Run all its scans with one --model."
        )
    contrasts = Counter(row["contrast"] for row in rows if row["contrast"])
    if len(contrasts) > 1:
        yield (
            f"This cohort mixes contrasts ({_counted(contrasts)}), whose volumes differ. "
            "Compare scans of one contrast only."
        )


def _counted(counts: Counter[str]) -> str:
    return ", ".join(f"{name}: {count}" for name, count in counts.most_common())
