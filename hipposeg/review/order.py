"""The order in which scans are reviewed, and the few that a large cohort's page can start with."""

from contextlib import suppress

from hipposeg.core.errors import HipposegError
from hipposeg.io.tables import read_table
from hipposeg.store.entries import Entry, entries_of
from hipposeg.store.layout import DECISIONS
from hipposeg.store.records import Records

VERDICTS = ("failed", "warn", "ok")
FIRST_FEW = 25  # they fill the list on a small screen


def rank_of(entry: Entry) -> tuple[int, float, str]:
    """The worst verdict comes first, and within it the lowest quality."""
    return VERDICTS.index(entry.row["status"]), entry.row["quality"], entry.name


def first_to_decide(records: Records) -> list[Entry]:
    """The worst few that `review.csv` does not name, found without opening any other's mask.

    A row may mean one of them by another name. That shows once the whole cohort has been read.
    """
    named = set()
    with suppress(HipposegError):
        table = read_table(records.output / DECISIONS, {"scan": [], "decision": []})
        named = {row.cells["scan"] for row in table.rows if row.cells["decision"]}
    ranked = sorted(
        (VERDICTS.index(found.status), found.quality, record.name, record.mask)
        for record in records.by_mask.values()
        for found in [(record.real_edit or record).measurement]
        if record.name not in named
    )
    few = Records(records.output)
    few.by_mask = {mask: records.by_mask[mask] for *_, mask in ranked[:FIRST_FEW]}
    return sorted(entries_of(few, strays={}), key=rank_of)
