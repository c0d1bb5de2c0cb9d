"""A picture of how recognition becomes segmentation, one axial slice of the crop a row."""

from pathlib import Path

import numpy as np
from matplotlib.colors import to_rgba_array

from hipposeg.core.crop_grid import SHAPE, SPACING_MM
from hipposeg.core.errors import HipposegError
from hipposeg.core.geometry import Volume
from hipposeg.pipeline.crop import CROP_TO_FRAME
from hipposeg.pipeline.result import Result
from hipposeg.pipeline.segment import View
from hipposeg.report.figures import panels, save_figure

CLASS_NAMES = {2: ("background", "hippocampus"), 3: ("background", "anterior", "posterior")}
COLOURS = ("#888888", "#e69f00", "#0072b2")
TITLES = ("crop", "class capsules' lengths", "traceback map", "final mask")


def _telling_slices(view: View) -> list[int]:
    """Three through the hippocampus, and one clear of it."""
    (hit,) = np.nonzero(view.mask.any(axis=(0, 1)))
    if not hit.size:
        return [SHAPE[2] // 2]
    through = np.percentile(hit, (20, 50, 80), method="nearest").tolist()
    return sorted({*through, min(int(hit[-1]) + 5, SHAPE[2] - 1)})


def draw_explanation(result: Result, side: str, slices: list[int], path: Path) -> None:
    """The first three columns are one view's; the mask is the final one, from all views."""
    found = result.sides[side]
    view, box = found.views[0], result.scaled.stored.part(found.box).voxel_to_world
    parts = np.array(
        [Volume(part, box).on_grid(view.frame @ CROP_TO_FRAME, SHAPE) for part in found.parts]
    )
    slices = slices or _telling_slices(view)
    _, lengths, traceback, _ = view.output
    if lengths is None or traceback is None:
        raise HipposegError("This model has no capsules to explain. Give a Tr-CapsNet.")
    names = CLASS_NAMES[len(lengths)]
    share = traceback[1:].sum(axis=0) / traceback.sum(axis=0).max()
    low, high = np.nanpercentile(view.image, (1, 99))
    extent = (0, SHAPE[1] * SPACING_MM[1], 0, SHAPE[0] * SPACING_MM[0])
    figure, axes = panels(len(slices), 4, (11.5, 0.6 + 1.75 * len(slices)))
    for z, (crop, bars, traced, mask) in zip(slices, axes, strict=True):
        for axis in (crop, mask):
            axis.imshow(view.image[..., z], cmap="gray", vmin=low, vmax=high, extent=extent)
        bars.barh(names, lengths[:, z], color=COLOURS)
        bars.set(xlim=(0, 1), ylim=(len(names) - 0.5, -0.5))
        traced.imshow(share[..., z], cmap="magma", vmin=0, vmax=share.max(), extent=extent)
        colours = to_rgba_array(COLOURS[1:])[parts[..., z].argmax(axis=0)]
        colours[..., 3] = 0.55 * (parts[..., z].sum(axis=0) > view.threshold)
        mask.imshow(colours, extent=extent)
        crop.set_ylabel(f"slice {z}")
        for axis in (crop, traced, mask):
            axis.set(xticks=[], yticks=[])
    for axis, title in zip(axes[0], TITLES, strict=True):
        axis.set_title(title)
    figure.suptitle(f"The {side} hippocampus. The front is to the right, and the midline below.")
    save_figure(figure, path)
