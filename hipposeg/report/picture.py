"""The picture that a cohort keeps of each scan: an SVG of seven slices, with no face in it.

The slices are one small JPEG, and the outlines are lines on top. So the file is small, and yet a
border stays sharp however large it is shown or printed.
"""

import base64
import io
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from contourpy import contour_generator
from PIL import Image

from hipposeg.core.errors import HipposegError
from hipposeg.core.geometry import (
    Array,
    Volume,
    bounding_box,
    corners,
    rotation,
    transform,
    turn_of,
    voxels_of,
)
from hipposeg.core.structures import COLOURS, LABELS, SIDES
from hipposeg.io.read import read_image
from hipposeg.pipeline import half_heads
from hipposeg.pipeline.cranium import NOT_DRAWN, Cranium, measure_cranium
from hipposeg.pipeline.intensity import ScaledScan, prepare
from hipposeg.pipeline.registration import Registration, register
from hipposeg.pipeline.result import Result
from hipposeg.pipeline.template import HIPPOCAMPUS_MM
from hipposeg.report.overlay import (
    CRANIUM_COLOUR,
    WITHOUT_FACE,
    Plane,
    X,
    Y,
    Z,
    grey_on,
    mask_of,
    plane_at,
)
from hipposeg.store.entries import Entry
from hipposeg.store.grids import grid_of, on_scan_grid
from hipposeg.store.pictures import svg_start

PIXEL_MM = 2 / 3  # of a close view
UNITS = 8  # of the SVG in a pixel, so that a line's corners can be whole numbers
JPEG_QUALITY = 80
GAMMA = 1.7  # spends more of the range on the border of grey and white matter
LONG_AXIS_PITCH = -28  # degrees from the template's axial plane
CRANIUM_VIEW_MM = 215.0
# Each panel's left, top, width and height, in pixels. A narrow screen divides the picture at SPLIT.
WIDTH, HEIGHT, SPLIT = 312, 171, 132
CORONALS = {"head": (0, 0, 132, 57), "body": (0, 57, 132, 57), "tail": (0, 114, 132, 57)}
SAGITTALS = {"left": (132, 0, 90, 78), "right": (222, 0, 90, 78)}
AXIAL, CRANIUM = (132, 78, 126, 93), (258, 78, 54, 69)
# Where a coronal slice lies: the share of the mask that is behind it; without a mask, mm forwards.
CORONAL_PLACES = {"head": (80, 11.0), "body": (40, -1.0), "tail": (9, -13.0)}


class Panel(NamedTuple):
    left: int
    top: int
    plane: Plane


def picture_of(result: Result) -> bytes:
    """A side that the network drew, but that failed and was not measured, has a dashed line."""
    masks = {s: mask_of(result, s) for s, found in result.sides.items() if found.mask.any()}
    registration = result.registration if result.is_located else None
    unmeasured = masks.keys() - result.kept_sides
    return _draw(result.scaled, registration, masks, result.cranium, unmeasured)


def picture_of_edit(entry: Entry) -> bytes | None:
    """An edited mask on its scan. None if the scan is out of reach, or is another by now."""
    source, record = entry.source, entry.record
    found = source.digest()
    if not (entry.mask and found and (record.scan_changed or record.content in (None, found))):
        return None
    try:
        scan = source.read()
        labels = on_scan_grid(read_image(entry.mask, source.xform), grid_of(scan))
        scaled = prepare(scan, source.path)
        registration = register(scaled, source.contrast)
    except HipposegError:
        return None
    if labels is None:
        return None
    drawn = labels.part(bounding_box(labels.data, margin=1))
    masks = {
        side: Volume(inside.view(np.uint8), drawn.voxel_to_world)
        for side, label in LABELS.items()
        if (inside := drawn.data == label).any()
    }
    cranium = measure_cranium(registration) if entry.row["icv_mm3"] else NOT_DRAWN
    is_located = registration.contrast and not registration.is_at_scale_limit
    located = registration if is_located else None
    return _draw(scaled, located, masks, cranium, mask_digest=entry.mask_digest)


