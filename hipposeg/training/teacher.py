"""Let a model label the parts and the neighbours in patches whose own labels lack them."""

import numpy as np

from hipposeg.core.geometry import Array, Volume, centred_grid, translation
from hipposeg.models.model import Model
from hipposeg.pipeline.crop import CROP_TO_FRAME
from hipposeg.pipeline.intensity import ScaledScan
from hipposeg.pipeline.segment import View, infer
from hipposeg.training.patches import Voxels, in_bytes, split_into_parts

SHIFTS_MM = ((0, 0, 0), (-3, 4, 0))  # the second view reaches further into the horn and amygdala


def completed(voxels: Voxels, teacher: Model) -> Voxels:
    """The patch, with whatever the teacher draws and its labels lack. Its outline is kept."""
    missing = [name for name in teacher.description.neighbours if name not in voxels.neighbours]
    lacks_parts = teacher.description.has_parts and not voxels.has_parts
    if not (missing or lacks_parts):
        return voxels
    views = views_of(voxels.image, [translation(shift) for shift in SHIFTS_MM], teacher)
    whole = voxels.parts.sum(axis=0).clip(max=255).astype(np.uint8)
    borrowed = {}
    for name in missing:
        seen = np.array([on_patch(v.neighbours[name], v, whole.shape, np.nan) for v in views])
        mean = np.nansum(seen, axis=0) / np.isfinite(seen).sum(axis=0).clip(min=1)
        borrowed[name] = in_bytes(np.minimum(mean, 1 - whole / 255))
    if lacks_parts:
        voxels = voxels._replace(parts=split_into_parts(whole, views[0]), has_parts=True)
    return voxels._replace(neighbours=voxels.neighbours | borrowed)


def views_of(image: Array, frames: list[Array], teacher: Model) -> list[View]:
    """The teacher's output for a patch. `frames` are in mm from the patch's centre."""
    patch = Volume(image.astype(np.float32), centred_grid(image.shape, 1))
    return infer(ScaledScan(patch, 0, 1), frames, teacher)


def on_patch(values: Array, view: View, shape: tuple[int, ...], outside: float = 0) -> Array:
    """Values on a view's crop, taken to the voxels of its patch."""
    crop = Volume(values, view.frame @ CROP_TO_FRAME)
    return crop.on_grid(centred_grid(shape, 1), shape, outside=outside)
