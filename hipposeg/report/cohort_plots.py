"""Lay out the plots of a cohort's report, which its template draws as SVG.

Matplotlib is not used: importing it would add a second to every cohort run.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from hipposeg.core.structures import SIDES
from hipposeg.norms.person import Person, person_in
from hipposeg.norms.scores import Norms

WIDTH, HEIGHT = 340, 250  # of the area within the axes, in SVG units
# A plot shows an even sample of a larger cohort, which bounds the page's size.
MAX_DOTS, MAX_LINES = 3000, 500
Item = TypeVar("Item")
Row = dict[str, Any]


@dataclass(frozen=True)
class Axis:
    label: str
    ticks: list[float]  # the first and the last are its ends

    def share(self, value: float) -> float:
        """How far along the axis a value lies, from 0 to 1."""
        return (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])


@dataclass
class Plot:
    """`dots` pair a row with its place, and `lines` a name and a style with their places."""

    title: str
    x: Axis
    y: Axis
    total: int  # the scans or people that it stands for, of which it may show a sample
    dots: list[tuple[Row, tuple[float, float]]] = field(default_factory=list)
    lines: list[tuple[str, str, list[tuple[float, float]]]] = field(default_factory=list)
    size = WIDTH, HEIGHT

    def place(self, x: float, y: float) -> tuple[float, float]:
        """From the axes' units to SVG's, whose y runs down."""
        return round(WIDTH * self.x.share(x), 1), round(HEIGHT * (1 - self.y.share(y)), 1)

    def add_line(self, name: str, style: str, xs: Iterable[float], ys: Iterable[float]) -> None:
        self.lines.append((name, style, [self.place(x, y) for x, y in zip(xs, ys, strict=True)]))


def left_against_right(scans: list[Row]) -> Plot | None:
    """The scans that have both volumes, about the line of symmetry."""
    both = [row for row in scans if all(_is_number(row.get(f"{side}_mm3")) for side in SIDES)]
    if not both:
        return None
    ticks = _ticks([row[f"{side}_mm3"] for row in both for side in SIDES], least_span=1000)
    plot = Plot("Volumes", Axis("left (mm³)", ticks), Axis("right (mm³)", ticks), len(both))
    plot.add_line("", "guide", ticks, ticks)
    plot.dots = [(r, plot.place(r["left_mm3"], r["right_mm3"])) for r in _sample(both, MAX_DOTS)]
    return plot


def on_centile_curves(scans: list[Row], norms: Norms) -> list[Plot]:
    """A plot for each side, on one scale."""
    scored = {side: [row for row in scans if _is_number(row.get(f"{side}_z"))] for side in SIDES}
    points = {s: [_adjusted(r, s, norms) for r in _sample(scored[s], MAX_DOTS)] for s in SIDES}
    curves = {side: norms.curves(side) for side in SIDES}
    sizes = [mm3 for side in SIDES for *_, mm3 in points[side]]
    sizes += [mm3 for _, lines in curves.values() for line in lines.values() for mm3 in line]
    x = Axis("age (years)", _ticks(norms.age_limits, least_span=10))
    y = Axis("adjusted volume (mm³)", _ticks(sizes, least_span=1000))
    plots = [Plot(f"{side.title()} hippocampus", x, y, len(scored[side])) for side in SIDES]
    for side, plot in zip(SIDES, plots, strict=True):
        ages, lines = curves[side]
        for centile, line in lines.items():
            plot.add_line(str(centile), "median" if centile == 50 else "centile", ages, line)
        plot.dots = [(row, plot.place(age, mm3)) for row, age, mm3 in points[side]]
    return plots


def _adjusted(row: Row, side: str, norms: Norms) -> tuple[Row, float, float]:
    """The row, its age, and the volume in mm³ of a typical control of that age with the same z."""
    age = person_in(row, norms.adjusted_by).age
    return row, age, norms.volume_at(side, row[f"{side}_z"], Person(age))


def change_by_person(courses: Sequence[Row]) -> list[Plot]:
    """A plot for each side, with a line for each person: over years, or else over sessions."""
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
            Axis("years since the first session", _ticks([0, *across], least_span=0.1))
            if dated
            else Axis("session", _ticks(across, least_span=1, least_step=1)),
            y,
            len(measured),
        )
        plot.add_line("", "guide", plot.x.ticks, [0] * len(plot.x.ticks))
        for course, time in zip(shown, times, strict=True):
            percent, margin = course["percent"][side], course["margin"][side]
            name = f"{course['participant']}: {percent[-1]:+.1f} ± {margin:.1f}%"
            plot.add_line(name, f"person {course['status']}", time, percent)
        plots.append(plot)
    return plots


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


def _is_number(cell: object) -> bool:
    return isinstance(cell, int | float)
