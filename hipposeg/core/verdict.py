"""Findings, and the verdict that they add up to."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

Status = Literal["ok", "warn", "failed"]


class Finding(NamedTuple):
    """What one check found. `side` is "left" or "right", or None if it concerns the whole scan."""

    status: Status
    reason: str
    side: str | None = None


class Limits(NamedTuple):
    """For a measure where higher is better: the levels below which it warns and fails."""

    warn: float
    fail: float

    def status(self, value: float) -> Status:
        return "ok" if value >= self.warn else "warn" if value >= self.fail else "failed"


def verdict(statuses: Iterable[Status]) -> Status:
    """The worst of the statuses, or "ok" if there are none."""
    seen = set(statuses)
    return "failed" if "failed" in seen else "warn" if "warn" in seen else "ok"
