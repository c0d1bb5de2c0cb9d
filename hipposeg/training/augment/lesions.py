"""Paint lesions, oedema and sclerosis into crops of any contrast."""

import torch
from numpy.random import Generator
from torch import Tensor

from hipposeg.training.augment import channels
from hipposeg.training.augment.chance import some, uniform
from hipposeg.training.augment.disease import without
from hipposeg.training.augment.filters import blur, places_mm, smooth_field
from hipposeg.training.augment.recipe import Augmentation

OEDEMA_REACH_MM = 28  # its centre lies this far from the crop's at most, along each axis


def simulate(
    images: Tensor, labels: Tensor, levels: Tensor, recipe: Augmentation, rng: Generator
) -> None:
    """Give some crops each of the three, in place. Only a lesion changes the labels."""
    for change, share in (
        (sclerosis, recipe.sclerosis_share),
        (oedema, recipe.oedema_share),
        (lesion, recipe.lesion_share),
    ):
        if chosen := some(rng, share, len(images)):
            own = images[chosen], labels[chosen], levels[chosen]
            images[chosen], labels[chosen] = change(*own, recipe)


def sclerosis(
    images: Tensor, labels: Tensor, levels: Tensor, recipe: Augmentation
) -> tuple[Tensor, Tensor]:
    fluid, grey, white = levels.split(1, dim=1)
    change = torch.where(
        (fluid < grey) & (grey < white),
        uniform(images, *recipe.sclerosis_on_t1),
        uniform(images, *recipe.sclerosis_on_t2_and_flair),
    )
    return images + (change - 1) * grey * blur(channels.hippocampus(labels), 0.7), labels


def oedema(
    images: Tensor, labels: Tensor, levels: Tensor, recipe: Augmentation
) -> tuple[Tensor, Tensor]:
    centre_mm = uniform(images, -OEDEMA_REACH_MM, OEDEMA_REACH_MM, 3)
    swollen = _blob(centre_mm, uniform(images, *recipe.oedema_radius_mm))
    swollen = swollen * (1 - blur(channels.hippocampus(labels), 0.85))
    level = levels[:, 1:2] * uniform(images, *recipe.oedema_brightness)
    return torch.lerp(images, level, 0.8 * swollen), labels


def lesion(
    images: Tensor, labels: Tensor, levels: Tensor, recipe: Augmentation
) -> tuple[Tensor, Tensor]:
    """A ball round a random voxel of the hippocampus."""
    voxel = ((channels.hippocampus(labels) > 0.5) + torch.rand_like(images)).flatten(1).argmax(1)
    places = torch.stack(torch.broadcast_tensors(*places_mm(images)), dim=-1).view(-1, 3)
    centre_mm = places.index_select(0, voxel).view(-1, 3, 1, 1, 1)
    ball = _blob(centre_mm, uniform(images, *recipe.lesion_radius_mm))
    brightness = torch.where(
        uniform(images, 0, 1) < 0.5,
        uniform(images, *recipe.dark_lesion),
        uniform(images, *recipe.bright_lesion),
    )
    texture = uniform(images, *recipe.painted_fluid_noise) * torch.randn_like(images)
    return torch.lerp(images, levels[:, 1:2] * brightness + texture, ball), without(labels, ball)


def _blob(centre_mm: Tensor, radius_mm: Tensor) -> Tensor:
    """From 0 outside to 1 inside a more or less lumpy ball."""
    offsets = zip(places_mm(centre_mm), centre_mm.split(1, dim=1), strict=True)
    x, y, z = ((place - centre).square() for place, centre in offsets)
    lumps = uniform(centre_mm, 0, 0.3) * smooth_field(centre_mm, 7)
    return torch.clamp(radius_mm * (1 + lumps) - (x + y + z).sqrt() + 0.5, 0, 1)
