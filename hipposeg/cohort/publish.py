"""Write a cohort's tables and its report, from the masks as they are now."""

from collections.abc import Sequence

from hipposeg.cohort.change_tables import publish_change
from hipposeg.cohort.study import Study
from hipposeg.cohort.table import CohortTable, table_of
from hipposeg.core.collector import collector_paused
from hipposeg.io.files import write_atomic
from hipposeg.report.cohort.page import write_report
from hipposeg.store.colours import write_colour_tables
from hipposeg.store.entries import Entry
from hipposeg.store.layout import REPORT
from hipposeg.store.masks import MaskWriter
from hipposeg.store.moves import finish_moves
from hipposeg.store.records import Records
from hipposeg.store.tables import write_volumes


@collector_paused()
def publish(records: Records, study: Study) -> CohortTable:
    """Other calls may be adding to the folder, so this takes in their records too."""
    output, writer = records.output, MaskWriter(records)
    with records.locked():
        finish_moves(records)  # that Ctrl-C stopped
        table = table_of(records.refresh(), study)
        study.remember(records)
        table.scoring.remember(records)
        entries = table.entries
        for entry in entries:
            writer.update(entry.record)
        write_volumes(output, table.columns, (entry.row for entry in entries))
        write_colour_tables(output)
        courses = publish_change(output, table)
        _draw_edits(entries)
        norms, doubts = table.scoring.in_use, table.scoring.doubts
        write_report(output / REPORT, entries, table.decisions, norms, courses, doubts)
    return table


def _draw_edits(entries: Sequence[Entry]) -> None:
    """Each edit is drawn once. Until it can be, its scan has no picture."""
    for entry in entries:
        if entry.edited and entry.picture and not entry.read_picture():
            from hipposeg.report.picture import picture_of_edit  # it brings NumPy and SciPy

            if picture := picture_of_edit(entry):
                write_atomic(entry.picture, picture)
