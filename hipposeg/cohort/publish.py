"""Write a cohort's table, its dictionary and its report, from the masks as they are now."""

import json
import os
from dataclasses import replace
from pathlib import Path

from hipposeg.cohort.colours import write_colour_tables
from hipposeg.cohort.entries import Entry, ids_of, open_records
from hipposeg.cohort.job import Row
from hipposeg.cohort.longitudinal import publish_change
from hipposeg.cohort.planning.names import DICTIONARY, REPORT, TABLE
from hipposeg.cohort.records import Records
from hipposeg.cohort.sidecar import describe, sidecar_of, write_sidecar
from hipposeg.cohort.study.remembered import Study, open_study
from hipposeg.cohort.table import Cohort, cohort_of
from hipposeg.io.files import write_json
from hipposeg.io.tables import write_table
from hipposeg.report.cohort_page import write_report


def rebuild(output: Path) -> Cohort:
    """Measure the edited masks in `output` again, and write its table and report. No segmenting."""
    records = open_records(output)
    return publish(records, open_study(records))


def publish(records: Records, study: Study) -> Cohort:
    """Other calls may be adding to the folder, so this takes in their records too."""
    output = records.output
    with records.locked():
        study.remember(records)
        cohort = cohort_of(records.refresh(), study)
        for entry in cohort.entries:
            _bring_up_to_date(entry, records)
        rows = [entry.row for entry in cohort.entries]
        write_table(output / TABLE, list(cohort.columns), map(_as_text, rows))
        _write_dictionary(output / DICTIONARY, cohort)
        write_colour_tables(output)
        write_report(
            output / REPORT,
            [
                entry.row
                | {"hipposeg": entry.row["hipposeg_version"], "tta": entry.record.option("tta")}
                for entry in cohort.entries
            ],
            [entry.picture for entry in cohort.entries],
            cohort.norms,
            publish_change(output, cohort.entries),
        )
    return cohort


def _bring_up_to_date(entry: Entry, records: Records) -> None:
    """Remember an edit's volumes and a moved scan's place, and keep the sidecar true."""
    stored, record = records.by_mask[entry.record.mask], entry.record
    if not record.home and os.path.lexists(entry.scan):
        row = record.row | ids_of(entry.scan)
        record = replace(record, row=row, source=str(entry.scan), home=str(records.home))
    if (
        entry.mask
        and entry.mask.exists()
        and (record.edit or stored.edit or not sidecar_of(entry.mask).exists())
    ):
        write_sidecar(entry.mask, describe(entry.row, record.fingerprint), record.mask_digest)
    if record != stored:
        records.save(record)


def _as_text(row: Row) -> Row:
    return {k: str(value).lower() if isinstance(value, bool) else value for k, value in row.items()}


def _write_dictionary(path: Path, cohort: Cohort) -> None:
    """In the form of a BIDS data dictionary. Someone else's file of that name is left as it is."""
    try:
        is_ours = "left_mm3" in json.loads(path.read_bytes())
    except FileNotFoundError:
        is_ours = True
    except (ValueError, TypeError):
        is_ours = False
    if is_ours:
        content = {
            name: {"Description": meaning} | ({"Units": unit} if unit else {})
            for name, (meaning, unit) in cohort.columns.items()
        }
        write_json(path, content)
