"""Findings, and the verdict that they add up to."""

from collections.abc import Iterable
from enum import Enum
from typing import Literal, NamedTuple

Status = Literal["ok", "warn", "failed"]
Place = tuple[float, ...]  # x, y and z in the world, in mm


class Cause(Enum):
    """The kind of a finding, with a few words to count it under. The most telling come first.

    A lesion or motion also spoils the fit and the network's confidence, so those come last.
    Records store a cause by its name.
    """

    UNREADABLE = "could not be processed"
    NO_BRAIN = "no whole brain was found"
    CONTRAST = "wrong or unclear contrast"
    EDIT = "a doubtful edit"
    LESION = "a possible lesion or resection"
    CUT_OFF = "cut off, or data are missing"
    THICK_SLICES = "thick slices"
    MOTION = "head motion"
    NOISE = "noise"
    HEADER = "a doubtful header"
    PROCESSED = "scaled to a template, or stripped too tightly"
    CONTRAST_AGENT = "a contrast agent"
    BIAS_FIELD = "a strong bias field"
    UNSURE = "the network is unsure"
    POOR_FIT = "a poor fit to the template"
    OTHER = "another reason"


class Finding(NamedTuple):
    """What one check found. With the status "ok" it is a remark, and bears on no verdict."""

    status: Status
    reason: str  # in plain words: what was found, and then what to do
    side: str | None = None  # "left" or "right", or None if it concerns the whole scan
    cause: Cause = Cause.OTHER
    figures: str = ""  # the check's own numbers, such as "r² 0.41, limit 0.45"
    place_mm: Place | None = None  # where to look

    @property
    def message(self) -> str:
        """The reason, with the figures at the end of its first sentence."""
        if not self.figures:
            return self.reason
        first, stop, rest = self.reason.partition(". ")
        return f"{first.removesuffix('.')} ({self.figures}){stop or '.'}{rest}"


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


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    """Failures, warnings and remarks, each in the order of their causes."""
    statuses, causes = ("failed", "warn", "ok"), list(Cause)
    return sorted(findings, key=lambda f: (statuses.index(f.status), causes.index(f.cause)))


def place_of(point_mm: Iterable[float]) -> Place:
    """A point as a finding holds it."""
    return tuple(round(float(mm), 1) for mm in point_mm)
