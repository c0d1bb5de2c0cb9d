"""Paint a T1 scan from a label map in FreeSurfer's numbers, so that its true volumes are known."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from hipposeg.core.geometry import Array, Volume
from hipposeg.core.structures import AMYGDALA, HIPPOCAMPUS, HORN, LABEL_TABLE, SIDES

WHITE = 1.0
# The range of each tissue's brightness, from fluid at 0 and grey matter at 1 to white at 2.
BRAIN = {
    (0.0, 0.1): (4, 43, 5, 44, 14, 15, 72),  # the ventricles
    (0.0, 0.35): (24,),  # fluid round the brain
    (0.85, 1.05): (3, 42, 8, 47),  # cortex
    (0.9, 1.15): (17, 53),
    (0.9, 1.2): (18, 54),
    (1.1, 1.4): (11, 50, 12, 51, 26, 58),  # striatum
    (1.4, 1.8): (10, 49, 28, 60),  # thalamus and ventral diencephalon
    (1.7, 2.0): (13, 52, 16, 85),  # pallidum and stem
    (1.9, 2.1): (2, 41, 7, 46),
    (0.4, 1.6): (25, 57, 30, 62, 31, 63, 77, 136, 137, 163, 164),  # lesions, vessels and plexus
}
OUTSIDE = {(0.0, 0.15): (502, 506, 514, 515), (0.3, 1.1): (507, 508, 509, 511, 512, 516, 530)}


class Painting(NamedTuple):
    scan: Volume
    shares: dict[tuple[str, str], Array]  # by structure and side: how much of each voxel it fills


def flat(labels: Volume, rng: Generator) -> Volume:
    """Each tissue in one brightness, with sharp borders."""
    fluid, grey = rng.uniform(0.08, 0.3), rng.uniform(0.52, 0.72)
    levels = np.zeros(labels.data.max() + 1000, np.float32)
    for span, numbers in BRAIN.items():
        levels[[*numbers]] = np.interp(rng.uniform(*span), [0, 1, 2], [fluid, grey, WHITE])
    for span, numbers in OUTSIDE.items():
        levels[[*numbers]] = rng.uniform(*span, len(numbers))
    return Volume(levels[labels.data], labels.voxel_to_world)


def plain(labels: Volume, rng: Generator) -> Volume:
    """Flat tissues, blurred as a 1 mm scan is, with a little noise."""
    image = ndimage.gaussian_filter(flat(labels, rng).data, 0.6)
    noise = 0.025 * rng.standard_normal(image.shape, np.float32)
    return Volume(np.abs(image + noise), labels.voxel_to_world)


def detailed(labels: Volume, rng: Generator, trim: float = 0.0) -> Painting:
    """With more or less of an alveus, layers in the hippocampus, plexus in the horn, and texture.

    `trim`, from 0 to about 0.2, makes each hippocampus thinner by about twice as many mm, as a
    tighter protocol would have it. The tissues round it fill the gap.
    """

    def blurred(values: Array, sd: float) -> Array:
        return np.asarray(ndimage.gaussian_filter(values.astype(np.float32), sd))

    def field(sd: float) -> Array:
        noise = blurred(rng.standard_normal(labels.data.shape), sd)
        return np.asarray(noise / noise.std())

    def mask(structure: str, side: str) -> Array:
        return np.asarray(labels.data == LABEL_TABLE[structure, side].number)

    image = flat(labels, rng).data
    masks = {side: mask(HIPPOCAMPUS, side) for side in SIDES}
    is_inside = masks["left"] | masks["right"]
    grey, fluid = image[is_inside].mean(), image[labels.data > 0].min().clip(0.08)
    elsewhere = blurred(~is_inside, 0.8) + 1e-6

    def spread_inwards(values: Array) -> Array:
        return np.where(is_inside, blurred(values * ~is_inside, 0.8) / elsewhere, values)

    shares = {
        (HIPPOCAMPUS, side): (3 * (blurred(own, 0.8) - 0.5 - trim) + 0.5).clip(0, 1)
        for side, own in masks.items()
    }
    inside = shares[HIPPOCAMPUS, "left"] + shares[HIPPOCAMPUS, "right"]
    for key in ((structure, side) for structure in (AMYGDALA, HORN) for side in SIDES):
        shares[key] = spread_inwards(mask(*key)) * (1 - inside)
    horn, amygdala = (shares[name, "left"] + shares[name, "right"] for name in (HORN, AMYGDALA))
    detail = rng.uniform(-0.3, 1.3, 4).clip(0, 1) * (rng.random() > 0.2)
    depth = blurred(inside, 1.5) + 0.07 * field(2)
    layer = np.exp(-np.square((depth - rng.uniform(0.8, 0.95)) / 0.04))
    tissue = grey + detail[0] * 0.3 * (WHITE - grey) * layer * (1 + field(2.5))
    cysts = (field(1) - 2.6).clip(0, 1) * (depth > 0.8)
    tissue += detail[1] * (fluid - tissue) * cysts
    around = spread_inwards(image)
    plexus = horn * (3 * (field(1.5) - 0.9)).clip(0, 1)
    around += detail[2] * (grey - around) * plexus
    alveus = (3 * blurred(inside, 0.7)).clip(0, 1) * (horn + amygdala) / (1.001 - inside)
    around += 0.8 * detail[3] * (WHITE - around) * (alveus * (0.7 + 0.3 * field(3))).clip(0, 1)
    image = blurred(around + inside * (tissue - around), rng.uniform(0.35, 0.75))
    image *= 1 + rng.uniform(0, 0.06) * field(rng.uniform(1, 3))
    image += rng.uniform(0.005, 0.03) * rng.standard_normal(image.shape, np.float32)
    return Painting(Volume(np.abs(image), labels.voxel_to_world), shares)
