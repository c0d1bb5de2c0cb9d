"""Lay out the report's plots. Its template draws the axes and lines, and its script the dots.

Matplotlib is not used: importing it would add a second to every cohort run.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple, TypeVar

from hipposeg.core.measurement import Row
from hipposeg.core.structures import SIDES
from hipposeg.norms.person import Person
from hipposeg.norms.scores import Norms
from hipposeg.report.cohort.scans import Protocol, ReportedScan

WIDTH, HEIGHT = 340, 270  # of the area within the axes, in SVG units
# A plot shows an even sample of a larger cohort, which bounds the page's size.
MAX_DOTS, MAX_LINES = 6000, 1000
MAX_NAME = 200  # characters, beside a line
Item = TypeVar("Item")
Place = tuple[float, float]


@dataclass(frozen=True)
class Axis:
    label: str
    ticks: list[float]  # the first and the last are its ends

    def share(self, value: float) -> float:
        """How far along the axis a value lies, from 0 to 1."""
        return (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])


class Dot(NamedTuple):
    scan: int  # its place among the report's scans
    x: float
    y: float
    mark: int  # its place in the plot's key


class Mark(NamedTuple):
    """A line of a plot's key. Each protocol has a shape, which is hollow for what is left out."""

    shape: int
    is_included: bool
    label: str


class Line(NamedTuple):
    name: str
    style: str
    places: list[Place]


@dataclass
class Plot:
    title: str
    x: Axis
    y: Axis
    total: int  # the scans or people that it stands for, of which it may show a sample
    dots: list[Dot] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)
    line_key: dict[str, str] = field(default_factory=dict)  # what each style of line means
    size = WIDTH, HEIGHT

    @property
    def shown(self) -> int:
        return len(self.dots) or sum(line.style.startswith("person") for line in self.lines)

    def place(self, x: float, y: float) -> Place:
        """From the axes' units to SVG's, whose y runs down."""
        return round(WIDTH * self.x.share(x), 1), round(HEIGHT * (1 - self.y.share(y)), 1)

    def add_line(self, name: str, style: str, xs: Iterable[float], ys: Iterable[float]) -> None:
        places = [self.place(x, y) for x, y in zip(xs, ys, strict=True)]
        self.lines.append(Line(name, style, places))

    def add_dots(
        self, scans: Sequence[ReportedScan], points: dict[int, Place], sides: Sequence[str]
    ) -> None:
        """`points` are by the scan's place in `scans`. One is included if all these `sides` are."""
        protocols = Counter(scan.protocol for scan in scans if scan.entry.mask)
        shapes = {protocol: n for n, (protocol, _) in enumerate(protocols.most_common())}
        kinds = {
            n: (shapes[scans[n].protocol], any(side not in scans[n].used_sides for side in sides))
            for n in points
        }
        counts = dict(sorted(Counter(kinds.values()).items()))
        for (shape, is_out), count in counts.items():
            use = (
                "included" if not is_out else "a side or both left out" if sides[1:] else "left out"
            )
            words = [*_differences([*shapes][shape], shapes), use]
            self.marks.append(Mark(shape, not is_out, f"{', '.join(words)} ({count:,})"))
        marks = {kind: n for n, kind in enumerate(counts)}
        shown = _sample([*points], MAX_DOTS)
        self.dots = [Dot(n, *self.place(*points[n]), marks[kinds[n]]) for n in shown]


def left_against_right(scans: Sequence[ReportedScan]) -> Plot | None:
    """The scans that have both volumes, about the line of symmetry."""
    volumes = {n: (scan.row["left_mm3"], scan.row["right_mm3"]) for n, scan in enumerate(scans)}
    if not (points := {n: both for n, both in volumes.items() if all(both)}):
        return None
    ticks = _ticks([mm3 for both in points.values() for mm3 in both], least_span=1000)
    x, y = (Axis(f"{side} (mm³)", ticks) for side in SIDES)
    plot = Plot("Left against right", x, y, len(points), line_key={"guide": "equal volumes"})
    plot.add_line("", "guide", ticks, ticks)
    plot.add_dots(scans, points, SIDES)
    return plot


