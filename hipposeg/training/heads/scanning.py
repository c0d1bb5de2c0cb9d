"""Take painted heads through a scanner, the edits that people make to scans, and registration.

What is cut or stripped away stays part of the true cavity. So the network learns to complete it,
and prediction can tell how much of a cranium is missing.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from hipposeg.pipeline.registration.flatten import BRIGHTEST, FIELD_MM
from hipposeg.training.augment.filters import along_axes
from hipposeg.training.heads.anatomy import Heads
from hipposeg.training.heads.fields import SPACING_MM, Chance, blurred, ramp

# A plane's outward direction, the share of crops that it cuts, and the range of its distance
# from the cavity in mm. A negative distance cuts into the cavity.
CUTS = (
    ((0.0, 0.75, -0.66), 0.35, (-14, 22)),  # defacing
    ((0.0, 0.0, -1.0), 0.45, (-14, 22)),  # the neck
    ((0.0, 0.0, 1.0), 0.15, (-12, 14)),
    ((-1.0, 0.0, 0.0), 0.2, (-8, 14)),
    ((0.0, 1.0, 0.0), 0.1, (-8, 14)),
    ((0.0, -1.0, 0.0), 0.1, (-8, 14)),
)
DEEP_CUT_SHARE, DEEP_CUT_MM = 0.06, 25
STRIPPED_SHARE, STRIPPED_MM = 0.1, (-10, 5)  # where stripping ends, from the cavity's wall
NEVER_MM = 1000.0  # an edge this far away removes nothing


def scan(heads: Heads, chance: Chance) -> tuple[Tensor, Tensor]:
    """Crops (B, 1, X, Y, Z) at 4 mm, and the shares of cavity and scalp in them (B, 2, X, Y, Z)."""
    kept = _uncut(heads, chance) * _unstripped(heads, chance)
    is_blank = chance.share(0.85)  # elsewhere, what was removed is filled with noise
    image = _acquired(heads.image * kept.lerp(torch.ones_like(kept), is_blank), chance)
    is_air_zeroed = chance.share(0.2) * (heads.distance_mm > 12) * (heads.image < 0.02)
    image = image * (1 - is_air_zeroed) * (1 - is_blank * (1 - kept))
    truth = torch.cat([heads.cavity, heads.scalp * kept], 1)
    return halved(flattened(image)), halved(truth)


def flattened(image: Tensor) -> Tensor:
    """The twin, for a batch, of what `registration.flatten` does to a scan."""
    weight = image.sqrt()
    coarse = halved(torch.cat([image * weight, weight], 1))
    sigmas = image.new_full((1, 3), FIELD_MM / (2 * SPACING_MM))
    total, weights = blurred(coarse, sigmas).split(1, 1)
    field = total / (weights + 1e-6)
    field = field.maximum(0.1 * field.amax((2, 3, 4), keepdim=True) + 1e-6)
    doubling = [_pairing(n, image.device).mT for n in field.shape[2:]]
    return (image / along_axes(field, doubling)).clamp(max=BRIGHTEST)


def halved(volumes: Tensor) -> Tensor:
    """The means of blocks of 2 × 2 × 2 voxels."""
    return along_axes(volumes, [_pairing(n // 2, volumes.device) / 2 for n in volumes.shape[2:]])


def _pairing(n: int, device: torch.device) -> Tensor:
    """The matrix (1, n, 2n) that adds up each pair of neighbours."""
    return torch.eye(n, device=device).repeat_interleave(2, 1)[None]


def _acquired(image: Tensor, chance: Chance) -> Tensor:
    """With thick slices, a coil's bias field and noise, and at times MP2RAGE's grey background."""
    slices = chance.between(0, 1, 3) < 0.12
    sigmas = chance.between(0.25, 0.5) + slices * chance.between(0, 0.7)
    x, y, z = chance.places_mm()
    centre = torch.exp(-(x**2 + y**2 + z**2) / (2 * 50**2))
    bias = chance.field(80) * chance.between(0, 0.4) + centre * chance.between(-1.0, 1.3)
    noise = torch.randn_like(image)
    no_signal = (1 - image / 0.15).clamp(min=0) * chance.share(0.04)
    image = blurred(image + no_signal * (0.6 + 0.15 * noise), sigmas.flatten(1)) * bias.exp()
    sd = 0.005 + 0.07 * chance.between(0, 1).square()
    floor = sd * chance.between(0, 2.5)  # magnitude images' noise does not average to zero
    return torch.hypot(image + sd * noise, floor).pow(chance.between(0.85, 1.15))


def _uncut(heads: Heads, chance: Chance) -> Tensor:
    """The share of each voxel that the field of view and defacing leave."""
    x, y, z = chance.places_mm()
    is_cavity = heads.cavity[..., ::3, ::3, ::3] > 0.5
    room_mm = torch.full_like(heads.cavity, NEVER_MM)
    for direction, share, (nearest, farthest) in CUTS:
        tilted = x.new_tensor(direction).view(3, 1, 1, 1) + chance.between(-0.25, 0.25, 3)
        dx, dy, dz = F.normalize(tilted, dim=1).split(1, 1)
        height = dx * x[::3] + dy * y[::3] + dz * z[::3]
        top = (height * is_cavity).amax((2, 3, 4), keepdim=True)
        gap = chance.between(nearest, farthest) - DEEP_CUT_MM * chance.share(DEEP_CUT_SHARE)
        plane = top + gap + NEVER_MM * (1 - chance.share(share))
        torch.minimum(room_mm, (plane - dx * x - dy * y) - dz * z, out=room_mm)
    return ramp(room_mm)


def _unstripped(heads: Heads, chance: Chance) -> Tensor:
    """The share of each voxel that a loose or tight brain extraction leaves."""
    edge_mm = chance.between(*STRIPPED_MM) + NEVER_MM * (1 - chance.share(STRIPPED_SHARE))
    return ramp(edge_mm + 1.2 * chance.field(25) - heads.distance_mm)
