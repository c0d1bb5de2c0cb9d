"""What the review page says of a scan beside its pictures."""

from hipposeg.core.measurement import Measurement, Row
from hipposeg.core.structures import SIDES
from hipposeg.core.verdict import Cause, Finding
from hipposeg.store.decision import Decision
from hipposeg.store.entries import Entry

SHOWN_COLUMNS = ("status", "asymmetry", "quality", "icv_mm3")
# Who was scanned, when and on what. Never a z or a group, which could sway a reviewer.
ACCOUNT_COLUMNS = ("age_at_scan", "sex", "session", "site", "scanner", "field_strength")
DELETED = Finding(
    "failed",
    "The mask has been deleted, so this scan has no row in the table. Bring back the network's "
    "mask, or run predict or bids again.",
    cause=Cause.EDIT,
)


def account_in(row: Row) -> Row:
    """What the page shows of a row of the full table."""
    return {column: row[column] for column in ACCOUNT_COLUMNS if row[column] not in (None, "")}


def facts_of(entry: Entry, decision: Decision) -> Row:
    """Whether a side is `included` comes from the table's own rule."""
    row, findings = entry.row, entry.findings
    if is_deleted := bool(row["mask"] and not entry.mask):
        row, findings = Measurement().cells(), [DELETED]
    elif row["checks_message"]:
        findings.append(Finding("ok", row["checks_message"]))
    cells = decision.cells(row)
    sides = {
        side: {
            "status": row[f"{side}_status"],
            "mm3": row[f"{side}_mm3"],
            "included": cells[f"{side}_include"],
        }
        for side in SIDES
    }
    return {column: row[column] for column in SHOWN_COLUMNS} | {
        "scan": entry.name,
        "sides": sides,
        "findings": [f._asdict() | {"cause": f.cause.value} for f in findings],
        "mask_digest": entry.mask_digest,
        "is_edited": entry.edited and not is_deleted,
        "is_deleted": is_deleted,
        "edit_doubts": entry.record.edit.reasons if entry.record.edit else [],
        "decision": decision.as_json(),
    }
