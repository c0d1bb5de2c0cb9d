"""Paint a batch of heads as T1, T2 or FLAIR, each with its own shape, skull and atrophy.

The brain is warped apart from the cavity round it, and the vault's layers are drawn anew, so that
neither the brain's size nor the scalp's says how large the cavity is.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from hipposeg.training.heads import maps
from hipposeg.training.heads.fields import SHAPE, Chance, ramp

CONTRAST_ODDS = {"t1": 0.5, "t2": 0.25, "flair": 0.25}
# Each tissue's least and greatest brightness over white matter's: in T1, in T2 and in FLAIR.
# Fat and marrow reach low values because some sequences suppress them.
LEVELS = {
    "grey": ((0.5, 0.9), (1.1, 1.7), (1.0, 1.5)),
    "fluid": ((0.08, 0.45), (1.6, 4.0), (0.03, 0.55)),
    "dura": ((0.2, 0.7), (0.2, 1.2), (0.2, 1.1)),
    "lesion": ((0.1, 1.3), (0.5, 3.5), (0.1, 2.2)),
    "bone": ((0.0, 0.22), (0.0, 0.35), (0.0, 0.25)),
    "marrow": ((0.15, 1.3), (0.2, 2.0), (0.15, 1.4)),
    "artery": ((0.1, 1.6), (0.0, 0.6), (0.0, 0.6)),
    "vein": ((0.15, 0.9), (0.0, 1.5), (0.0, 0.9)),
    "eye": ((0.1, 0.45), (1.6, 4.0), (0.05, 0.7)),
    "mucosa": ((0.15, 0.8), (0.3, 2.2), (0.2, 1.5)),
    "skin": ((0.3, 1.2), (0.2, 1.8), (0.2, 1.3)),
    "muscle": ((0.35, 0.95), (0.25, 1.1), (0.3, 1.1)),
    "cord": ((0.7, 1.0), (0.9, 1.3), (0.9, 1.3)),
    "fat": ((0.4, 2.3), (0.3, 3.5), (0.3, 2.4)),
}
BLOTCHY = {"marrow": 0.45, "muscle": 0.35, "mucosa": 0.5, "fat": 0.2, "bone": 0.5, "vein": 0.3}
SOFT = ("eye", "mucosa", "skin", "muscle", "fat")
BRAIN_RESTS_AT_MM = (0.0, 0.0, -35.0)  # a brain that shrinks stays on the skull's base


class Heads(NamedTuple):
    """Ideal images and their truth, each (B, 1, X, Y, Z) on the painting grid."""

    image: Tensor  # white matter is 1
    cavity: Tensor  # its share of each voxel
    scalp: Tensor  # that of soft tissue outside the cavity
    distance_mm: Tensor  # from the cavity's wall; negative inside


def paint(source: maps.HalfHeads, chance: Chance) -> Heads:
    """A batch of heads, each from one of `source`'s halves."""
    chosen = torch.randint(len(source.cavity), (chance.batch, 1, 1, 1), device=chance.device)
    levels = _levels(chance)
    places = _warp(chance)
    recipe = [
        [levels[name] for name in maps.OUTER_TISSUES],
        [levels[name] * BLOTCHY.get(name, 0.1) for name in maps.OUTER_TISSUES],
        [torch.full_like(levels[name], name in SOFT) for name in maps.OUTER_TISSUES],
    ]
    mixing = torch.stack([torch.cat(row, 1).flatten(1) for row in recipe], 1)
    voxels = _nearest(chosen, places)
    mixed = mixing @ _at(source.outer, voxels).flatten(2)
    outer, blotchiness, scalp = mixed.unflatten(2, SHAPE).split(1, 1)
    cavity, distance = _at(source.cavity, voxels).contiguous().split(1, 1)
    blotches = chance.field(7) * chance.between(0.3, 1.1)
    outer = outer + blotchiness * blotches

    _, y, z = chance.places_mm()
    is_drawn = ramp((z - 0.3 * y + 8) / 6) * chance.share(0.6)  # above the brow, ears and nape
    vault, vault_scalp = _vault(distance, levels, blotches, chance)
    outer = outer.lerp(vault * (1 - cavity), is_drawn)
    scalp = scalp.lerp(vault_scalp, is_drawn)

    wasting = chance.between(0, 1).square()
    tissues = _at(source.brain, _nearest(chosen, _wasted(places, wasting, chance)))
    image = outer + cavity * _brain(tissues, wasting, levels, blotches, chance)
    dura = cavity * (1 - cavity) * (chance.between(-0.5, 2.2) + 0.5 * blotches).clamp(0, 3)
    return Heads(image.lerp(levels["dura"], dura).clamp(min=0), cavity, scalp, distance)


