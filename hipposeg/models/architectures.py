"""The networks that `train --arch` offers, and how each is trained. Listing them needs no torch."""

from typing import NamedTuple


class Recipe(NamedTuple):
    margin_weight: float  # the paper's λ1; λ2, for the cross-entropy, is 1
    learning_rate: float
    can_draw_neighbours: bool = False


DEFAULT_ARCH = "compact"
RECIPES = {
    "compact": Recipe(0.5, 8e-3, can_draw_neighbours=True),
    "compact-1round": Recipe(0.5, 8e-3),
    "unet-3d": Recipe(0, 8e-3),
    "trcaps-2x6": Recipe(7, 6e-3),
    "trcaps-4x12": Recipe(10, 6e-3),
    "trcaps-4x12-d2": Recipe(10, 6e-3),
    "trcaps-4x20": Recipe(15, 6e-3),
    "unet-3x7": Recipe(0, 6e-3),
    "unet-4x12": Recipe(0, 6e-3),
    "unet-4x20": Recipe(0, 6e-3),
}
