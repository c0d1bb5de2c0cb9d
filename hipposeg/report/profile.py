"""Each hippocampus's cross-section along the long axis, where a focal loss shows."""

from typing import NamedTuple

import numpy as np

from hipposeg.core.geometry import Array, Volume, affine, transform, turn_of

STEP_MM = 0.5


class Profiles(NamedTuple):
    """Areas in mm² at `positions_mm` along y of a frame whose origin lies between the two sides.

    In that frame x runs to the right, y forwards along the long axis, and z upwards.
    """

    frame_to_world: Array
    positions_mm: Array
    areas_mm2: dict[str, Array]


def cross_sections(masks: dict[str, Volume], template_to_world: Array) -> Profiles:
    """Cut the boolean masks by the same planes, so that the sides compare place by place.

    The planes are at right angles to the mean long axis, as in an epilepsy protocol's coronal
    slices. The area under each side's curve is its volume.
    """
    points = {s: transform(m.voxel_to_world, np.argwhere(m.data)) for s, m in masks.items()}
    head = turn_of(template_to_world)
    sagittal = head[:, 1:]
    spread = sum(np.cov((at @ sagittal).T) for at in points.values())
    forwards = sagittal @ np.linalg.eigh(spread)[1][:, -1]
    forwards *= np.sign(forwards @ head[:, 1])
    centre = np.mean([at.mean(axis=0) for at in points.values()], axis=0)
    midline = (template_to_world[:3, 3] - centre) @ head[:, 0]
    axes = np.array([head[:, 0], forwards, np.cross(head[:, 0], forwards)]).T
    along = {side: (at - centre) @ forwards for side, at in points.items()}
    # Each voxel is spread over about its own length, or the curve would show the grid's ripple.
    steps = [np.abs(forwards @ mask.voxel_to_world[:3, :3]).max() for mask in masks.values()]
    sigma = max(0.8, 0.6 * max(steps))
    every = np.concatenate(list(along.values()))
    positions = np.arange(every.min() - 3 * sigma, every.max() + 3 * sigma, STEP_MM)
    areas = {}
    for side, at in along.items():
        bell = np.exp(-0.5 * ((positions[:, None] - at) / sigma) ** 2)
        areas[side] = bell.sum(axis=1) * masks[side].voxel_mm3 / (sigma * np.sqrt(2 * np.pi))
    return Profiles(affine(axes, centre + midline * head[:, 0]), positions, areas)
