"""Write a cohort's tables and its report, from the masks as they are now."""

from hipposeg.cohort.change_tables import publish_change
from hipposeg.cohort.study import Study
from hipposeg.cohort.table import CohortTable, table_of
from hipposeg.report.cohort_page import write_report
from hipposeg.store.colours import write_colour_tables
from hipposeg.store.layout import REPORT
from hipposeg.store.masks import MaskWriter
from hipposeg.store.moves import finish_moves
from hipposeg.store.records import Records
from hipposeg.store.tables import write_volumes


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
        write_report(
            output / REPORT,
            [entry.row | {"tta": entry.record.options.tta} for entry in entries],
            [entry.picture for entry in entries],
            table.scoring.in_use,
            publish_change(output, table),
        )
    return table
