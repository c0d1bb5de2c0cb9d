"""Paint atrophy and surgery into T1 crops, and change their labels to match.

Training sets hold mostly young, whole hippocampi. A network that has seen no others draws one of
the usual size wherever it expects one, even in fluid.

Each change takes images, labels and an image of fluid alone to paint with, and returns the first
two. The numbers in this file give each change its shape; `recipe` has their strengths.
"""

import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from hipposeg.core.crop_grid import SHAPE, SPACING_MM
from hipposeg.training.augment import channels
from hipposeg.training.augment.chance import normal, some, uniform
from hipposeg.training.augment.filters import (
    along_axes,
    blur,
    gaps,
    gaussian,
    places_mm,
    shifted,
    smooth_field,
)
from hipposeg.training.augment.recipe import Augmentation


def simulate(
    images: Tensor,
    labels: Tensor,
    fluid_level: Tensor,
    is_whole: Tensor,
    recipe: Augmentation,
    rng: Generator,
) -> None:
    """Give some crops a wide horn, shrinkage or a resection, in place.

    These follow the outline, so only the crops whose label `is_whole` (B,) get them.
    """
    for change, share in (
        (widen_temporal_horn, recipe.wide_horn_share),
        (shrink, recipe.shrunk_share),
        (resect, recipe.resected_share),
    ):
        if chosen := some(rng, share, len(images)):
            own = images[chosen], labels[chosen]
            noise = uniform(own[0], *recipe.painted_fluid_noise) * torch.randn_like(own[0])
            fluid = (fluid_level[chosen] + noise).clamp(min=0.02)  # 0 would be stripped away
            for old, new in zip(own, change(*own, fluid, recipe), strict=True):
                old.lerp_(new, is_whole[chosen].float().view(-1, 1, 1, 1, 1))


def widen_temporal_horn(
    images: Tensor, labels: Tensor, fluid: Tensor, recipe: Augmentation
) -> tuple[Tensor, Tensor]:
    """Put fluid above and beside the hippocampus."""
    ranges = ((-1, -0.3), (0, 0.6), (0.2, 1))
    direction = torch.cat([uniform(images, low, high) for low, high in ranges], dim=1)
    reach_mm = direction * uniform(images, *recipe.horn_width_mm)
    swept = mask = channels.hippocampus(labels)
    for share in (0.5, 1.0):
        swept = torch.maximum(swept, shifted(mask, share * reach_mm))
    filled = (blur(swept, 0.5) - mask).clamp(0, 1)
    labels = _with_horn(labels, labels[:, channels.PARTS], filled)
    return torch.lerp(images, fluid, filled), labels


def shrink(
    images: Tensor, labels: Tensor, fluid: Tensor, recipe: Augmentation
) -> tuple[Tensor, Tensor]:
    """Draw each coronal section in towards its medial floor, leaving fluid where it was."""
    mask, device = channels.hippocampus(labels), images.device
    weight = gaussian(SHAPE[1], 1.2, device) @ mask + 1e-6
    weight = weight / weight.sum((2, 4), keepdim=True)
    loss = uniform(images, *recipe.shrink_by)

    def drawn_in(place: Tensor, anchor_sd: Tensor, scale: Tensor) -> Tensor:
        mean = (weight * place).sum((2, 4), keepdim=True)
        sd = (weight * (place - mean).square()).sum((2, 4), keepdim=True).sqrt()
        anchor = mean + anchor_sd * sd
        return (anchor + (place - anchor) / scale).expand_as(mask)

    x = torch.linspace(-1, 1, SHAPE[0], device=device)[:, None, None]
    z = torch.linspace(-1, 1, SHAPE[2], device=device)
    source = [
        drawn_in(z, uniform(images, -1.8, -1), 1 - loss * uniform(images, 0.7, 1.2)),
        drawn_in(x, uniform(images, 0.5, 2), 1 - loss * uniform(images, 0.3, 1)),
    ]
    moved, inside = _read_sections(torch.cat([images, mask], 1), torch.cat(source, 1)).split(1, 1)
    # Whatever lies under the new roof stays. A seam of fluid on the white matter would blur to
    # grey, and teach the network to lift the floor of every hippocampus that has fluid above it.
    kept = inside.flip(4).cummax(4).values.flip(4).clamp(max=1)
    kept = (kept / mask.clamp(min=1e-3)).clamp(max=1)
    freed = mask * (1 - kept)
    warped = torch.lerp(images, moved, inside * mask)
    labels = _with_horn(labels, labels[:, channels.PARTS] * kept, freed)
    return torch.lerp(warped, fluid, blur(freed, 0.45)), labels


def resect(
    images: Tensor, labels: Tensor, fluid: Tensor, recipe: Augmentation
) -> tuple[Tensor, Tensor]:
    """Cut a ragged cavity from the front, which may take the whole hippocampus."""
    x, y, z = places_mm(images)
    ragged = smooth_field(images, 5, channels=2)
    in_front = y + normal(images, 0, 0.2) * z + 2.7 * ragged[:, :1] > uniform(images, -38, 13)
    margin_mm = uniform(images, *recipe.resection_margin_mm, 3)
    boxes = [
        (gaps(n, images.device).abs() * mm <= margin_mm[:, axis, 0]).float()
        for axis, (n, mm) in enumerate(zip(SHAPE, SPACING_MM, strict=True))
    ]
    near = along_axes((labels[:, :3].sum(1, keepdim=True) > 0.3).float(), boxes) > 0.5
    lobe = x + 0.4 * z + 3.5 * ragged[:, 1:] < uniform(images, -35, 0)  # the lateral, lower side
    cavity = blur((in_front & (near | lobe)).float(), 0.7)
    return torch.lerp(images, fluid, cavity), without(labels, cavity)


def without(labels: Tensor, lost: Tensor) -> Tensor:
    """The labels, with every structure taken out of `lost` (B, 1, *SHAPE)."""
    return torch.cat([labels[:, channels.STRUCTURES] * (1 - lost), labels[:, channels.IGNORED]], 1)


def _with_horn(labels: Tensor, parts: Tensor, filled: Tensor) -> Tensor:
    """The labels with these `parts`, and with `filled` added to the horn."""
    room = 1 - channels.hippocampus(parts)
    horn = torch.minimum(torch.lerp(labels[:, channels.HORN], torch.ones_like(room), filled), room)
    amygdala = labels[:, channels.AMYGDALA] * (1 - filled)
    return torch.cat([parts, amygdala, horn, labels[:, channels.IGNORED]], dim=1)


def _read_sections(volumes: Tensor, source: Tensor) -> Tensor:
    """Resample each coronal section. `source` (B, 2, *SHAPE) holds z and x, from -1 to 1."""
    sections, grid = (part.movedim(3, 1).flatten(0, 1) for part in (volumes, source))
    moved = F.grid_sample(sections.contiguous(), grid.movedim(1, -1), align_corners=True)
    return torch.unflatten(moved, 0, (len(volumes), -1)).movedim(1, 3)
