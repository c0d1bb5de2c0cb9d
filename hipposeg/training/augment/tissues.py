"""Make a T1 patch look like another contrast, by giving fluid, grey and white new brightnesses.

Each voxel keeps its mixture of the three, so real anatomy and texture carry over. Images are
(X, Y, Z) at 1 mm, and labels (2, X, Y, Z).
"""

from typing import NamedTuple

import torch
from numpy.random import Generator
from torch import Tensor

from hipposeg.training.augment.filters import blur, smooth_field
from hipposeg.training.augment.recipe import Augmentation, Look


class Levels(NamedTuple):
    """The brightness of each tissue."""

    fluid: float
    grey: float
    white: float

    @property
    def is_t1(self) -> bool:
        return self.fluid < self.grey < self.white


def measure_levels(image: Tensor, labels: Tensor) -> Levels:
    """A T1 patch's own levels: grey from the hippocampus, the others from the brain round it."""
    mask = labels.sum(0)
    grey = float((image * mask).sum() / mask.sum().clamp(min=1))
    middle = image[tuple(slice(n // 6, n - n // 6, 2) for n in image.shape)]
    brain = middle[middle > 0] if middle.any() else middle
    fluid, white = brain.quantile(image.new_tensor([0.02, 0.9])).tolist()
    return Levels(min(fluid, 0.6 * grey), grey, max(white, 1.1 * grey))


def fluid_share(image: Tensor, levels: Levels) -> Tensor:
    """How much of each voxel of a T1 patch is fluid, from 0 to 1."""
    return ((levels.grey - image) / max(levels.grey - levels.fluid, 1e-3)).clamp(0, 1)


def with_levels(image: Tensor, old: Levels, new: Levels) -> Tensor:
    """Unmix a T1 patch by its `old` levels, and mix it again with the `new` ones."""
    white_share = ((image - old.grey) / max(old.white - old.grey, 1e-3)).clamp(0, 1.3)
    mixed = fluid_share(image, old) * (new.fluid - new.grey) + white_share * (new.white - new.grey)
    return (new.grey + mixed).clamp(min=0)


def restyle(
    image: Tensor, labels: Tensor, own: Levels, recipe: Augmentation, rng: Generator
) -> tuple[Tensor, Levels]:
    """The patch in one of the recipe's looks, or else in its own, and its levels then."""
    shares = [look.share for look in recipe.looks]
    drawn = rng.choice(len(shares) + 1, p=[*shares, 1 - sum(shares)])
    stripped = blur((image == 0).float(), (0.5, 0.5, 0.5)) * (1 - labels.sum(0))
    styled, levels = image, own
    if drawn < len(shares):
        look = recipe.looks[drawn]
        levels = _random_levels(look, rng)
        styled = with_levels(image, own, levels)
        if rng.random() < look.vessels_share:
            room = (2 * fluid_share(image, own) - 0.4).clamp(0, 1) * (1 - labels.sum(0))
            level = levels.grey * rng.uniform(*recipe.vessel_brightness)
            styled = styled + (level - styled) * room * _blotches(image, 14, rng)
    outside = torch.zeros_like(image)
    if rng.random() < recipe.skull_share:  # dark bone and air, with marrow and fat in it
        outside = rng.uniform(0, 0.2) + rng.uniform(0, 1) * _blotches(image, 9, rng)
    return torch.lerp(styled, outside, stripped), levels


def _random_levels(look: Look, rng: Generator) -> Levels:
    grey = rng.uniform(*look.grey)
    return Levels(rng.uniform(*look.fluid), grey, grey * rng.uniform(*look.white_to_grey))


def _blotches(like: Tensor, knots: int, rng: Generator) -> Tensor:
    """Soft-edged random patches, from 0 to 1, that cover up to half of the space."""
    field = smooth_field(rng, 1, knots, like.shape, like.device)[0]
    return (4 * (field - rng.uniform(-0.1, 0.7))).clamp(0, 1)
