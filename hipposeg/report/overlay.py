"""Draw a result in three planes. The patient's left is on the left, and every panel is marked."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from hipposeg.core.geometry import (
    Array,
    Volume,
    affine,
    centred_grid,
    corners,
    transform,
    translation,
    turn_of,
)
from hipposeg.pipeline.result import Result
from hipposeg.pipeline.template import HIPPOCAMPUS_MM

COLOURS = {"left": (255, 176, 0), "right": (60, 190, 255)}
X, Y, Z = np.eye(3)
# The side to centre on, the directions across and up, the width in heights, and the marks.
PANELS = (
    (None, X, Z, 1.4, ("L", "coronal", "R")),
    (None, X, Y, 1.4, ("L", "axial", "R")),
    ("left", Y, Z, 1.0, ("P", "left sagittal", "A")),
    ("right", Y, Z, 1.0, ("P", "right sagittal", "A")),
)


def draw(result: Result, height: int, kind: str) -> bytes:
    """The picture as the bytes of a `kind` file. With no trusted fit, it shows the whole scan."""
    grid = result.scaled.stored
    registration = result.registration if result.sides else None
    if registration:
        axes, height_mm = turn_of(registration.whole.template_to_world), 76.0
        centres = {side: _centre(result, side) for side in result.sides}
    else:
        edge = corners(grid.voxel_to_world, grid.data.shape)
        axes, height_mm = np.eye(3), float(np.ptp(edge, axis=0).max())
        centres = {
            side: edge.mean(axis=0) + np.sign(at[0]) * X * height_mm / 10
            for side, at in HIPPOCAMPUS_MM.items()
        }
    planes = []
    for side, across, up, width, _ in PANELS:
        centre = centres[side] if side else np.mean(list(centres.values()), axis=0)
        shape = (height, round(height * width), 1)
        turn = affine(axes @ np.array([-up, across, np.cross(across, up)]).T)
        planes.append((translation(centre) @ turn @ centred_grid(shape, height_mm / height), shape))
    greys = [
        result.scaled.part(grid.box_around(corners(*plane))).on_grid(*plane)[..., 0]
        for plane in planes
    ]
    white = max(1.1 * np.percentile(np.hstack(greys), 97), 1e-6)
    panels = []
    for plane, grey, (*_, marks) in zip(planes, greys, PANELS, strict=True):
        pixels = np.repeat((255 * np.minimum(grey / white, 1)).astype(np.uint8)[..., None], 3, 2)
        for side, found in result.sides.items():
            mask = Volume(found.mask.view(np.uint8), grid.part(found.box).voxel_to_world)
            inside = mask.on_grid(*plane)[..., 0] > 0.5
            pixels[ndimage.binary_dilation(inside, iterations=2) & ~inside] = COLOURS[side]
        pixels[:, :1] = 0
        panels.append(_marked(pixels, marks))
    buffer = io.BytesIO()
    Image.fromarray(np.hstack(panels)).save(buffer, kind)
    return buffer.getvalue()


def _centre(result: Result, side: str) -> Array:
    found = result.sides[side]
    if not found.mask.any():
        return found.views[0].frame[:3, 3]
    box = result.scaled.stored.part(found.box)
    return transform(box.voxel_to_world, ndimage.center_of_mass(found.mask))


def _marked(pixels: Array, marks: tuple[str, str, str]) -> Array:
    image = Image.fromarray(pixels)
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(max(13, image.height // 16))
    colours = {"L": COLOURS["left"], "R": COLOURS["right"]}
    for text, x, anchor in zip(marks, (5, image.width // 2, image.width - 5), "lmr", strict=True):
        fill = colours.get(text[0].upper(), (255, 255, 255))
        pen.text((x, 3), text, fill, font, f"{anchor}a", stroke_width=2, stroke_fill=(0, 0, 0))
    return np.asarray(image)
