"""Make T1 crops look like another contrast, by giving fluid, grey and white new brightnesses.

Each voxel keeps its mixture of the three, so real anatomy and texture carry over. A batch's
`levels` (B, 3, 1, 1, 1) are those three brightnesses, in that order.
"""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from hipposeg.training.augment import channels
from hipposeg.training.augment.chance import some, uniform
from hipposeg.training.augment.filters import blur, smooth_field
from hipposeg.training.augment.recipe import Augmentation, Look

STRIPPED = 0.01  # a voxel darker than this was stripped away with the skull


def measure_levels(image: Tensor, mask: Tensor) -> Tensor:
    """One T1 patch's levels: grey from the hippocampus, the others from the brain round it."""
    grey = float((image * mask).sum() / mask.sum().clamp(min=1))
    middle = image[0, 0][tuple(slice(n // 6, n - n // 6, 2) for n in image.shape[2:])]
    brain = middle[middle > 0] if middle.any() else middle
    fluid, white = np.quantile(brain.numpy(), [0.02, 0.9]).tolist()
    return torch.tensor([min(fluid, 0.6 * grey), grey, max(white, 1.1 * grey)]).view(1, 3, 1, 1, 1)


def fluid_share(images: Tensor, levels: Tensor) -> Tensor:
    """How much of each voxel of a T1 image is fluid, from 0 to 1."""
    fluid, grey = levels[:, :1], levels[:, 1:2]
    return ((grey - images) / (grey - fluid).clamp(min=1e-3)).clamp(0, 1)


def restyle(
    images: Tensor, labels: Tensor, levels: Tensor, recipe: Augmentation, rng: Generator
) -> None:
    """Give some crops each of the recipe's looks, in place. The others keep their own."""
    stripped = blur((images < STRIPPED).float(), 0.7) * (1 - channels.hippocampus(labels))
    shares = [look.share for look in recipe.looks]
    counts = rng.multinomial(len(images), [*shares, 1 - sum(shares)])
    start = 0
    for number in rng.permutation(len(counts)):
        chosen = slice(start, start := start + int(counts[number]))
        if counts[number] and number < len(recipe.looks):
            own = images[chosen], labels[chosen], levels[chosen]
            images[chosen], levels[chosen] = in_look(*own, recipe.looks[number], rng)
    outside = torch.zeros_like(images)
    if chosen_for_skull := some(rng, recipe.skull_share, len(images)):
        skull = outside[chosen_for_skull]  # dark bone and air, with marrow and fat in it
        skull += uniform(skull, 0, 0.2) + uniform(skull, 0, 1) * _blotches(skull, 7)
    images.lerp_(outside, stripped)


def in_look(
    images: Tensor, labels: Tensor, own: Tensor, look: Look, rng: Generator
) -> tuple[Tensor, Tensor]:
    """Unmix T1 crops by their `own` levels, and mix them again. Returns the new levels too."""
    _, own_grey, own_white = own.split(1, dim=1)
    is_fluid = fluid_share(images, own)
    is_white = ((images - own_grey) / (own_white - own_grey).clamp(min=1e-3)).clamp(0, 1.3)
    fluid, grey = uniform(images, *look.fluid), uniform(images, *look.grey)
    white = grey * uniform(images, *look.white_to_grey)
    seen_fluid = torch.lerp(is_fluid, is_fluid.square(), uniform(images, *look.hidden_fluid))
    styled = grey + seen_fluid * (fluid - grey) + is_white * (white - grey)
    if look.limbic[1]:
        near = (2 * blur(labels[:, :3].sum(dim=1, keepdim=True), 3)).clamp(max=1)
        styled += uniform(images, *look.limbic) * grey * near * (1 - is_fluid - is_white).relu()
    if look.lining[1]:
        beside = (3 * blur(is_fluid, 1.2)).clamp(max=1) * (images >= STRIPPED)
        wall = beside * (1 - is_fluid) * (1 - channels.hippocampus(labels)) * _blotches(images, 4)
        styled += uniform(images, *look.lining).relu() * grey * wall
    if chosen := some(rng, look.vessels_share, len(images)):
        tissue = styled[chosen]
        room = (2 * is_fluid[chosen] - 0.4).clamp(0, 1) * (1 - channels.hippocampus(labels[chosen]))
        level = grey[chosen] * uniform(tissue, *look.vessels)
        tissue.lerp_(level, room * _blotches(tissue, 11))
    return styled.clamp(min=0), torch.cat([fluid, grey, white], dim=1)


def _blotches(like: Tensor, knots: int) -> Tensor:
    """Soft-edged random patches, from 0 to 1, that cover up to half of the space."""
    return (4 * (smooth_field(like, knots) - uniform(like, -0.1, 0.7))).clamp(0, 1)