def _levels(chance: Chance) -> dict[str, Tensor]:
    odds = torch.tensor(list(CONTRAST_ODDS.values()), device=chance.device)
    contrasts = torch.multinomial(odds, chance.batch, replacement=True)
    ranges = torch.tensor(list(LEVELS.values()), device=chance.device)[:, contrasts]
    drawn = ranges[..., 0].lerp(ranges[..., 1], torch.rand_like(ranges[..., 0]))
    return dict(zip(LEVELS, drawn[..., None, None, None, None], strict=True))


def _warp(chance: Chance) -> Tensor:
    """Where in its map each voxel is painted from, in mm: (B, 3, X, Y, Z)."""
    turn = torch.randn(chance.batch, 3, 3, device=chance.device)
    spread = torch.tensor([[0, 0.03, 0.03], [0, 0, 0.08], [0, 0, 0]], device=chance.device)
    rotation = torch.linalg.matrix_exp(turn * spread - (turn * spread).mT)
    size = (chance.between(-0.13, 0.11) + chance.between(-0.07, 0.07, 3)).exp()
    columns = rotation[..., None, None, None].unbind(2)
    shift = chance.between(-1, 1, 3) * size.new_tensor([3, 7, 7]).view(3, 1, 1, 1)
    x, y, z = (column * at for column, at in zip(columns, chance.places_mm(), strict=True))
    bends = chance.field(50, 3) * chance.between(0.5, 3.0)
    return bends.add_((x + y + shift) / size).add_(z / size)


def _nearest(chosen: Tensor, places_mm: Tensor) -> Tensor:
    """The flat index (B, X, Y, Z) of the voxel nearest to each place, in the chosen half-heads.

    Interpolating would take as long as the network's step. The layers hold shares of a voxel, so
    image and truth still agree to a fraction of one.
    """
    index = chosen.int()
    for at, size, middle in zip(places_mm.unbind(1), maps.HALF_SHAPE, maps.HEAD_SHAPE, strict=True):
        index = (at / maps.SPACING_MM).add_(middle / 2).clamp_(0, size - 1).int().add_(index * size)
    return index


def _at(layers: Tensor, voxels: Tensor) -> Tensor:
    """A field of `HalfHeads` at flat indices, as (B, channels, X, Y, Z)."""
    return F.embedding(voxels, layers.flatten(0, 3)).float().movedim(-1, 1)


def _wasted(places_mm: Tensor, wasting: Tensor, chance: Chance) -> Tensor:
    """Where the brain is painted from, so that it shrinks by up to 7% each way as it wastes."""
    rest = places_mm.new_tensor(BRAIN_RESTS_AT_MM).view(3, 1, 1, 1)
    shrink = 0.99 + 0.07 * wasting + (0.004 + 0.015 * wasting) * chance.field(45)
    return (places_mm - rest).mul_(shrink).add_(rest)


def _brain(
    tissues: Tensor, wasting: Tensor, levels: dict[str, Tensor], blotches: Tensor, chance: Chance
) -> Tensor:
    """The cavity's content: a brain with wider or narrower sulci and at times lesions, in fluid."""
    grey, white = tissues.contiguous().split(1, 1)
    solid = (grey + white).clamp(1e-3, 1)
    level = levels["grey"].lerp(torch.ones_like(levels["grey"]), white / solid)
    lesion = (3 * (chance.field(30) - chance.between(1.2, 2.5))).clamp(0, 1) * chance.share(0.3)
    level = level.lerp(levels["lesion"], lesion) * (1 + 0.04 * blotches)
    solid = solid.lerp(solid**3, wasting + chance.between(-0.35, 0.1)).clamp(max=1)
    return (levels["fluid"] * (1 + 0.12 * blotches)).lerp(level, solid)


def _vault(
    distance_mm: Tensor, levels: dict[str, Tensor], blotches: Tensor, chance: Chance
) -> tuple[Tensor, Tensor]:
    """The image of a skull and scalp with layers of random thickness, and the scalp's share."""
    swell, richness = chance.field(35, 2).split(1, 1)
    swell = (1 + 0.22 * swell).clamp(min=0.4)
    marrow = levels["marrow"] * (1 + 0.35 * richness + 0.2 * blotches).clamp(min=0.1)
    layers = (  # from the inside out, each with its thickness in mm
        (levels["bone"], chance.between(1.2, 3.2)),
        (marrow, chance.between(0.0, 5.5)),
        (levels["bone"], chance.between(1.2, 2.8)),
        (levels["muscle"], chance.between(0.5, 3.5)),
        (levels["fat"] * (1 + 0.12 * blotches), chance.between(1.0, 6.0)),
        (levels["skin"], chance.between(1.0, 2.5)),
    )
    image, depth, past = torch.zeros_like(swell), swell.new_zeros(()), [torch.ones_like(swell)]
    for level, thickness in layers:
        depth = depth + thickness
        past.append(ramp(distance_mm.addcmul(depth, swell, value=-1)))
        image.addcmul_(level, past[-2] - past[-1])
    return image, past[3] - past[-1]
