"""Draw a result in three planes. The patient's left is on the left, and every panel is marked."""

import io
from functools import cache
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from hipposeg.core.filters import dilated, eroded
from hipposeg.core.geometry import (
    Array,
    Volume,
    affine,
    bounding_box,
    centred_grid,
    corners,
    transform,
    turn_of,
)
from hipposeg.core.structures import COLOURS
from hipposeg.pipeline import half_heads
from hipposeg.pipeline.intensity import ScaledScan
from hipposeg.pipeline.result import Result
from hipposeg.pipeline.template import HIPPOCAMPUS_MM

X, Y, Z = np.eye(3)
# The side to centre on, the directions across and up, the width in heights, and the marks.
PANELS = (
    (None, X, Z, 1.4, ("L", "coronal", "R")),
    (None, X, Y, 1.4, ("L", "axial", "R")),
    ("left", Y, Z, 1.0, ("P", "left sagittal", "A")),
    ("right", Y, Z, 1.0, ("P", "right sagittal", "A")),
)
# Where no brain was found, the header may be wrong about which way is up. Whichever way the head
# lies, this share of the scan's middle is inside it.
WITHOUT_FACE = 0.4
CLOSE_VIEW_MM = 76.0
CRANIUM_VIEW_MM, CRANIUM_COLOUR = 190.0, (150, 230, 120)
OUTLINE_PIXELS = 2


class Plane(NamedTuple):
    """A panel's pixels, as a grid of shape (rows, columns, 1) in the world."""

    pixel_to_world: Array
    shape: tuple[int, int, int]
    marks: tuple[str, str, str]


def draw(result: Result, height: int, kind: str) -> bytes:
    """A picture `height` pixels high, as the bytes of a file of `kind`, such as PNG or JPEG.

    It is a close view of the hippocampi and a coronal one of the cranium or, if no brain was found,
    slices of the scan's middle. None shows a face.
    """
    planes = _close_planes(result, height) if result.is_located else _middle_planes(result, height)
    greys = [grey_on(result.scaled, plane) for plane in planes]
    white = max(1.1 * np.percentile(np.hstack(greys[: len(PANELS)])[::2, ::2], 97), 1e-6)
    masks = {
        side: mask_of(result, side) for side, found in result.sides.items() if found.mask.any()
    }
    panels = []
    for plane, grey in zip(planes, greys, strict=True):
        panel = Image.fromarray((255 * np.clip(grey / white, 0, 1)).astype(np.uint8)).convert("RGB")
        if plane is planes[-1]:
            cavity = result.cranium.mask_on(plane.pixel_to_world, plane.shape)[..., 0]
            line = cavity & ~eroded(cavity)
            panel.paste(CRANIUM_COLOUR, mask=Image.fromarray(np.ascontiguousarray(line)))
        for side, mask in masks.items():
            _outline(panel, plane, mask, COLOURS[side])
        panel.paste((0, 0, 0), (0, 0, 1, height))
        lettering = _lettering(panel.size, plane.marks)
        panel.paste(lettering, mask=lettering)
        panels.append(np.asarray(panel))
    buffer = io.BytesIO()
    Image.fromarray(np.hstack(panels)).save(buffer, kind)
    return buffer.getvalue()


def _close_planes(result: Result, height: int) -> list[Plane]:
    assert result.registration
    axes, planes = turn_of(result.registration.whole.template_to_world), []
    centres = {side: _centre(result, side) for side in HIPPOCAMPUS_MM}
    for side, across, up, width, marks in PANELS:
        centre = centres[side] if side else np.mean(list(centres.values()), axis=0)
        shape = (height, round(height * width), 1)
        planes.append(plane_at(centre, axes @ across, axes @ up, shape, CLOSE_VIEW_MM, marks))
    centre, marks = half_heads.frame(result.registration)[:3, 3], ("L", "cranium", "R")
    shape = (height, height, 1)
    return [*planes, plane_at(centre, axes @ X, axes @ Z, shape, CRANIUM_VIEW_MM, marks)]


