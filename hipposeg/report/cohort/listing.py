"""The report's table, as the JSON that its script lists, sorts and filters."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from hipposeg.core.structures import SIDES
from hipposeg.core.verdict import Finding
from hipposeg.report.cohort.scans import ReportedScan
from hipposeg.store.decision import Decision, SideDecision

# The table's cells that are passed on, with the decimals that are shown.
NUMBERS = {
    **dict.fromkeys(["left_mm3", "right_mm3", "total_mm3", "icv_mm3"], 0),
    "asymmetry": 3,
    **dict.fromkeys(["left_z", "right_z", "asymmetry_z", "age_at_scan"], 1),
}
TEXTS = ("participant_id", "sex", "site", "status", "left_status", "right_status", "review_note")
REMARKS = ("norms_message", "metadata_message", "checks_message")


class Listing(NamedTuple):
    """Each scan is a list in the order of `fields`. Texts that repeat are given by their number."""

    fields: list[str]
    texts: list[str]
    scans: list[list[Any]]


def listing_of(scans: Sequence[ReportedScan], most_bytes: int) -> Listing:
    """As many scans as fit, from the first on. No text is ever cut short."""
    listing, numbers, spent, texts_needed = Listing([], [], []), dict[str, int](), 0, 0

    def number_of(text: str) -> int:
        nonlocal spent
        if text not in numbers:
            numbers[text] = len(numbers)
            spent += len(as_json(text).encode(errors="replace")) + 1
        return numbers[text]

    for scan in scans:
        row = scan.row
        cells = {
            "name": scan.entry.name,
            **{name: _rounded(row.get(name), decimals) for name, decimals in NUMBERS.items()},
            **{name: row.get(name) or "" for name in TEXTS},
            "used": "".join(side[0] for side in scan.used_sides),
            "decision": decision_in_words(scan.decision),
            "edited": int(scan.entry.edited),
            "extreme": int(scan.is_extreme),
            "reason": number_of(str(scan.reason or "")),
            "protocol": number_of(", ".join(scan.protocol) if scan.entry.mask else ""),
            "scanner": number_of(scan.scanner),
            "findings": [
                [number_of(text) for text in (found.status, found.reason, found.figures)]
                for found in _findings(scan)
            ],
        }
        spent += len(as_json(list(cells.values())).encode(errors="replace")) + 1
        if spent > most_bytes:
            break
        listing.fields[:] = cells
        listing.scans.append(list(cells.values()))
        texts_needed = len(numbers)
    return listing._replace(texts=list(numbers)[:texts_needed])


def as_json(content: object) -> str:
    """Safe inside a script element, whatever users' text it holds."""
    return json.dumps(content, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")


def decision_in_words(decision: Decision) -> str:
    """Such as "accepted", or "left rejected, right accepted"."""
    words = {side: _in_words(own) for side, own in decision.sides.items()}
    if words["left"] == words["right"]:
        return words["left"]
    return ", ".join(f"{side} {words[side]}" for side in SIDES if words[side])


def _in_words(own: SideDecision) -> str:
    if own.stale:
        return "acceptance lapsed" if own.choice == "accept" else "rejected before a change"
    return own.choice and f"{own.choice}ed"


def _findings(scan: ReportedScan) -> list[Finding]:
    remarks = {name: scan.row.get(name) for name in REMARKS}
    if not scan.entry.mask:
        del remarks["norms_message"]
    elif why := remarks["norms_message"]:
        remarks["norms_message"] = f"A z score is missing. {why}"
    return [*scan.entry.findings, *(Finding("ok", text) for text in remarks.values() if text)]


def _rounded(value: float | None, decimals: int) -> float | None:
    """Adding zero turns -0.0 into 0.0."""
    return None if value is None else round(value, decimals or None) + 0
