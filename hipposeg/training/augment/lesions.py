"""Paint lesions, oedema and sclerosis into a patch (X, Y, Z) at 1 mm, with labels (2, X, Y, Z)."""

import torch
from numpy.random import Generator
from torch import Tensor

from hipposeg.training.augment.filters import blur, smooth_field
from hipposeg.training.augment.recipe import Augmentation
from hipposeg.training.augment.tissues import Levels


def simulate(
    image: Tensor, labels: Tensor, levels: Levels, recipe: Augmentation, rng: Generator
) -> tuple[Tensor, Tensor]:
    """Some or none of the three. Only a lesion changes the labels."""
    mask = labels.sum(0)
    if rng.random() < recipe.sclerosis_share:
        change = recipe.sclerosis_on_t1 if levels.is_t1 else recipe.sclerosis_on_t2_and_flair
        image = image + (rng.uniform(*change) - 1) * levels.grey * blur(mask, (0.5, 0.5, 0.5))
    if rng.random() < recipe.oedema_share:
        centre = image.new_tensor(rng.uniform(0, image.shape))
        oedema = _blob(image, centre, rng.uniform(*recipe.oedema_radius_mm), rng)
        level = levels.grey * rng.uniform(*recipe.oedema_brightness)
        image = image + (level - image) * 0.8 * oedema * (1 - blur(mask, (0.7, 0.7, 0.7)))
    if rng.random() < recipe.lesion_share and len(inside := (mask > 0.5).nonzero()):
        centre = inside[rng.integers(len(inside))]
        lesion = _blob(image, centre, rng.uniform(*recipe.lesion_radius_mm), rng)
        brightness = recipe.dark_lesion if rng.random() < 0.5 else recipe.bright_lesion
        texture = rng.uniform(*recipe.painted_fluid_noise) * torch.randn_like(image)
        image = torch.lerp(image, levels.grey * rng.uniform(*brightness) + texture, lesion)
        labels = labels * (1 - lesion)
    return image, labels


def _blob(like: Tensor, centre: Tensor, radius_mm: float, rng: Generator) -> Tensor:
    """From 0 outside to 1 inside a more or less lumpy ball round the voxel `centre`."""
    x, y, z = (
        (torch.arange(n, device=like.device) - at).square()
        for n, at in zip(like.shape, centre, strict=True)
    )
    distance = (x[:, None, None] + y[:, None] + z).sqrt()
    lumps = rng.uniform(0, 0.3) * smooth_field(rng, 1, 8, like.shape, like.device)[0]
    return torch.clamp(radius_mm * (1 + lumps) - distance + 0.5, 0, 1)
