"""A cohort's scans as they are now: each record, checked against the mask that is on the disk."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import Path

from hipposeg.core.acquisition import Acquisition
from hipposeg.core.measurement import Row
from hipposeg.core.structures import SIDES
from hipposeg.core.verdict import Cause, Finding, verdict, worst_first
from hipposeg.core.wording import some_of
from hipposeg.io.files import digest
from hipposeg.io.source import Source, name_with_series
from hipposeg.store.columns import TABLE_VERSION
from hipposeg.store.layout import extra_name
from hipposeg.store.owned import Authorship, authorship_of
from hipposeg.store.pictures import Picture, picture_as_drawn, picture_as_edited
from hipposeg.store.records import EDIT_PICTURE, PICTURE, Edit, Record, Records, open_records
from hipposeg.store.sidecar import drawn_digest
from hipposeg.store.strays import find_strays

OUT_OF_REACH = "The scan is out of reach, so its earlier result is kept."
SCAN_CHANGED = "The scan has changed since its mask was edited. Check that the two still fit."
NONE_IN_ANAT = "scan in an anat folder"  # in the message on a BIDS subject that has none
OTHER_CHECKS = "Checked by hipposeg {}, not by this version. Run hipposeg recheck on the folder."


@dataclass(frozen=True)
class Entry:
    """One scan of a cohort."""

    name: str  # its `scan` cell, which no other row has
    source: Source  # it may be out of reach
    record: Record
    mask: Path | None
    picture: Path | None  # where that of its mask belongs; see `read_picture`
    row: Row
    notes: tuple[str, ...]  # what has happened since it was segmented; also in the row's message
    strays: Sequence[str] = ()  # the images beside its mask that may be corrections of it
    acquisition: Acquisition = field(default_factory=Acquisition)  # only in the full table

    @property
    def is_scan(self) -> bool:
        """False for the row that stands for a BIDS subject without a scan."""
        return bool(self.record.content) or NONE_IN_ANAT not in self.record.measurement.message

    @property
    def edited(self) -> bool:
        return bool(self.record.real_edit)

    @property
    def mask_digest(self) -> str | None:
        """It changes with the mask or the scan under it, and not if that is only saved again."""
        if not self.mask:
            return None
        edit = self.record.real_edit
        return f"{edit.digest if edit else self.record.mask_digest}{'*' * self.record.scan_changed}"

    def side_digest(self, side: str) -> str | None:
        """As `mask_digest`, but an edit of the other side leaves it as it is."""
        edit = self.record.real_edit
        if not edit or edit.is_impossible or self.record.scan_changed or not self.mask:
            return self.mask_digest
        if side in edit.changed_sides:
            return edit.sides.get(side, edit.digest)
        return self.record.mask_digest

    @property
    def findings(self) -> list[Finding]:
        """All that the row's message says, worst first."""
        edit = self.record.real_edit
        found = [*(edit or self.record).measurement.findings]
        for note in self.notes[len(edit.reasons) if edit else 0 :]:
            is_doubt = note == SCAN_CHANGED
            found.append(
                Finding("warn", note, cause=Cause.EDIT) if is_doubt else Finding("ok", note)
            )
        return worst_first(found)

    def read_picture(self) -> Picture | None:
        """The picture of its mask as that is now, if there is one."""
        if self.picture and self.edited:
            return picture_as_edited(self.picture, self.mask_digest)
        return picture_as_drawn(self.picture) if self.picture else None

    @property
    def problem(self) -> str | None:
        """Why an edited mask has no volumes."""
        edit = self.record.edit
        return " ".join(edit.reasons) if edit and edit.is_impossible else None


class MaskState(Enum):
    AS_DRAWN = auto()  # also where there is no mask, and none was drawn
    GONE = auto()  # deleted, or replaced by a run that was stopped before it wrote the record
    EDITED = auto()
    UNREADABLE = auto()


def read_entries(output: Path) -> list[Entry]:
    """Every scan of the cohort in `output`, in the table's order. This writes nothing."""
    return entries_of(open_records(output))


