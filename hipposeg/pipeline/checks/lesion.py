"""Checks of the tissue in and round one side's mask."""

from collections.abc import Iterator

import numpy as np

from hipposeg.core.geometry import Volume, transform
from hipposeg.pipeline import template
from hipposeg.pipeline.checks.finding import Finding, Limits
from hipposeg.pipeline.registration import Registration, sample
from hipposeg.pipeline.segment import Hippocampus

TISSUE = Limits(0.85, 0.4)  # partial volume alone darkens a tenth of a thin hippocampus
FLUID = 0.7  # of the grey matter nearby


def of_fluid(
    side: str, found: Hippocampus, grid: Volume, registration: Registration
) -> Iterator[Finding]:
    """A network can draw a hippocampus into a cavity, and be sure of it."""
    points = transform(grid.part(found.box).voxel_to_world, np.argwhere(found.mask))
    values = sample(registration.image, np.eye(4), points)
    fluid = float((values < FLUID * registration.level(side, template.GREY_MATTER)).mean())
    if (status := TISSUE.status(1 - fluid)) != "ok":
        yield Finding(
            status,
            f"{fluid:.0%} of the {side} mask is as dark as fluid, so its volume is too high. "
            "Look for a resection, a cyst or extreme atrophy.",
            side,
        )
