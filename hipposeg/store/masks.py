"""Write and remove one scan's files in a cohort's folder. The caller holds its lock."""

import os
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from hipposeg.core.advice import tell
from hipposeg.core.errors import HipposegError
from hipposeg.core.structures import EXTRAS
from hipposeg.io.files import digest_of, write_atomic
from hipposeg.io.recognise import name_fault_in_itk
from hipposeg.store.entries import MaskState, check_mask
from hipposeg.store.layout import TABLE, extra_name
from hipposeg.store.outcome import Outcome
from hipposeg.store.owned import Authorship, authorship_of, remove_output, write_output
from hipposeg.store.records import (
    COMPANIONS,
    DRAWN_VOXELS,
    EARLIER_PICTURE,
    PICTURE,
    Record,
    Records,
    version_of,
)
from hipposeg.store.sidecar import drawn_digest, remove_sidecar, write_sidecar
from hipposeg.store.tables import mark_unfinished


class MaskWriter:
    """One call's writes. `at_stake` are the masks that it may replace or remove."""

    def __init__(self, records: Records, at_stake: Collection[str] = ()) -> None:
        self._records, self._at_stake = records, set(at_stake)
        self._marked: tuple[int, ...] | None = None  # the table's version, as it was marked
        self._has_told_of_itk = False

    def save(self, outcome: Outcome, replace_edited: bool = False) -> bool:
        """Returns False, and writes nothing, where that would lose an edit or a sound mask.

        The sidecar goes first and the record last, so a mask that a kill leaves without its record
        is still known to be hipposeg's own.
        """
        records, record = self._records, outcome.record
        mask, earlier = records.output / record.mask, records.on_disk(record.mask)
        if earlier and self._must_stay(earlier, outcome, replace_edited):
            return False
        if not earlier and is_in_the_way(mask):
            if not outcome.mask:
                return False
            raise HipposegError("is in the way, and may hold someone's work. Move it.", mask)
        if earlier and (earlier.edit or earlier.mask_digest not in (None, record.mask_digest)):
            self._mark(record.mask)
        written = _written(mask, earlier)
        for kind in EXTRAS:
            path, ours = self._extra(record.mask, kind, earlier)
            if kind in outcome.extras:
                write_output(path, outcome.extras[kind], ours, stamp=False)
            elif ours:  # it showed the earlier mask
                remove_output(path, ours)
        if outcome.mask:
            write_sidecar(mask, record, earlier)
            write_output(mask, outcome.mask, written, stamp=False)
            if not self._has_told_of_itk and (fault := name_fault_in_itk(mask)):
                self._has_told_of_itk = True
                tell(f"{fault} The same goes for any other such pair.")
        elif os.path.lexists(mask):  # of the scan or the options that were here before
            remove_output(mask, written)
            remove_sidecar(mask, earlier)
        new = {PICTURE: outcome.picture, DRAWN_VOXELS: outcome.voxels}
        self._write_companions(record.mask, dict.fromkeys(COMPANIONS) | new)
        records.save(record)
        return True

    def update(self, record: Record) -> None:
        """Store what has become known of a mask that stays as it is, and keep its sidecar true."""
        earlier, mask = self._records.by_mask.get(record.mask), self._records.output / record.mask
        if not earlier or self._records.on_disk(record.mask) is not earlier:
            return  # another call has been here since
        if os.path.exists(mask) and (record != earlier or drawn_digest(mask) != record.mask_digest):  # noqa: PTH110
            write_sidecar(mask, record, earlier)
        was, now = (one.real_edit and one.real_edit.digest for one in (earlier, record))
        if "structures" in record.extras and was != now:
            record = self._with_structures_redrawn(record)
        if record != earlier:
            self._records.save(record)

    def recheck(self, record: Record, outcome: Outcome) -> None:
        """Take a newer version's verdict and measures of a scan. Its mask and volumes stay."""
        new, old = outcome.record, record.measurement
        measurement = replace(new.measurement, volumes_mm3=old.volumes_mm3, asymmetry=old.asymmetry)
        # The first release kept no digests of the sides, and a scan that fails has none either.
        is_same = new.sides == record.sides and bool(new.sides or not record.mask_digest)
        if outcome.picture and is_same:
            self._write_companions(record.mask, {PICTURE: outcome.picture, EARLIER_PICTURE: None})
        elif record.is_located is None:
            self._write_companions(record.mask, {EARLIER_PICTURE: None})
        edit = record.edit and replace(record.edit, is_final=False)
        checked = replace(record, measurement=measurement, checked_by=new.checked_by, edit=edit)
        self.update(replace(checked, is_located=new.is_located, header=new.header, grid=new.grid))

    def remove(self, record: Record, copied: Collection[str] = ()) -> None:
        """Forget a scan. A copy of any edit is kept, unless its digest is among those `copied`."""
        mask = self._records.output / record.mask
        if os.path.lexists(mask):
            self._mark(record.mask)
            remove_output(mask, [*_written(mask, record), *copied])
        remove_sidecar(mask, record)
        for kind in record.extras:
            path, ours = self._extra(record.mask, kind, record)
            remove_output(path, [*ours, *copied])
        self._records.remove(record)

    def _write_companions(self, mask: str, contents: Mapping[str, bytes | None]) -> None:
        for suffix, content in contents.items():
            if content:
                write_atomic(self._records.file(mask, suffix), content)
            else:
                self._records.file(mask, suffix).unlink(missing_ok=True)

    def _with_structures_redrawn(self, record: Record) -> Record:
        """The image of all structures shows the mask as it is, with any edit that is possible."""
        from hipposeg.store.edits import structures_now  # it brings NumPy and SciPy

        path, ours = self._extra(record.mask, "structures", record)
        if authorship_of(path, ours) is not Authorship.OURS or (
            record.edit and record.edit.is_impossible
        ):
            return record
        content = structures_now(record, self._records, path)
        write_output(path, content, ours)  # with a stamp, since the record is saved later
        return replace(record, extras=record.extras | {"structures": digest_of(content)})

    def _must_stay(self, earlier: Record, outcome: Outcome, replace_edited: bool) -> bool:
        """The mask is looked at again, since it may have been edited while its scan was at work."""
        state, _ = check_mask(self._records, earlier)
        if state is MaskState.EDITED:
            return not (replace_edited and outcome.mask)
        if state is MaskState.AS_DRAWN and earlier.mask_digest and not outcome.record.content:
            # No verdict came, so the fault may be a worker's, the network's or an option's.
            return self._records.source_of(earlier).digest() in (None, earlier.content)
        return state is MaskState.UNREADABLE

    def _mark(self, mask: str) -> None:
        """Mark all the rows at stake at once, and again only if another call writes the table."""
        table = self._records.output / TABLE
        if table.exists() and (version_of(table) != self._marked or mask not in self._at_stake):
            self._at_stake.add(mask)
            mark_unfinished(self._records.output, self._at_stake)
            self._marked = version_of(table) if table.exists() else None

    def _extra(self, mask: str, kind: str, record: Record | None) -> tuple[Path, list[str]]:
        """An extra image's path, and its digest if the record has one."""
        known = [record.extras[kind]] if record and kind in record.extras else []
        return self._records.output / extra_name(mask, kind), known


def is_in_the_way(mask: Path) -> bool:
    """Whether a file that has no record must not be replaced. Its sidecar can vouch for it."""
    return authorship_of(mask, [drawn_digest(mask)]) not in (Authorship.NOTHING, Authorship.OURS)


def _written(mask: Path, record: Record | None) -> list[str | None]:
    return [drawn_digest(mask), record.mask_digest if record else None]
