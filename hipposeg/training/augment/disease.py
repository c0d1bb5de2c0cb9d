"""Paint atrophy and surgery into a patch, and change its labels to match.

Training sets hold mostly young, whole hippocampi. A network that has seen no others draws one of
the usual size wherever it expects one, even in fluid.

Images are (X, Y, Z) at 1 mm in the crop's frame, and labels (2, X, Y, Z). `fluid` is an image of
fluid alone, to paint with. The numbers in this file give each change its shape; `recipe` has their
strengths.
"""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from hipposeg.training.augment.filters import blur, smooth_field
from hipposeg.training.augment.recipe import Augmentation
from hipposeg.training.augment.tissues import Levels

SOFT_EDGE = (0.3, 0.3, 0.3)
FLUID_REACH_MM = 4  # the size of the blocks in which `widen_ventricles` looks for fluid


def simulate(
    image: Tensor,
    labels: Tensor,
    recipe: Augmentation,
    rng: Generator,
    levels: Levels | None = None,
) -> tuple[Tensor, Tensor]:
    """Some or none of a wide horn, shrinkage and a resection. Without `levels`, fluid is dark."""
    shares = (recipe.shrunk_share, recipe.wide_horn_share, recipe.resected_share)
    shrunk, wide, resected = rng.random(3) < shares
    if not (shrunk or wide or resected):
        return image, labels
    level = levels.fluid if levels else rng.uniform(*recipe.painted_fluid)
    fluid = level + rng.uniform(*recipe.painted_fluid_noise) * torch.randn_like(image)
    if wide:
        image = widen_temporal_horn(image, labels, fluid, recipe, rng)
    if shrunk:
        image, labels = shrink(image, labels, fluid, recipe, rng)
    if resected:
        image, labels = resect(image, labels, fluid, recipe, rng)
    return image, labels


def widen_ventricles(
    image: Tensor, labels: Tensor, fluid_share: Tensor, recipe: Augmentation, rng: Generator
) -> tuple[Tensor, Tensor]:
    """Swell the patch's own fluid spaces, which squeezes the tissue between them, as age does."""
    coarse = F.avg_pool3d(fluid_share[None], FLUID_REACH_MM, FLUID_REACH_MM // 2)[0]
    towards_fluid = torch.stack(torch.gradient(blur(blur(coarse, (0.6,) * 3), (0.6,) * 3)))
    # Each voxel is read from nearer the fluid. The move levels off, so that nothing folds over.
    towards_fluid = (2 * towards_fluid / (towards_fluid.std() * 4 + 1e-6)).tanh()
    move_mm = F.interpolate(towards_fluid[None], image.shape, mode="trilinear")[0]
    move_mm = move_mm * rng.uniform(*recipe.ventricle_push_mm)
    source = [
        place + 2 * move / (n - 1)
        for place, move, n in zip(_places(image), move_mm, image.shape, strict=True)
    ]
    both = torch.cat([image[None], labels])[None]
    grid = torch.stack(source[::-1], -1)[None]
    moved = F.grid_sample(both, grid, padding_mode="border", align_corners=True)[0]
    return moved[0], moved[1:]


def widen_temporal_horn(
    image: Tensor, labels: Tensor, fluid: Tensor, recipe: Augmentation, rng: Generator
) -> Tensor:
    """Put fluid above and beside the hippocampus."""
    width_mm = rng.uniform(*recipe.horn_width_mm)
    direction = np.array([-rng.uniform(0.3, 1), rng.uniform(0, 0.6), rng.uniform(0.2, 1)])
    swept = mask = labels.sum(0)
    for share in (0.33, 0.67, 1.0):
        shift = np.rint(direction * width_mm * share).astype(int).tolist()
        swept = torch.maximum(swept, mask.roll(shift, dims=(0, 1, 2)))
    return torch.lerp(image, fluid, blur(swept - mask, (0.5, 0.5, 0.5)) * (1 - mask))


def shrink(
    image: Tensor, labels: Tensor, fluid: Tensor, recipe: Augmentation, rng: Generator
) -> tuple[Tensor, Tensor]:
    """Draw each coronal section in towards its medial floor, leaving fluid where it was."""
    mask = labels.sum(0)
    x, y, z = _places(image)
    weight = blur(blur(mask, (0, 0.67, 0)), (0, 0.67, 0)) + 1e-6
    weight = weight / weight.sum((0, 2), keepdim=True)
    loss = rng.uniform(*recipe.shrink_by)

    def drawn_in(place: Tensor, anchor_sd: float, scale: float) -> Tensor:
        mean = (weight * place).sum((0, 2), keepdim=True)
        sd = (weight * (place - mean).square()).sum((0, 2), keepdim=True).sqrt()
        anchor = mean + anchor_sd * sd
        return (anchor + (place - anchor) / scale).expand_as(mask)

    source = [
        drawn_in(z, rng.uniform(-1.8, -1), 1 - loss * rng.uniform(0.7, 1.2)),
        y.expand_as(mask),
        drawn_in(x, rng.uniform(0.5, 2), 1 - loss * rng.uniform(0.3, 1)),
    ]
    both = torch.stack([image, mask])[None]
    moved, inside = F.grid_sample(both, torch.stack(source, -1)[None], align_corners=True)[0]
    # Whatever lies under the new roof stays. A seam of fluid on the white matter would blur to
    # grey, and teach the network to lift the floor of every hippocampus that has fluid above it.
    kept = inside.flip(2).cummax(2).values.flip(2)
    warped = torch.lerp(image, moved, inside * mask)
    return torch.lerp(warped, fluid, blur(mask * (1 - kept), SOFT_EDGE)), labels * kept


def resect(
    image: Tensor, labels: Tensor, fluid: Tensor, recipe: Augmentation, rng: Generator
) -> tuple[Tensor, Tensor]:
    """Cut a ragged cavity from the front, which may take the whole hippocampus."""
    x, y, z = _places(image)
    ragged = smooth_field(rng, 2, 5, image.shape, image.device)
    in_front = y + rng.normal(0, 0.2) * z + 0.08 * ragged[0] > rng.uniform(-1.2, 0.4)
    near = labels.sum(0)[None]
    for axis, reach_mm in enumerate(
        rng.integers(*recipe.resection_margin_mm, 3, endpoint=True).tolist()
    ):
        reach = [reach_mm * (i == axis) for i in range(3)]
        near = F.max_pool3d(near, [2 * r + 1 for r in reach], 1, reach)
    lobe = x + 0.5 * z + 0.15 * ragged[1] < rng.uniform(-1.5, 0)  # the lateral, lower side
    cavity = blur((in_front & ((near[0] > 0.5) | lobe)).float(), (0.5, 0.5, 0.5))
    return torch.lerp(image, fluid, cavity), labels * (1 - cavity)


def _places(image: Tensor) -> list[Tensor]:
    """From -1 to 1 along each axis, shaped to broadcast."""
    return [
        torch.linspace(-1, 1, n, device=image.device).view(
            [-1 if i == axis else 1 for i in range(3)]
        )
        for axis, n in enumerate(image.shape)
    ]
