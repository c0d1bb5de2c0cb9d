"""The result of a registration, and what can be read from it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hipposeg.core.geometry import Array, Volume, transform, turn_of
from hipposeg.core.interpolation import trilinear
from hipposeg.pipeline import template

SCALE_LIMITS = (0.62, 1.3)  # of the template, which is larger than most heads


@dataclass(frozen=True)
class Fit:
    """One affine fit. `r2` is the share of variance explained, and `seen` the share in view.

    A fit of the tissue maps also gives `levels`: fluid's and white matter's brightness over grey's.
    """

    template_to_world: Array
    r2: float
    seen: float
    levels: tuple[float, float] = (1.0, 1.0)

    @property
    def scales(self) -> Array:
        """How much the fit stretches the template along its three main axes, largest first."""
        return np.linalg.svd(self.template_to_world[:3, :3], compute_uv=False)

    def distance_mm(self, other: "Fit", place_mm: Array) -> float:
        """How far apart this fit and another put one place of the template."""
        move = transform(self.template_to_world - other.template_to_world, place_mm)
        return float(np.linalg.norm(move))


@dataclass(frozen=True)
class Registration:
    """The fits of the whole brain and of each side.

    `image` is the scan that was fitted: about 2 mm, with its bias field divided out.
    `contrast` is "t1", "t2" or "flair", or None if no brain was found.
    `by_tissues` says that the tissue maps were fitted, and not the T1 template. The r² of the two
    kinds of fit are on different scales.
    """

    whole: Fit
    sides: dict[str, Fit]
    image: Volume
    contrast: str | None = None
    by_tissues: bool = False
    is_contrast_clear: bool = True  # False if T1 and FLAIR are about equally likely

    @property
    def worst_r2(self) -> float:
        return min(fit.r2 for fit in self.sides.values())

    @property
    def best_r2(self) -> float:
        return max(fit.r2 for fit in self.sides.values())

    def level(self, side: str, tissue: tuple[float, float]) -> float:
        """The median of `image` round one side, where the T1 template is within this range."""
        if (side, tissue) not in self._levels:
            points = template.around(side)
            is_tissue = (tissue[0] < points.values) & (points.values < tissue[1])
            places = points.places_mm.T.compress(is_tissue, axis=1).T
            values = sample(self.image, self.sides[side].template_to_world, places)
            level = float(np.nanmedian(values)) if np.isfinite(values).any() else 0.0
            self._levels[side, tissue] = max(level, 1e-6)
        return self._levels[side, tissue]

    @cached_property
    def _levels(self) -> dict[tuple[str, tuple[float, float]], float]:
        """Those that were asked for. Several checks want the same ones."""
        return {}

    @cached_property
    def tissue_contrast(self) -> float:
        """White matter's brightness over grey's, less 1, round the side where that is lower."""
        white, grey = template.WHITE_MATTER, template.GREY_MATTER
        return min(self.level(side, white) / self.level(side, grey) for side in self.sides) - 1

    @property
    def size(self) -> float:
        """The brain's linear size, as a multiple of the template's."""
        return float(self.whole.scales.prod() ** (1 / 3))

    @property
    def is_at_scale_limit(self) -> bool:
        """Whether the whole fit wanted a size that no head has."""
        low, high = SCALE_LIMITS
        return not low + 0.005 < self.whole.scales.min() <= self.whole.scales.max() < high - 0.005

    @property
    def deep_excess(self) -> float:
        """The volume that the sides' fits give the brain, over what the whole fit gives it.

        It is about 1.05, whatever the voxel size, and more if the brain's outer part is lost.
        """
        sides = np.mean([fit.scales.prod() for fit in self.sides.values()])
        return float(sides / self.whole.scales.prod())

    @property
    def tilt_degrees(self) -> float:
        """How far the head is turned from upright."""
        cosine = (np.trace(turn_of(self.whole.template_to_world)) - 1) / 2
        return float(np.degrees(np.arccos(np.clip(cosine, -1, 1))))

    def drift_mm(self, side: str) -> float:
        """How far a side's own fit moved its hippocampus from where the whole fit put it."""
        return self.sides[side].distance_mm(self.whole, template.HIPPOCAMPUS_MM[side])

    @property
    def head_size_mm3(self) -> float:
        """The template's brain volume, scaled as the fit scales it."""
        voxels = np.count_nonzero(template.brain_mask())
        return float(voxels * template.SPACING_MM**3 * self.whole.scales.prod())


def sample(image: Volume, template_to_world: Array, places_mm: Array) -> Array:
    """The image's values (N,) at template places (N, 3); NaN outside its field of view."""
    to_voxels = np.linalg.inv(image.voxel_to_world) @ template_to_world
    voxels = to_voxels[:3, :3] @ places_mm.T
    voxels += to_voxels[:3, 3:]
    return trilinear(image.data, voxels, outside=np.nan)
