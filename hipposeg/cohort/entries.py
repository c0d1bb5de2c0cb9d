"""A cohort's scans as they are now: each record, checked against the mask that is on the disk."""

import os
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path

from hipposeg.cohort.columns import TABLE_VERSION
from hipposeg.cohort.job import Row, with_series
from hipposeg.cohort.records import FOLDER, Edit, Record, Records
from hipposeg.cohort.sidecar import drawn_digest
from hipposeg.core.errors import HipposegError
from hipposeg.core.structures import PARTS, SIDES
from hipposeg.io.cases import participant_id, session
from hipposeg.io.files import digest
from hipposeg.models.catalogue import name_of

OUT_OF_REACH = "The scan is out of reach, so its earlier result is kept."
SCAN_CHANGED = "The scan has changed since its mask was edited. Check that the two still fit."


@dataclass(frozen=True)
class Entry:
    """One scan of a cohort."""

    names: tuple[str, ...]  # its `scan` cell, which no other row has, then any former ones
    scan: Path  # absolute; it may be out of reach
    series: str | None  # with `xform`, what `read_image` needs to read it as it was segmented
    xform: str | None
    mask: Path | None
    mask_digest: str | None  # changes when the mask does, and not if it is only saved again
    picture: Path  # a JPEG of the mask as hipposeg drew it; absent if the scan could not be read
    edited: bool
    problem: str | None  # why an edited mask has no volumes
    row: Row  # the table's cells; an empty one is absent or None
    notes: tuple[str, ...]  # what has happened since it was segmented; also in the row's message
    record: Record

    @property
    def name(self) -> str:
        return self.names[0]


class MaskState(Enum):
    AS_DRAWN = auto()  # also where there is no mask, and none was drawn
    GONE = auto()  # deleted, or replaced by a run that was stopped before it wrote the record
    EDITED = auto()
    UNREADABLE = auto()


def is_cohort(folder: Path) -> bool:
    return os.path.isdir(folder / FOLDER)  # noqa: PTH112 - unlike Path's, it never raises


def open_records(output: Path) -> Records:
    if not is_cohort(output):
        raise HipposegError("holds no cohort. Give the output folder of predict or bids.", output)
    return Records(output).refresh()


def read_entries(output: Path) -> list[Entry]:
    """Every scan of the cohort in `output`, in the table's order. This writes nothing."""
    return entries_of(open_records(output))


def refresh(output: Path, entry: Entry) -> Entry:
    """One entry again, since its mask may have been edited. One that has gone has no mask."""
    records = Records(output)
    record = records.on_disk(entry.record.mask) or entry.record
    state, edit = check_mask(records, replace(record, edit=entry.record.edit))
    if state is MaskState.GONE:
        return replace(entry, mask=None, mask_digest=None)
    return _entry(records, replace(record, edit=edit), entry.names, state)


def entries_of(records: Records) -> list[Entry]:
    """A scan whose mask was deleted has no entry."""
    entries, taken = [], set()
    for record in sorted(records.by_mask.values(), key=lambda r: (r.added, r.mask)):
        state, edit = check_mask(records, record)
        if state is not MaskState.GONE:
            # Two calls from different folders can give two scans by the same relative path.
            names = (record.name, *record.former_names)
            if record.name in taken:
                names = (with_series(records.scan_of(record), record.series),)
            taken.add(names[0])
            checked = record if edit == record.edit else replace(record, edit=edit)
            entries.append(_entry(records, checked, names, state))
    return sorted(entries, key=lambda entry: entry.name)


def check_mask(records: Records, record: Record) -> tuple[MaskState, Edit | None]:
    """The state of a record's mask, and what its file holds if that has changed."""
    mask = records.output / record.mask
    try:
        file_digest = digest([mask])
    except OSError:
        if os.path.lexists(mask) or not _may_look_into(mask.parent):
            return MaskState.UNREADABLE, record.edit
        return MaskState.GONE if record.mask_digest else MaskState.AS_DRAWN, None
    if file_digest == record.mask_digest:
        return MaskState.AS_DRAWN, None
    if file_digest == drawn_digest(mask):
        return MaskState.GONE, None
    edit = record.edit
    if not (edit and edit.digest == file_digest and edit.is_final):
        from hipposeg.cohort.edits import examine  # it brings NumPy and SciPy

        edit = examine(record, mask, file_digest, records.scan_of(record))
    return MaskState.EDITED if edit.is_real else MaskState.AS_DRAWN, edit


def ids_of(scan: Path) -> Row:
    return {"participant_id": participant_id(scan), "session": session(scan)}


def completed(row: Row, scan: Path, fingerprint: Row | None) -> Row:
    """Add the cells that follow from the others, and those that a record of format 1 lacks."""
    volumes = [row[f"{side}_mm3"] for side in SIDES if f"{side}_mm3" in row]
    implied = {
        **({} if "participant_id" in row else ids_of(scan)),
        "total_mm3": round(sum(volumes), 1) if len(volumes) == len(SIDES) else None,
        "edited": False,
        "contrast": "t1" if volumes else None,
        **{f"{side}_status": row["status"] for side in SIDES},
        "model_name": name_of(row["model"]),
        "hipposeg_version": fingerprint and fingerprint["hipposeg"],
    }
    return implied | row


def _entry(
    records: Records,
    record: Record,
    names: tuple[str, ...],
    state: MaskState,
) -> Entry:
    scan, row, notes = records.scan_of(record), dict(record.row), list[str]()
    edit = record.edit if record.edit and record.edit.is_real else None
    if edit:
        row = _edited(row, edit)
        changed = SCAN_CHANGED if record.scan_changed else None
        notes += filter(None, [edit.problem, edit.doubt, changed])
        if notes and row["status"] == "ok":
            row["status"] = "warn"
    if state is MaskState.UNREADABLE:
        notes.append("The mask is out of reach, so its last known volumes are kept.")
    if record.fingerprint and not os.access(scan, os.R_OK):
        notes.append(OUT_OF_REACH)
    has_mask = bool(record.mask_digest or edit)
    row |= {
        "scan": names[0],
        "mask": record.mask if has_mask else None,
        "format_version": TABLE_VERSION,
        "message": " ".join(filter(None, [row["message"], *notes])),
    }
    return Entry(
        names,
        scan,
        record.option("series"),
        record.option("xform"),
        records.output / record.mask if has_mask else None,
        edit.digest if edit else record.mask_digest,
        records.picture(record.mask),
        bool(edit),
        edit.problem if edit else None,
        completed(row, scan, record.fingerprint),
        tuple(notes),
        record,
    )


def _edited(row: Row, edit: Edit) -> Row:
    """The mask holds no parts, so an edited side has none."""
    sides = SIDES if edit.problem else edit.changed_sides
    stale = {"asymmetry", *(f"{side}_mm3" for side in sides)}
    stale |= {f"{side}_{part}_mm3" for side in sides for part in PARTS}
    row = {column: value for column, value in row.items() if column not in stale}
    if edit.problem:
        row |= dict.fromkeys(["status", *(f"{side}_status" for side in SIDES)], "failed")
    return row | edit.columns | {"edited": True}


def _may_look_into(folder: Path) -> bool:
    return not os.path.lexists(folder) or os.access(folder, os.X_OK)