def on_centile_curves(scans: Sequence[ReportedScan], label: str, norms: Norms) -> list[Plot]:
    """A plot for each side, on one scale, of the scans that the norms with this `label` scored.

    A dot is the volume of a typical control of the scan's age, with the scan's z.
    """
    points: dict[str, dict[int, Place]] = {side: {} for side in SIDES}
    for (n, scan), side in product(enumerate(scans), SIDES):
        if scan.row.get("norms") == label and (z := scan.row.get(f"{side}_z")) is not None:
            age = scan.row["age_at_scan"]
            points[side][n] = age, norms.volume_at(side, z, Person(age))
    curves = {side: norms.curves(side) for side in SIDES}
    sizes = [mm3 for side in SIDES for _, mm3 in points[side].values()]
    sizes += [mm3 for _, lines in curves.values() for line in lines.values() for mm3 in line]
    x = Axis("age (years)", _ticks(norms.age_limits, least_span=10))
    y = Axis("adjusted volume (mm³)", _ticks(sizes, least_span=1000))
    plots = []
    for side in filter(points.get, SIDES):
        plot = Plot(f"{side.title()} hippocampus", x, y, len(points[side]))
        plot.line_key = {"median": "controls' median", "centile": "centiles"}
        ages, lines = curves[side]
        for centile, line in lines.items():
            plot.add_line(str(centile), "median" if centile == 50 else "centile", ages, line)
        plot.add_dots(scans, points[side], [side])
        plots.append(plot)
    return plots


def change_by_person(courses: Sequence[Row]) -> list[Plot]:
    """A plot for each side, with a line for each person: over years, or else over visits."""
    plots = []
    percents = [p for course in courses for side in course["percent"].values() for p in side]
    y = Axis("change (%)", _ticks([-2, 2, *percents], least_span=4))
    for side in SIDES:
        measured = [course for course in courses if side in course["percent"]]
        if not measured:
            continue
        shown = _sample(measured, MAX_LINES)
        dated = all(course["years"][side] for course in measured)
        times = [
            c["years"][side] if dated else range(1, len(c["percent"][side]) + 1) for c in shown
        ]
        across = [time for person in times for time in person]
        plot = Plot(
            f"{side.title()} hippocampus",
            Axis("years since the first visit", _ticks([0, *across], least_span=0.1))
            if dated
            else Axis("visit", _ticks(across, least_span=1, least_step=1)),
            y,
            len(measured),
        )
        plot.add_line("", "guide", plot.x.ticks, [0] * len(plot.x.ticks))
        for course, time in zip(shown, times, strict=True):
            percent, margin = course["percent"][side], course["margin"][side]
            last = f"{percent[-1]:+z.1f} ± {margin:.1f}%"
            name = f"{course['participant'][:MAX_NAME]}: {last}"
            plot.add_line(name, f"person {_verdict(course, side)}", time, percent)
        for verdict, count in sorted(Counter(_verdict(c, side) for c in measured).items()):
            words = "passed the checks" if verdict == "ok" else "with a warning"
            plot.line_key[f"person {verdict}"] = f"{words} ({count:,})"
        plots.append(plot)
    return plots


def _verdict(course: Row, side: str) -> str:
    return "ok" if course["statuses"][side] == "ok" else "warn"


def _differences(protocol: Protocol, every: Collection[Protocol]) -> list[str]:
    """Its model, its contrast, or both: whichever is not the same for all."""
    return [part for n, part in enumerate(protocol) if len({other[n] for other in every}) > 1]


def _ticks(values: Sequence[float], least_span: float, least_step: float = 0) -> list[float]:
    """Round numbers, at most nine, that enclose the values and span at least `least_span`."""
    low, high = min(values), max(values)
    padding = max(least_span - (high - low), 0) / 2
    low, high = low - padding if low else 0, high + padding
    rough = max((high - low) / 7, least_step)
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * n for n in (1, 2, 5, 10) if power * n >= rough)
    return [step * n for n in range(math.floor(low / step), math.ceil(high / step) + 1)]


def _sample(items: list[Item], most: int) -> list[Item]:
    return items if len(items) <= most else [items[n * len(items) // most] for n in range(most)]
