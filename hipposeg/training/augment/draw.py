"""Draw a batch of random training crops from the stock of patches."""

import math
from typing import NamedTuple

import torch
from numpy.random import Generator
from torch import Tensor

from hipposeg.nn.standardise import standardise
from hipposeg.training.augment import disease, lesions, motion, pose, scanner, tissues
from hipposeg.training.augment.chance import normal, some, uniform
from hipposeg.training.augment.recipe import Augmentation
from hipposeg.training.augment.stock import Stock


class Batch(NamedTuple):
    """B crops. The last `pairs` are second, worse scans of the anatomy in the first `pairs`."""

    crops: Tensor  # (B, 1, *SHAPE), standardised
    labels: Tensor  # (B, 5, *SHAPE), from 0 to 1: see `channels`
    has_parts: Tensor  # (B,)
    has_neighbours: Tensor  # (B, 2)
    pairs: int = 0


def draw(stock: Stock, odds: Tensor, size: int, recipe: Augmentation, rng: Generator) -> Batch:
    """Choose patches by their `odds` (N,), cut them in random poses, age them and scan them."""
    pairs = int(rng.binomial(size // 2, recipe.paired_share))
    anatomies = size - pairs
    drawn = torch.rand(anatomies, device=odds.device) * odds.sum()
    stock = stock.chosen(torch.searchsorted(odds.cumsum(0), drawn).clamp(max=len(odds) - 1))
    points_mm = pose.random_points(stock, recipe)
    images, labels = pose.sample(stock, points_mm)
    fluid = stock.levels[:, :1] if recipe.looks else uniform(images, *recipe.painted_fluid)
    disease.simulate(images, labels, fluid, stock.is_whole, recipe, rng)
    is_blank = torch.zeros_like(images, dtype=torch.bool)
    if chosen := some(rng, recipe.blank_surround_share, anatomies):
        # A tight patch's border would give the answer away, so each face moves on its own.
        edges_mm = stock.edges_mm[chosen]
        margin_mm = uniform(edges_mm, *recipe.blank_margin_mm, 6).view(-1, 2, 3)
        is_blank[chosen] = pose.is_beyond(points_mm[chosen], edges_mm + edges_mm.sign() * margin_mm)

    def twice(values: Tensor) -> Tensor:
        return torch.cat([values, values[:pairs]])

    images, labels, levels = twice(images), twice(labels), twice(stock.levels)
    alike = int(rng.binomial(pairs, recipe.same_contrast_share))
    own = slice(0, size - alike)  # the last `alike` keep the contrast and lesions of their first
    if recipe.looks:
        tissues.restyle(images[own], labels[own], levels[own], recipe, rng)
        lesions.simulate(images[own], labels[own], levels[own], recipe, rng)
    images[own] = scanner.random_brightness(images[own], recipe)
    for values in (images, labels, levels):
        values[size - alike :] = values[pairs - alike : pairs]
    crops = _scanned(images, levels, pairs, recipe, rng).masked_fill(twice(is_blank), math.nan)
    gain, offset = normal(crops, 0, recipe.log_gain_sd).exp(), normal(crops, 0, recipe.offset_sd)
    known = twice(stock.has_parts), twice(stock.has_neighbours)
    return Batch(standardise(crops) * gain + offset, labels, *known, pairs)


def centred(stock: Stock) -> Batch:
    """Every patch's crop, with nothing varied."""
    points_mm = pose.still_points(stock)
    images, labels = pose.sample(stock, points_mm)
    crops = standardise(images.masked_fill(pose.is_beyond(points_mm, stock.edges_mm), math.nan))
    return Batch(crops, labels, stock.has_parts, stock.has_neighbours)


def _scanned(
    images: Tensor, levels: Tensor, pairs: int, recipe: Augmentation, rng: Generator
) -> Tensor:
    """The first scan of a pair is still, and its voxels are small."""
    size, second = len(images), len(images) - pairs
    noise_sd = recipe.noise_sd * uniform(images, 0, 1).square()
    for start, stop, moving_share, noisy_share in (
        (pairs, second, recipe.moving_share, recipe.noisy_share),
        (second, size, recipe.moving_second_share, recipe.noisy_second_share),
    ):
        if chosen := some(rng, moving_share, stop, start):
            images[chosen] = motion.moved(images[chosen], recipe).abs()
        if chosen := some(rng, noisy_share, stop, start):
            noise_sd[chosen] = uniform(images[chosen], *recipe.heavy_noise_sd)
    numbers = torch.arange(size, device=images.device).view(-1, 1, 1, 1, 1)
    is_fine_second = (numbers >= second) & (uniform(images, 0, 1) < recipe.fine_second_share)
    voxels = scanner.random_voxels(
        (numbers < pairs) | is_fine_second, levels[:, 1:2] < levels[:, 2:], recipe
    )
    if chosen := some(rng, recipe.oblique_share, size, pairs):
        own = images[chosen], voxels[chosen]
        images[chosen], voxels[chosen] = scanner.with_oblique_slices(*own, recipe)
    return scanner.acquired(images, voxels, noise_sd, recipe)
