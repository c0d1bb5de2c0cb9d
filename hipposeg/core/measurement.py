"""What is known of one scan. A row of the table, a sidecar and a `Prediction` are views of it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from hipposeg.core.structures import HIPPOCAMPUS, HORN, NEIGHBOURS, PARTS, SIDES, asymmetry
from hipposeg.core.verdict import Cause, Finding, Status, verdict

Row = dict[str, Any]  # a table's cells by column; an empty one is absent or None
Volumes = Mapping[tuple[str, str], float]  # in mm³, by structure and side
VOLUME_COLUMNS = {
    (structure, side): f"{side}_mm3" if structure == HIPPOCAMPUS else f"{side}_{structure}_mm3"
    for structure in (HIPPOCAMPUS, *PARTS, *NEIGHBOURS)
    for side in SIDES
}
# The fields that are cells under their own names, with the decimals of those that are numbers.
PLAIN_FIELDS = {
    "status": None,
    "message": None,
    "contrast": None,
    "quality": 3,
    "asymmetry": 4,
    "head_size_mm3": 0,
    "icv_mm3": 0,
    "icv_message": None,
    "motion": 3,
    "noise": 2,
}


@dataclass(frozen=True)
class Measurement:
    """The verdict on a scan, and its numbers. What was not measured is absent or None."""

    status: Status = "failed"
    side_statuses: Mapping[str, Status] = field(
        default_factory=lambda: dict.fromkeys(SIDES, "failed")
    )
    message: str = ""
    findings: tuple[Finding, ...] = ()  # the same as data. A record holds them, and no table does
    contrast: str | None = None
    quality: float = 0.0
    volumes_mm3: Volumes = field(default_factory=dict)
    asymmetry: float | None = None
    head_size_mm3: float | None = None
    icv_mm3: float | None = None
    icv_message: str | None = None  # why there is no `icv_mm3`; it does not bear on the verdict
    motion: float | None = None  # about how far the head moved, in mm
    noise: float | None = None  # in percent of white matter's brightness
    signals: Mapping[str, float] = field(default_factory=dict)  # by side, for T2 and FLAIR

    @classmethod
    def failure(cls, reason: str) -> Self:
        """Of a scan that got no verdict."""
        return cls().with_findings([Finding("failed", reason, cause=Cause.UNREADABLE)])

    def volume_mm3(self, side: str, structure: str = HIPPOCAMPUS) -> float | None:
        return self.volumes_mm3.get((structure, side))

    def occupancy(self, side: str) -> float | None:
        """The hippocampus's share of itself and its temporal horn. Atrophy lowers it."""
        own, horn = self.volume_mm3(side), self.volume_mm3(side, HORN)
        return own / (own + horn) if own and horn is not None else None

    def with_volumes(self, volumes_mm3: Volumes) -> Self:
        """The same with these volumes in place of all its own, and their asymmetry."""
        left, right = (volumes_mm3.get((HIPPOCAMPUS, side)) for side in SIDES)
        has_both = left is not None and right is not None and left + right > 0
        return replace(
            self,
            volumes_mm3=volumes_mm3,
            signals={
                s: value for s, value in self.signals.items() if (HIPPOCAMPUS, s) in volumes_mm3
            },
            asymmetry=asymmetry(left or 0, right or 0) if has_both else None,
        )

    def with_findings(self, findings: Iterable[Finding]) -> Self:
        """The same with further findings, which can only make a verdict worse."""
        found = list(findings)
        return replace(
            self,
            status=verdict([self.status, *(f.status for f in found)]),
            side_statuses={
                side: verdict([own, *(f.status for f in found if f.side in (None, side))])
                for side, own in self.side_statuses.items()
            },
            message=" ".join(filter(None, [self.message, *(f.message for f in found)])),
            findings=(*self.findings, *found),
        )

    def cells(self) -> Row:
        """Its cells in the table, rounded."""
        cells = {name: _rounded(getattr(self, name), n) for name, n in PLAIN_FIELDS.items()}
        cells |= {f"{side}_status": status for side, status in self.side_statuses.items()}
        cells |= {name: _rounded(self.volumes_mm3.get(k), 1) for k, name in VOLUME_COLUMNS.items()}
        cells |= {f"{side}_occupancy": _rounded(self.occupancy(side), 4) for side in SIDES}
        cells |= {f"{side}_signal": _rounded(self.signals.get(side), 4) for side in SIDES}
        both = [cells[VOLUME_COLUMNS[HIPPOCAMPUS, side]] for side in SIDES]
        return cells | {"total_mm3": None if None in both else round(sum(both), 1)}

    @classmethod
    def from_cells(cls, cells: Row) -> Self:
        volumes = {key: cells.get(column) for key, column in VOLUME_COLUMNS.items()}
        return cls(
            side_statuses={side: cells[f"{side}_status"] for side in SIDES},
            volumes_mm3={key: mm3 for key, mm3 in volumes.items() if mm3 is not None},
            signals={side: value for side in SIDES if (value := cells.get(f"{side}_signal"))},
            **{name: cells[name] for name in PLAIN_FIELDS if name in cells},
        )


def _rounded(value: Any, decimals: int | None) -> Any:  # noqa: ANN401
    return value if value is None or decimals is None else round(float(value), decimals or None)
