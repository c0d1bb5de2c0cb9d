"""Write a cohort's table and its dictionary, and keep the table from contradicting the masks."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from hipposeg.core.errors import HipposegError
from hipposeg.core.measurement import Measurement, Row
from hipposeg.io.files import json_text
from hipposeg.io.tables import read_table
from hipposeg.store.columns import INCLUDES, Column
from hipposeg.store.layout import (
    CHANGE_RECORDS,
    CHANGE_TABLES,
    DECISIONS,
    DICTIONARY,
    REPORT,
    TABLE,
)
from hipposeg.store.owned import remove_output, write_output, write_table

ADVICE = f"Decisions last in {DECISIONS}, and your own columns in the --participants file."
UNFINISHED = "Its mask is being replaced, or that was stopped. Run the command again."
IDENTITY = ("scan", "mask", "participant_id", "session", "format_version")


def write_volumes(output: Path, columns: Mapping[str, Column], rows: Iterable[Row]) -> None:
    """Write the table, and its columns' meanings in the form of a BIDS data dictionary."""
    write_table(output / TABLE, list(columns), rows, ADVICE)
    dictionary = {
        name: {"Description": meaning} | ({"Units": unit} if unit else {})
        for name, (meaning, unit) in columns.items()
    }
    write_output(output / DICTIONARY, json_text(dictionary))


def mark_unfinished(output: Path, masks: Collection[str]) -> None:
    """Call this under the folder's lock, before these masks are replaced or removed.

    Their rows lose their numbers, and the files that are made from all the rows go. So whatever
    stops the run, nothing on the disk describes a mask that is no longer there.
    """
    try:
        table = read_table(output / TABLE, {"scan": [], "mask": []})
    except HipposegError:
        remove_output(output / TABLE)
    else:
        failed = Measurement(message=UNFINISHED).cells() | dict.fromkeys(INCLUDES, False)
        rows = [
            {name: row.cells.get(name) for name in IDENTITY} | failed
            if row.cells["mask"] in masks
            else row.cells
            for row in table.rows
        ]
        write_table(output / TABLE, table.columns, rows, ADVICE)
    for name in (REPORT, *CHANGE_TABLES) if (output / CHANGE_RECORDS).is_dir() else [REPORT]:
        remove_output(output / name)