def _middle_planes(result: Result, height: int) -> list[Plane]:
    """Its sagittal panels are halfway from the middle to either side."""
    middle, planes = result.scaled.stored.upright().middle(WITHOUT_FACE), []
    size_mm = middle.spacing_mm * middle.data.shape
    centre = corners(middle.voxel_to_world, middle.data.shape).mean(axis=0)
    for side, across, up, width, marks in PANELS:
        at = centre + X * size_mm[0] * {"left": -0.25, None: 0, "right": 0.25}[side]
        height_mm = float(min(size_mm @ up, size_mm @ across / width))
        planes.append(
            plane_at(at, across, up, (height, round(height * width), 1), height_mm, marks)
        )
    return planes


def plane_at(
    centre: Array,
    across: Array,
    up: Array,
    shape: tuple[int, int, int],
    height_mm: float,
    marks: tuple[str, str, str],
) -> Plane:
    turn = affine(np.array([-up, across, np.cross(across, up)]).T, centre)
    return Plane(turn @ centred_grid(shape, height_mm / shape[0]), shape, marks)


def _centre(result: Result, side: str) -> Array:
    """The middle of a side's mask in the world; without one, where registration expects it."""
    if side in result.sides and result.sides[side].mask.any():
        mask = mask_of(result, side)
        return transform(mask.voxel_to_world, np.argwhere(mask.data).mean(axis=0))
    assert result.registration
    return transform(result.registration.sides[side].template_to_world, HIPPOCAMPUS_MM[side])


def mask_of(result: Result, side: str) -> Volume:
    """A side's mask, cut down to its voxels and a border of one."""
    found = result.sides[side]
    mask = Volume(found.mask.view(np.uint8), result.scaled.stored.part(found.box).voxel_to_world)
    return mask.part(bounding_box(mask.data, margin=1))


def grey_on(scan: ScaledScan, plane: Plane) -> Array:
    """The scan on a plane. It is sampled little finer than its voxels and enlarged, for speed."""
    rows, columns, _ = plane.shape
    # Rounded, or its last bit would decide the shape where that comes to a half.
    pixel_mm = round(float(np.linalg.norm(plane.pixel_to_world[:3, 0])), 6)
    step = max(0.8 * min(*scan.stored.spacing_mm, 1.0) / pixel_mm, 1.0)
    shape = (max(round(rows / step), 1), max(round(columns / step), 1), 1)
    steps = np.divide(plane.shape, shape)
    to_world = plane.pixel_to_world @ affine(np.diag(steps), (steps - 1) / 2)
    near = scan.part(scan.stored.box_around(corners(to_world, shape)))
    coarse = Image.fromarray(near.on_grid(to_world, shape)[..., 0])
    return np.asarray(coarse.resize((columns, rows), Image.Resampling.BICUBIC))


def _outline(panel: Image.Image, plane: Plane, mask: Volume, colour: tuple[int, int, int]) -> None:
    """Draw a line just outside the mask. Only the pixels near it are sampled."""
    pixels = Volume(np.empty(plane.shape, bool), plane.pixel_to_world)
    box = pixels.box_around(corners(mask.voxel_to_world, mask.data.shape), OUTLINE_PIXELS + 1)
    near = pixels.part(box)
    if near.data.size:
        inside = mask.on_grid(near.voxel_to_world, near.data.shape)[..., 0] > 0.5
        line = dilated(inside, OUTLINE_PIXELS) & ~inside
        panel.paste(colour, (box[1].start, box[0].start), Image.fromarray(line))


@cache
def _lettering(size: tuple[int, int], marks: tuple[str, str, str]) -> Image.Image:
    """A panel's left mark, title and right mark, on a clear ground."""
    image = Image.new("RGBA", size)
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(max(13, image.height // 16))
    colours = {"L": COLOURS["left"], "R": COLOURS["right"]}
    for text, x, anchor in zip(marks, (5, image.width // 2, image.width - 5), "lmr", strict=True):
        fill = colours.get(text[0].upper(), (255, 255, 255))
        pen.text((x, 3), text, fill, font, f"{anchor}a", stroke_width=2, stroke_fill=(0, 0, 0))
    return image
