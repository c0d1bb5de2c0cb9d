"""Find one scan in a cohort, so that its own page agrees with the cohort's table."""

import os
from dataclasses import replace
from pathlib import Path

from hipposeg.cohort.choices import choose_model, find_model
from hipposeg.cohort.study import open_study
from hipposeg.cohort.table import table_of
from hipposeg.core.errors import HipposegError
from hipposeg.core.wording import some_of
from hipposeg.norms.scores import Norms
from hipposeg.report.patient import PageScan
from hipposeg.store.entries import Entry
from hipposeg.store.records import open_records


class Lookup:
    """A cohort as it is now. Nothing is written."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._records = folder, open_records(folder)
        self._table = table_of(self._records, open_study(self._records))

    def listed(self, scan: PageScan) -> PageScan:
        """The scan with its row, its settings and any corrected mask, if it has a row."""
        rows = self._rows_of(scan)
        owner = next((e for e in self._table.entries if _is_same(e.mask, scan.mask)), None)
        if owner and rows and owner not in rows:
            raise HipposegError(f"is the mask of {owner.name}. Give this scan's own.", scan.mask)
        if not owner and len(rows) > 1:
            masks = some_of([str(self.folder / entry.record.mask) for entry in rows])
            raise HipposegError(f"has several rows. Choose one with --mask: {masks}.", scan.path)
        if not (entry := owner or next(iter(rows), None)):
            return scan
        own = entry.record.options if rows else scan.options
        model = self._model(entry, scan)
        return PageScan(
            scan.path,
            replace(own, model=model, device=scan.options.device, force=False),
            scan.mask or (entry.mask if entry.edited else None),
            entry,
            is_recognised=bool(rows),
        )

    def norms_of(self, entry: Entry) -> Norms | None:
        return self._table.scoring.norms.get(entry.row.get("norms", ""))

    def _rows_of(self, scan: PageScan) -> list[Entry]:
        """Those of this file, or else of a copy of it. A scan that was replaced since has none."""
        here = [entry for entry in self._table.entries if _is_same(entry.source.path, scan.path)]
        if here:
            return [e for e in here if e.record.content in (None, e.source.digest())]
        content = scan.options.source(scan.path).digest()
        return [e for e in self._table.entries if content and e.record.content == content]

    def _model(self, entry: Entry, scan: PageScan) -> str | None:
        """A mask is compared with norms and with the network's only if the same weights drew it."""
        model, named = find_model(entry.record.model, self._records), scan.options.model
        if named:
            chosen = choose_model(named, self._records)
            if chosen.digest != model.digest:
                raise HipposegError(
                    "used other weights for this scan. Leave out --model.", self.folder
                )
            model = chosen
        model.require(self.folder)
        return model.choice


def _is_same(one: Path | None, other: Path | None) -> bool:
    return bool(one and other and os.path.realpath(one) == os.path.realpath(other))
