"""Make crops look as if the head moved while they were scanned.

Each line of k-space along one axis is taken with the head in its own place, which turns its phase.
Seen from a crop this small, a turn of the head is nearly a shift too.
"""

import math

import torch
from torch import Tensor

from hipposeg.training.augment.chance import normal, one_of, uniform
from hipposeg.training.augment.filters import frequencies
from hipposeg.training.augment.recipe import Augmentation

SPACE = (2, 3, 4)
MIDDLE = 0.05  # cycles a mm: the lines within about this say where the anatomy appears to be
STEPS = 2


def moved(images: Tensor, recipe: Augmentation) -> Tensor:
    """The complex images (B, 1, *SHAPE) of heads that moved. The labels stay where they were."""
    k_space = frequencies(images)
    direction = normal(images, 0, 1, 3)
    move_mm = uniform(images, *recipe.motion_mm) * direction / direction.norm(dim=1, keepdim=True)
    x, y, z = (k * mm for k, mm in zip(k_space, move_mm.split(1, dim=1), strict=True))
    is_slow_axis = one_of(images, 3).split(1, dim=1)
    by_x, by_y, by_z = (
        is_slow * _path(images, k) for k, is_slow in zip(k_space, is_slow_axis, strict=True)
    )
    angle = -2 * math.pi * (x + y + z) * (by_x + by_y + by_z)
    turn = torch.complex(angle.cos(), angle.sin())
    mean = images.mean(SPACE, keepdim=True)
    spectrum = torch.fft.fftn(images - mean, dim=SPACE)
    # Ghosts also come in from beyond the crop. Its mirror image stands for what lies there.
    ghosts = uniform(images, *recipe.outside_ghosts) * spectrum.conj() * (turn - 1)
    is_fine = angle.abs().clamp(max=1)  # broad shapes cast no ghosts
    detail: Tensor = torch.fft.ifftn(spectrum * turn + ghosts * is_fine, dim=SPACE)
    return mean + detail


def _path(like: Tensor, lines: Tensor) -> Tensor:
    """How far along its way each head is at each line, with an SD of about 1.

    A path is jitter, a wave, or a few steps.
    """
    cycles = uniform(like, 2, 24) * lines + uniform(like, 0, 1)
    wave = math.sqrt(2) * (2 * math.pi * cycles).sin()
    jitter = 0.6 * torch.randn_like(wave)
    has_stepped = lines > normal(like, 0, 0.13, STEPS)
    steps = (has_stepped * normal(like, 0, 1.6, STEPS)).sum(dim=1, keepdim=True)
    path = (torch.cat([jitter, wave, steps], dim=1) * one_of(like, 3)).sum(dim=1, keepdim=True)
    weight = (-(lines / MIDDLE).square().clamp(max=30) / 2).exp()
    return path - (path * weight).sum(SPACE, keepdim=True) / weight.sum()
