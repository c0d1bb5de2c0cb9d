"""What a reviewer has said of one scan, and which of its sides an analysis may therefore use."""

from typing import NamedTuple

from hipposeg.core.measurement import Row
from hipposeg.core.structures import SIDES


class SideDecision(NamedTuple):
    choice: str = ""  # accept, reject, or "" if there is none
    stale: bool = False  # this side's mask has changed since the choice was made

    @property
    def in_force(self) -> str:
        """A stale acceptance lapses. A stale rejection stands, as the scan may be at fault."""
        return "" if self.stale and self.choice == "accept" else self.choice


class Decision(NamedTuple):
    left: SideDecision = SideDecision()
    right: SideDecision = SideDecision()
    note: str = ""
    predates_sides: bool = False  # it was stored by a version that decided whole scans only

    @property
    def sides(self) -> dict[str, SideDecision]:
        return {"left": self.left, "right": self.right}

    @property
    def in_force(self) -> str:
        """The choice that holds for both sides alike, or else ""."""
        return self.left.in_force if self.left.in_force == self.right.in_force else ""

    def as_json(self) -> Row:
        return {side: own._asdict() for side, own in self.sides.items()} | {"note": self.note}

    def cells(self, row: Row) -> Row:
        """The table's cells that follow from it, for a scan with the verdicts and volumes in `row`.

        A side is included if it has a volume, and it is accepted or, with no decision, ok. The scan
        is included if both sides are. But an upgrade must not change who is in a study, so an
        acceptance that `predates_sides` includes the scan as it always did, even with one side.
        """
        cells: Row = {"review_note": self.note or None}
        for side, own in self.sides.items():
            is_wanted = own.in_force == "accept" if own.in_force else row[f"{side}_status"] == "ok"
            cells[f"{side}_include"] = is_wanted and bool(row[f"{side}_mm3"])
            cells[f"{side}_decision"] = own.in_force or None
        rule = any if self.predates_sides and self.in_force == "accept" else all
        return cells | {"include": rule(cells[f"{side}_include"] for side in SIDES)}
