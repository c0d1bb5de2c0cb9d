"""What the review page shows and changes of one cohort, apart from HTTP."""

from pathlib import Path
from typing import Any

from hipposeg.core.errors import HipposegError
from hipposeg.core.structures import SIDES
from hipposeg.report.cohort_page import worst_first
from hipposeg.review.rebuilder import Rebuilder
from hipposeg.store.decision import Decision
from hipposeg.store.decisions import ReviewFile
from hipposeg.store.entries import Entry, read_entries, refresh

SHOWN_COLUMNS = ("scan", "status", "left_mm3", "right_mm3", "asymmetry", "quality")


class ReviewedScans:
    """One run of `hipposeg review`. Scans are numbered worst first, and keep their numbers."""

    def __init__(self, output: Path) -> None:
        self.output = output
        self.entries = sorted(read_entries(output), key=lambda entry: worst_first(entry.row))
        if not self.entries:
            raise HipposegError("holds no scans yet. Run predict or bids first.", output)
        self.table = Rebuilder(output, len(self.entries))
        self._file = ReviewFile(output, self.entries)

    def facts(self, number: int) -> dict[str, Any]:
        """What the page says of a scan beside its pictures."""
        entry = self.entries[number]
        return {column: entry.row.get(column) for column in SHOWN_COLUMNS} | {
            "id": number,
            "message": " ".join(filter(None, [entry.row["message"], entry.row["checks_message"]])),
            "mask_digest": entry.mask_digest,
            "edited": entry.edited,
            "problem": entry.problem,
        }

    def refresh(self, number: int) -> Entry:
        """Look at a scan's mask again, since it may have been corrected in an editor."""
        before = self.entries[number]
        self.entries[number] = entry = refresh(self.output, before)
        if entry.mask_digest != before.mask_digest:
            self._file = ReviewFile(self.output, self.entries)
            self.table.mark_outdated()
        return entry

    def decisions(self) -> tuple[dict[int, Decision], list[str]]:
        """The decisions by the scan's number, and messages about `review.csv` and the table."""
        by_name, problems = self._file.read()
        found = {n: by_name[e.name] for n, e in enumerate(self.entries) if e.name in by_name}
        return found, [*problems, *filter(None, [self.table.problem])]

    def save(
        self, number: int, mask_digest: str | None, choice: str | None, note: str | None
    ) -> None:
        """As `ReviewFile.save`."""
        choices = {} if choice is None else dict.fromkeys(SIDES, choice)
        self._file.save(self.entries[number], mask_digest, choices, note)
        self.table.mark_outdated()