def _draw(
    scan: ScaledScan,
    registration: Registration | None,
    masks: Mapping[str, Volume],
    cranium: Cranium,
    unmeasured: Collection[str] = (),
    mask_digest: str | None = None,
) -> bytes:
    """Without a `registration`, it shows the middle of the scan."""
    panels = [*_close_panels(registration, masks)] if registration else [*_middle_panels(scan)]
    lines = [
        _outline(panels, mask, COLOURS[side], is_dashed=side in unmeasured)
        for side, mask in masks.items()
    ]
    if registration:
        head, marks = half_heads.frame(registration), ("", "cranium", "")
        centre = transform(head, 10 * Z)  # which leaves room for the title
        panels.append(_panel(CRANIUM, centre, head[:3, :3], X, Z, marks, CRANIUM_VIEW_MM))
        if cranium.drawn and not cranium.reason:
            lines.append(_outline(panels[-1:], cranium.drawn, CRANIUM_COLOUR))
    width, height = UNITS * WIDTH, UNITS * HEIGHT
    frames = "".join(map(_frame, panels))
    return (
        f'{svg_start(mask_digest)} xmlns="http://www.w3.org/2000/svg" '
        f'viewBox="0 0 {width} {height}" data-split="{UNITS * SPLIT}">'
        f'<image width="{width}" height="{height}" '
        f'href="data:image/jpeg;base64,{_slices(scan, panels)}"/>'
        f'<g class="outlines" fill="none" stroke-width="4" stroke-linejoin="round">'
        f"{''.join(lines)}</g>"
        f'<path d="{frames}" fill="none" stroke="#000" stroke-width="6"/>'
        '<g font-family="sans-serif" font-size="36" fill="#fff" stroke="#000" stroke-width="7" '
        'stroke-linejoin="round" paint-order="stroke" text-anchor="middle">'
        f"{''.join(map(_lettering, panels))}{_scale_bar() if registration else ''}</g></svg>"
    ).encode()


def _close_panels(registration: Registration, masks: Mapping[str, Volume]) -> Iterator[Panel]:
    """Coronal slices across the long axis, a sagittal one of each side, and one along the axis."""
    head = turn_of(registration.whole.template_to_world)
    tilted = head @ rotation(LONG_AXIS_PITCH)[:3, :3]
    points = {s: transform(m.voxel_to_world, voxels_of(m.data)) for s, m in masks.items()}
    centres = {
        side: points[side].mean(axis=0)
        if side in points
        else transform(registration.sides[side].template_to_world, HIPPOCAMPUS_MM[side])
        for side in SIDES
    }
    middle, forwards = np.mean(list(centres.values()), axis=0), tilted @ Y
    along = np.concatenate([np.empty((0, 3)), *(at - middle for at in points.values())]) @ forwards
    for part, place in CORONALS.items():
        share, usual_mm = CORONAL_PLACES[part]
        centre = middle + forwards * (np.percentile(along, share) if along.size else usual_mm)
        yield _panel(place, centre, tilted, X, Z, ("L", part, "R"))
    for side, place in SAGITTALS.items():
        yield _panel(place, centres[side] - 3 * head @ Y, head, Y, Z, ("P", side, "A"))
    yield _panel(AXIAL, middle - 2 * forwards, tilted, X, Y, ("L", "long axis", "R"))


def _middle_panels(scan: ScaledScan) -> Iterator[Panel]:
    """Every slice stays within the middle of the scan, where no face can be."""
    middle = scan.stored.upright().middle(WITHOUT_FACE)
    size_mm = middle.spacing_mm * middle.data.shape
    centre = corners(middle.voxel_to_world, middle.data.shape).mean(axis=0)
    axes, quarter = turn_of(middle.voxel_to_world), size_mm / 4
    views = [
        ((0, 0, SPLIT, HEIGHT), 0 * Y, X, Z, ("L", "coronal", "R")),
        (SAGITTALS["left"], -X * quarter, Y, Z, ("P", "left", "A")),
        (SAGITTALS["right"], X * quarter, Y, Z, ("P", "right", "A")),
        ((*AXIAL[:2], WIDTH - SPLIT, AXIAL[3]), 0 * Z, X, Y, ("L", "axial", "R")),
    ]
    for place, offset, across, up, marks in views:
        height_mm = float(min(size_mm @ up, size_mm @ across * place[3] / place[2]))
        yield _panel(place, centre + axes @ offset, axes, across, up, marks, height_mm)