def refresh(output: Path, entry: Entry) -> Entry:
    """One entry again, since its mask may have been edited. One that has gone has no mask."""
    records = Records(output)
    record = records.on_disk(entry.record.mask) or entry.record
    if replace(record, edit=entry.record.edit) == entry.record:  # then its edit is known already
        record = entry.record
    state, record = check_mask(records, record)
    if state is MaskState.GONE:
        return replace(entry, mask=None)
    return _entry(records, record, entry.name, state, entry.strays)


def entries_of(records: Records, strays: Mapping[str, Sequence[str]] | None = None) -> list[Entry]:
    """A scan whose mask was deleted has no entry. `strays` saves a caller's second search."""
    entries, taken = [], set()
    strays = find_strays(records) if strays is None else strays
    for stored in sorted(records.by_mask.values(), key=lambda r: (r.added, r.mask)):
        state, record = check_mask(records, stored)
        if state is not MaskState.GONE:
            name = record.name
            if name in taken:  # calls from two folders can give two scans by one relative path
                name = name_with_series(records.source_of(record).path, record.series)
            taken.add(name)
            entries.append(_entry(records, record, name, state, strays.get(record.mask, ())))
    return sorted(entries, key=lambda entry: entry.name)


def check_mask(records: Records, record: Record) -> tuple[MaskState, Record]:
    """The state of a record's mask, and the record with what that file holds now."""
    mask = records.output / record.mask
    try:
        file_digest = digest([mask])
    except OSError:
        if os.path.lexists(mask) or not _may_look_into(mask.parent):
            return MaskState.UNREADABLE, record
        return MaskState.GONE if record.mask_digest else MaskState.AS_DRAWN, _with(record, None)
    if file_digest == record.mask_digest:
        return MaskState.AS_DRAWN, _with(record, None)
    if file_digest == drawn_digest(mask):
        return MaskState.GONE, _with(record, None)
    edit = record.edit
    if not (edit and edit.digest == file_digest and edit.is_final):
        from hipposeg.store.edits import examine  # it brings NumPy and SciPy

        edit = examine(record, records, file_digest)
    return MaskState.EDITED if edit.is_real else MaskState.AS_DRAWN, _with(record, edit)


def _with(record: Record, edit: Edit | None) -> Record:
    return record if edit == record.edit else replace(record, edit=edit)


def _entry(
    records: Records, record: Record, name: str, state: MaskState, strays: Sequence[str]
) -> Entry:
    source, row, notes = records.source_of(record), record.cells(), list[str]()
    edit = record.real_edit
    if record.scan_changed:
        notes.append(SCAN_CHANGED)
        for column in ("status", *(f"{side}_status" for side in SIDES)):
            row[column] = verdict([row[column], "warn"])
    if state is MaskState.UNREADABLE:
        notes.append("The mask is out of reach, so its last known volumes are kept.")
    if record.content and not os.access(source.path, os.R_OK):
        notes.append(OUT_OF_REACH)
    for kind in sorted(record.extras.keys() & {"parts", "structures"}):  # the label images
        path = records.output / extra_name(record.mask, kind)
        if authorship_of(path, [record.extras[kind]]) is Authorship.CHANGED:
            notes.append(f"{path.name} was changed, but only the mask itself is measured again.")
    if strays:
        notes.append(
            f"Not measured, though beside the mask: {some_of(strays)}. Save a correction as "
            f"{Path(record.mask).name}, on the scan's grid."
        )
    has_mask = bool(record.mask_digest or edit)
    row |= {
        "scan": name,
        "mask": record.mask if has_mask else None,
        "format_version": TABLE_VERSION,
        "checks_message": OTHER_CHECKS.format(record.checked_by) if record.has_other_checks else "",
        "message": " ".join(filter(None, [row["message"], *notes])),
    }
    return Entry(
        name,
        source,
        record,
        records.output / record.mask if has_mask else None,
        _picture(records, record),
        row,
        (*(edit.reasons if edit else ()), *notes),
        strays,
    )


def _picture(records: Records, record: Record) -> Path | None:
    if edit := record.real_edit:
        return None if edit.is_impossible else records.file(record.mask, EDIT_PICTURE)
    return None if record.is_located is None else records.file(record.mask, PICTURE)


def _may_look_into(folder: Path) -> bool:
    return not os.path.lexists(folder) or os.access(folder, os.X_OK)
