"""Paint atrophy and surgery into a patch, and change its labels to match.

Training sets hold mostly young, whole hippocampi. A network that has seen no others draws one of
the usual size wherever it expects one, even in fluid.
"""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from hipposeg.training.augment.filters import blur, smooth_field

# The share of crops that get each change.
SHRUNK, WIDE_HORN, RESECTED = 0.2, 0.25, 0.06
SOFT_EDGE = (0.3, 0.3, 0.3)


def simulate(image: Tensor, labels: Tensor, rng: Generator) -> tuple[Tensor, Tensor]:
    """Some or none of the changes below, on a patch as `augment.draw` takes it."""
    shrunk, wide, resected = rng.random(3) < (SHRUNK, WIDE_HORN, RESECTED)
    if not (shrunk or wide or resected):
        return image, labels
    fluid = rng.uniform(0, 0.2) + rng.uniform(0, 0.05) * torch.randn_like(image)
    if wide:
        image = widen_temporal_horn(image, labels, fluid, rng)
    if shrunk:
        image, labels = shrink(image, labels, fluid, rng)
    if resected:
        image, labels = resect(image, labels, fluid, rng)
    return image, labels


def widen_temporal_horn(image: Tensor, labels: Tensor, fluid: Tensor, rng: Generator) -> Tensor:
    """Put fluid above and beside the hippocampus."""
    width_mm = rng.uniform(1, 5)
    direction = np.array([-rng.uniform(0.3, 1), rng.uniform(0, 0.6), rng.uniform(0.2, 1)])
    swept = mask = labels.sum(0)
    for share in (0.33, 0.67, 1.0):
        shift = np.rint(direction * width_mm * share).astype(int).tolist()
        swept = torch.maximum(swept, mask.roll(shift, dims=(0, 1, 2)))
    return torch.lerp(image, fluid, blur(swept - mask, (0.5, 0.5, 0.5)) * (1 - mask))


def shrink(image: Tensor, labels: Tensor, fluid: Tensor, rng: Generator) -> tuple[Tensor, Tensor]:
    """Draw each coronal section in towards its medial floor, leaving fluid where it was."""
    mask = labels.sum(0)
    x, y, z = _places(image)
    weight = blur(blur(mask, (0, 0.67, 0)), (0, 0.67, 0)) + 1e-6
    weight = weight / weight.sum((0, 2), keepdim=True)
    loss = rng.uniform(0.1, 0.45)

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


def resect(image: Tensor, labels: Tensor, fluid: Tensor, rng: Generator) -> tuple[Tensor, Tensor]:
    """Cut a ragged cavity from the front, which may take the whole hippocampus."""
    x, y, z = _places(image)
    ragged = smooth_field(rng, 2, 5, image.shape, image.device)
    in_front = y + rng.normal(0, 0.2) * z + 0.08 * ragged[0] > rng.uniform(-1.2, 0.4)
    near = labels.sum(0)[None]
    for axis, reach_mm in enumerate(rng.integers(1, 9, 3).tolist()):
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
