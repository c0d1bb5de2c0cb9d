"""The result of measuring change: what `hipposeg.change` returns, and its table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from hipposeg.core.structures import SIDES
from hipposeg.core.verdict import Status

FORMAT_VERSION = 1
# New columns go just before `message`; none is ever renamed or removed.
COLUMNS = (
    *("side", "status", "percent", "percent_low", "percent_high", "change_mm3"),
    *("first_mm3", "last_mm3", "years", "percent_per_year", "drift_percent", "scale_from"),
    *("method", "first", "last", "scans", "model", "format_version", "message"),
)


@dataclass(frozen=True)
class SideChange:
    """One hippocampus from the first scan to the last. A loss is negative."""

    percent: float
    interval: tuple[float, float]  # 95%, in percent
    mm3: float  # `percent` of `first_mm3`
    first_mm3: float  # the volume of the first scan's mask
    percent_per_year: float | None  # None without dates
    course: tuple[float, ...]  # the percent at each scan, from 0 at the first
    method: Literal["images", "masks"]  # "masks" if the images could not be compared
    status: Literal["ok", "warn"]


@dataclass(frozen=True)
class Change:
    """One person's change. A side that failed in any scan is None, and `status` is then failed."""

    left: SideChange | None
    right: SideChange | None
    status: Status
    reasons: tuple[str, ...]
    scans: tuple[str, ...]
    years: tuple[float, ...] | None  # at each scan, from 0 at the first; None without dates
    drift_percent: float  # the scanner's change of scale, in volume, which has been taken out
    scale_from: str  # what that was measured on: "skull", or "brain" if a scan is stripped


def sides_of(change: Change) -> dict[str, SideChange | None]:
    return dict(zip(SIDES, (change.left, change.right), strict=True))


def yearly(percent: float, years: Sequence[float] | None) -> float | None:
    """The rate up to the last scan. Scans of one day have none."""
    return percent / years[-1] if years and years[-1] else None


def time_cells(percent: float, years: Sequence[float] | None) -> dict[str, float | None]:
    """The cells of a side's row that rest on the dates."""
    rate = yearly(percent, years)
    return {
        "years": round(years[-1], 3) if years else None,
        "percent_per_year": rate and round(rate, 3),
    }


def in_words(side: SideChange | None) -> list[str]:
    """Such as ["-4.1% (95%: -5.3 to -2.9)", "-160 mm³", "-2.0% a year"]."""
    if not side:
        return ["not measured"]
    low, high = side.interval
    words = [f"{side.percent:+.1f}% (95%: {low:+.1f} to {high:+.1f})", f"{side.mm3:+.0f} mm³"]
    if side.percent_per_year is not None:
        words.append(f"{side.percent_per_year:+.1f}% a year")
    return words


def table_rows(change: Change, model: str) -> list[dict[str, object]]:
    """A row of COLUMNS for each side. `model` is the digest of the weights that drew the masks."""
    shared: dict[str, object] = {
        "years": change.years and round(change.years[-1], 3),
        "drift_percent": round(change.drift_percent, 2),
        "scale_from": change.scale_from,
        "first": change.scans[0],
        "last": change.scans[-1],
        "scans": len(change.scans),
        "model": model,
        "format_version": FORMAT_VERSION,
        "message": " ".join(change.reasons),
    }
    return [
        shared | {"side": side} | (_cells(found) if found else {"status": "failed"})
        for side, found in sides_of(change).items()
    ]


def _cells(side: SideChange) -> dict[str, object]:
    return {
        "status": side.status,
        "percent": round(side.percent, 3),
        "percent_low": round(side.interval[0], 3),
        "percent_high": round(side.interval[1], 3),
        "change_mm3": round(side.mm3, 1),
        "first_mm3": round(side.first_mm3, 1),
        "last_mm3": round(side.first_mm3 + side.mm3, 1),
        "percent_per_year": side.percent_per_year and round(side.percent_per_year, 3),
        "method": side.method,
    }
