"""Draw where each hippocampus's border moved between two scans."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import CenteredNorm, LinearSegmentedColormap
from scipy import ndimage

from hipposeg.core.geometry import Array, bounding_box
from hipposeg.longitudinal.course import Measured
from hipposeg.longitudinal.deformation import Deformation
from hipposeg.longitudinal.result import in_words, sides_of
from hipposeg.report.figures import panels, save_figure

CORONAL_SHARES = {"tail": 0.15, "body": 0.45, "head": 0.8}  # of the way from back to front
LEAST_RANGE_MM = 0.3  # so that a rescan's noise stays pale
INWARD_TO_OUTWARD = LinearSegmentedColormap.from_list(
    "shift", ["#d7191c", "#fdae61", "#f7f7e8", "#74b9e8", "#1f5fc4"]
)


def draw_change(measured: Measured, path: Path) -> None:
    """A row for each side: the mean of the first and last scans, with its border coloured."""
    fits = {s: step.deformation for s, step in measured.last_pair.steps.items() if step.deformation}
    largest = [
        np.percentile(np.abs(fit.outward_shift_mm()[np.abs(fit.inside - 0.5) < 0.4]), 98)
        for fit in fits.values()
    ]
    colours = ScalarMappable(CenteredNorm(0, max([LEAST_RANGE_MM, *largest])), INWARD_TO_OUTWARD)
    figure, axes = panels(2, len(CORONAL_SHARES) + 1, (13, 6.2))
    for row, (side, found) in zip(axes, sides_of(measured.change).items(), strict=True):
        for panel in row:
            panel.set_axis_off()
        title = row[0].set_title(f"{side.title()}: {', '.join(in_words(found))}", loc="left")
        title.set_in_layout(False)
        row[-1].set_title(" ")  # keeps room for that title, which runs over several panels
        if found and side in fits:
            _draw_side(list(row), fits[side], colours)
        elif found:
            row[0].text(0, 0.8, "The images could not be compared.")
    figure.colorbar(colours, ax=axes, shrink=0.7, label="inwards  ←  shift, mm  →  outwards")
    figure.suptitle(
        f"Where the border moved from the first scan to the last ({measured.change.status})"
    )
    save_figure(figure, path)


def _draw_side(row: list[Axes], fit: Deformation, colours: ScalarMappable) -> None:
    volumes = np.array([fit.image, fit.inside, fit.outward_shift_mm()])
    _, along, _ = bounding_box(fit.inside > 0.5)
    for axes, (part, share) in zip(row, CORONAL_SHARES.items(), strict=False):
        y = round(along.start + share * (along.stop - 1 - along.start))
        _draw_slice(axes, volumes[:, :, y], colours, ("L", f"coronal, {part}", "R"))
    x = int(fit.inside.sum(axis=(1, 2)).argmax())
    _draw_slice(row[-1], volumes[:, x], colours, ("P", "sagittal", "A"))


def _draw_slice(
    axes: Axes, slices: Array, colours: ScalarMappable, marks: tuple[str, str, str]
) -> None:
    """`slices` (3, across, up) holds the image, the mask and the shift."""
    image, inside, shift = slices
    axes.imshow(image.T, "gray", origin="lower", vmin=-3, vmax=2.5, interpolation="bicubic")
    outline = axes.contour(inside.T, [0.5])
    for line in filter(len, outline.allsegs[0]):
        segments = np.stack([line[:-1], line[1:]], axis=1)
        values = ndimage.map_coordinates(shift, segments.mean(axis=1).T, order=1)
        painted = colours.to_rgba(values)
        axes.add_collection(LineCollection(list(segments), colors=painted, lw=3, capstyle="round"))
    outline.remove()
    for text, x, side in zip(marks, (0.02, 0.5, 0.98), ("left", "center", "right"), strict=True):
        box = {"facecolor": "black", "alpha": 0.6, "pad": 1.5, "linewidth": 0}
        axes.text(
            x, 0.97, text, color="white", ha=side, va="top", transform=axes.transAxes, bbox=box
        )
