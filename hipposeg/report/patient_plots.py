"""The pictures on one person's page. The patient's left is on the left."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from hipposeg.core.geometry import Array, Volume, centred_grid, corners, translation
from hipposeg.core.structures import HIPPOCAMPUS, LABEL_TABLE
from hipposeg.longitudinal.result import Change, sides_of
from hipposeg.longitudinal.visit import Visit
from hipposeg.norms.scores import Norms
from hipposeg.report.profile import Profiles

INKS = {"left": "#c77700", "right": "#0b74b8"}  # the overlay's colours, dark enough for paper
GREY, BAND = "#555555", "#dfe5ea"
SLICE_MM, PIXEL_MM = (96, 44), 0.25
NORMAL_SDS = 1.96


def slice_positions(profiles: Profiles, count: int) -> Array:
    """Evenly spread along the long axis, in mm, from the head to the tail."""
    total = np.max(list(profiles.areas_mm2.values()), axis=0)
    within = profiles.positions_mm[total > 0.15 * total.max()]
    return np.linspace(within[-1], within[0], 2 * count + 1)[1::2]


def colour_of(structure: str, side: str = "left") -> str:
    return "#" + bytes(LABEL_TABLE[structure, side].colour).hex()


def draw_slices(
    panels: Sequence[Axes],
    visit: Visit,
    profiles: Profiles,
    neighbours: Mapping[tuple[str, str], Volume],
) -> None:
    """Numbered coronal slices at right angles to the long axis, with each structure's outline.

    `neighbours` are boolean masks, by structure and side. Their outlines are the thinner ones.
    """
    outlines = [(mask, colour_of(name), 0.45) for (name, _), mask in neighbours.items()]
    outlines += [(mask, colour_of(HIPPOCAMPUS, side), 0.7) for side, mask in visit.masks.items()]
    shape = (round(SLICE_MM[0] / PIXEL_MM), 1, round(SLICE_MM[1] / PIXEL_MM))
    grids = [
        profiles.frame_to_world @ translation([0, y, 0]) @ centred_grid(shape, PIXEL_MM)
        for y in slice_positions(profiles, len(panels))
    ]
    stored = visit.scaled.stored
    near = visit.scaled.part(stored.box_around(np.vstack([corners(g, shape) for g in grids]), 3))
    greys = [near.on_grid(grid, shape)[:, 0].T for grid in grids]
    white = 1.1 * np.percentile(greys, 97)
    for number, (axes, grid, grey) in enumerate(zip(panels, grids, greys, strict=True), 1):
        axes.imshow(grey, "gray", origin="lower", vmin=0, vmax=white, aspect="equal")
        for mask, colour, width in outlines:
            smooth = Volume(mask.data.astype(float), mask.voxel_to_world)
            inside = smooth.on_grid(grid, shape)[:, 0].T
            if inside.max() > 0.5:
                axes.contour(inside, [0.5], colors=[colour], linewidths=width)
        for text, x in (("L", 0.04), (str(number), 0.5), ("R", 0.96)):
            box = {"facecolor": "black", "alpha": 0.6, "pad": 1, "linewidth": 0}
            axes.text(x, 0.88, text, color="white", ha="center", transform=axes.transAxes, bbox=box)
        axes.set_axis_off()


def draw_profiles(axes: Axes, profiles: Profiles, slices: int) -> None:
    front = profiles.positions_mm[-1]
    for side, areas in profiles.areas_mm2.items():
        style = "-" if side == "left" else "--"  # they stay apart on a grey printer
        axes.plot(front - profiles.positions_mm, areas, style, color=INKS[side], label=side)
    for number, y in enumerate(slice_positions(profiles, slices), 1):
        axes.axvline(front - y, color=BAND, lw=0.8, zorder=0)
        where = axes.get_xaxis_transform()
        axes.text(front - y, 0.03, str(number), color=GREY, ha="center", transform=where)
    axes.set(xlabel="mm from the front: head, body, tail. The numbers are the slices above.")
    axes.set(ylabel="mm²", ylim=(0, None), xlim=(0, None))
    axes.legend(frameon=False)


def draw_asymmetry(axes: Axes, percent: float, mean: float, sd: float) -> None:
    """A person's asymmetry on the controls' normal range, all in percent."""
    reach = max(abs(mean) + 4 * sd, 1.15 * abs(percent))
    axes.axvspan(mean - NORMAL_SDS * sd, mean + NORMAL_SDS * sd, color=BAND)
    axes.plot(percent, 0, "D", color="black", markersize=6)
    axes.set(xlim=(-reach, reach), yticks=[], xlabel="←  left smaller     %     right smaller  →")
    axes.spines["left"].set_visible(False)


def draw_centiles(
    axes: Axes, norms: Norms, side: str, person: tuple[float, str | None, float | None], mm3: float
) -> None:
    """A volume on the curves for this `person`'s age, sex and head size."""
    ages, curves = norms.curves(side, *person[1:])
    axes.fill_between(ages, curves[min(curves)], curves[max(curves)], color=BAND, lw=0)
    for centile, volumes in curves.items():
        axes.plot(ages, volumes, color=GREY, lw=1 if centile == 50 else 0.4)
        axes.text(ages[-1], volumes[-1], f" {centile}", color=GREY, va="center", fontsize=6)
    axes.plot(person[0], mm3, "D", color=INKS[side], markersize=6, markeredgecolor="white")
    axes.set(xlabel="age, years", ylabel="mm³", xlim=(ages[0], ages[-1]))
    axes.margins(y=0.1)


def draw_intervals(axes: Axes, change: Change) -> None:
    """Each side's change, with its interval."""
    reach = 2.0
    for row, (side, found) in enumerate(sides_of(change).items()):
        if found:
            axes.plot(found.interval, [row, row], color=INKS[side], lw=2)
            axes.plot(found.percent, row, "D", color=INKS[side], markersize=6)
            reach = max(reach, 1.15 * max(map(abs, found.interval)))
    axes.axvline(0, color=GREY, lw=0.6)
    axes.set(xlim=(-reach, reach), ylim=(1.6, -0.6), xlabel="←  loss     %     gain  →")
    axes.set_yticks([0, 1], list(sides_of(change)))