def _panel(
    place: tuple[int, ...],
    centre: Array,
    axes: Array,
    across: Array,
    up: Array,
    marks: tuple[str, str, str],
    height_mm: float | None = None,
) -> Panel:
    left, top, width, height = place
    height_mm = height_mm or height * PIXEL_MM
    plane = plane_at(centre, axes @ across, axes @ up, (height, width, 1), height_mm, marks)
    return Panel(left, top, plane)


def _slices(scan: ScaledScan, panels: list[Panel]) -> str:
    """A JPEG in Base64. Vessels and fat, which are the brightest pixels, do not darken it."""
    image = np.zeros((HEIGHT, WIDTH), np.float32)
    for left, top, plane in panels:
        image[top:, left:][: plane.shape[0], : plane.shape[1]] = grey_on(scan, plane)
    white = max(1.1 * float(np.percentile(image[::2, :SPLIT:2], 97)), 1e-6)
    buffer = io.BytesIO()
    grey = Image.fromarray((255 * np.clip(image / white, 0, 1) ** GAMMA).astype(np.uint8))
    grey.save(buffer, "JPEG", quality=JPEG_QUALITY, optimize=True)
    return base64.b64encode(buffer.getvalue()).decode()


def _outline(
    panels: list[Panel], mask: Volume, colour: tuple[int, int, int], is_dashed: bool = False
) -> str:
    """A path along the mask's border in each panel. Only the pixels near the mask are sampled."""
    lines = []
    for left, top, plane in panels:
        pixels = Volume(np.empty(plane.shape, bool), plane.pixel_to_world)
        box = pixels.box_around(corners(mask.voxel_to_world, mask.data.shape), 2)
        near = pixels.part(box)
        if near.data.size and min(near.data.shape[:2]) > 1:
            inside = mask.on_grid(near.voxel_to_world, near.data.shape)[..., 0]
            corner = left + box[1].start + 0.5, top + box[0].start + 0.5
            lines += [np.asarray(line) + corner for line in contour_generator(z=inside).lines(0.5)]
    path = ""
    for line in lines:
        points = np.rint(UNITS * line).astype(int)
        steps = np.diff(points, axis=0)
        path += "M{} {}l".format(*points[0]) + " ".join(map(str, steps.ravel().tolist()))
    dashes = ' stroke-dasharray="12 10"' if is_dashed else ""
    return f'<path stroke="{_hex(colour)}"{dashes} d="{path.replace(" -", "-")}"/>'


def _frame(panel: Panel) -> str:
    """Its left and top edges, which part it from its neighbours."""
    rows, columns, _ = panel.plane.shape
    return f"M{UNITS * panel.left} {UNITS * (panel.top + rows)}v{-UNITS * rows}h{UNITS * columns}"


def _lettering(panel: Panel) -> str:
    left, right = UNITS * panel.left, UNITS * (panel.left + panel.plane.shape[1])
    colours = {mark: _hex(COLOURS[side]) for side in SIDES for mark in (side, side[0].upper())}
    places = left + 26, (left + right) // 2, right - 26
    return "".join(
        f'<text x="{x}" y="{UNITS * panel.top + 44}"'
        + (f' fill="{colours[text]}"' if text in colours else "")
        + f">{text}</text>"
        for text, x in zip(panel.plane.marks, places, strict=True)
        if text
    )


def _scale_bar() -> str:
    """For the close views. It lies at the foot of the coronal slices."""
    length, x, y = round(10 * UNITS / PIXEL_MM), UNITS * 3, UNITS * (HEIGHT - 3)
    return (
        f'<rect x="{x}" y="{y - 4}" width="{length}" height="8"/>'
        f'<text x="{x + length + 70}" y="{y + 12}">10 mm</text>'
    )


def _hex(colour: tuple[int, int, int]) -> str:
    return f"#{bytes(colour).hex()}"
