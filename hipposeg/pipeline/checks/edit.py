"""Checks of a mask that a person has changed: the slips that are easy to make in an editor."""

from collections.abc import Iterator, Mapping

import numpy as np
from scipy import ndimage

from hipposeg.core.geometry import Array, Volume, bounding_box, transform
from hipposeg.core.structures import HIPPOCAMPUS_MM3, LABELS, SIDES
from hipposeg.core.verdict import Finding
from hipposeg.pipeline.checks import course, damage, mask
from hipposeg.pipeline.registration import Registration

LONGEST_MM = 65  # between any two voxels of one hippocampus; the longest are about 55 mm
GAP_MM = 4.0  # a piece this far from the rest is no part of the same hippocampus
LARGE_CHANGE = 1 / 3  # of the network's volume
# In radii of the usual course. A sound mask's middle voxel is under 1, and its farthest under 2.5.
OFF_COURSE, FAR_FROM_COURSE = 1.6, 4.0
TRUSTED_FIT = 0.3  # the r² from which a side's registration says where its hippocampus is


def impossibility(labels: Volume, registration: Registration | None) -> str | None:
    """Why `labels` cannot be a mask of two hippocampi, if there is a reason."""
    drawn = labels.part(bounding_box(labels.data != 0))
    if others := [v for v in np.unique(drawn.data).tolist() if v not in (0, *LABELS.values())]:
        shown = ", ".join(f"{value:g}" for value in others[:4]) + (", …" if others[4:] else "")
        return f"holds other labels ({shown}). Use only 17 for the left and 53 for the right"
    if not drawn.data.size:
        return "is empty. To leave the scan out, reject it; to have it drawn again, delete the mask"
    for side, label in LABELS.items():
        mm3 = np.count_nonzero(drawn.data == label) * drawn.voxel_mm3
        if mm3 > HIPPOCAMPUS_MM3[1]:
            return f"has {mm3:.0f} mm³ on the {side}, which no hippocampus does. Look for a leak"
        if 0 < mm3 < HIPPOCAMPUS_MM3[0]:
            return f"has only {mm3:.0f} mm³ on the {side}. Draw that side whole, or erase it"
    points = {side: at for side in SIDES if len(at := points_of(drawn, side))}
    return _wrong_side(points) or next(_out_of_place(points, registration), None)


def of_edited_side(
    side: str,
    labels: Volume,
    drawn_mm3: float | None,
    scan: Volume | None,
    registration: Registration | None,
) -> Iterator[Finding]:
    """Judge one side of a possible mask. `drawn_mm3` is the network's volume, if it gave one.

    With the upright `scan` and its `registration`, the side gets the checks of the network's mask.
    """
    mask_mm = points_of(labels, side)
    mm3 = len(mask_mm) * labels.voxel_mm3
    if not mm3:
        yield Finding("failed", f"The {side} side was erased, so it has no volume.", side)
        return
    yield from mask.of_volume(side, mm3)
    if drawn_mm3 and abs(mm3 / drawn_mm3 - 1) > LARGE_CHANGE:
        reason = f"The edit changed the {side} volume by {mm3 / drawn_mm3 - 1:+.0%}."
        yield Finding("warn", f"{reason} Accept the scan if that was meant.", side)
    if _is_in_pieces(labels, side):
        reason = f"The edited {side} mask is in separate pieces. Look for a stray stroke."
        yield Finding("warn", reason, side)
    if scan and registration and registration.contrast:
        yield from damage.of_missing_data(side, mask_mm, scan, registration)
        yield from damage.of_brightness(side, mask_mm, registration, mm3)
        yield from damage.of_shape(side, mask_mm, registration)


def points_of(labels: Volume, side: str) -> Array:
    """The centres (N, 3) of one side's voxels, in the world."""
    near = labels.part(bounding_box(labels.data == LABELS[side]))
    return transform(near.voxel_to_world, np.argwhere(near.data == LABELS[side]))


def _wrong_side(points: Mapping[str, Array]) -> str | None:
    if len(points) < len(SIDES):
        return None
    middles = {side: np.median(at, axis=0) for side, at in points.items()}
    if middles["left"][0] > middles["right"][0]:
        return "has its left label, 17, to the right of 53. Swap the sides"
    for side, other in (SIDES, SIDES[::-1]):
        own, across = (np.linalg.norm(points[side] - middles[s], axis=1) for s in (side, other))
        if count := np.count_nonzero(across < np.minimum(own, LONGEST_MM / 2)):
            return (
                f"has {count} voxels with the {side} label, {LABELS[side]}, in the {other} "
                "hippocampus. Check the sides"
            )
    return None


def _out_of_place(points: Mapping[str, Array], registration: Registration | None) -> Iterator[str]:
    for side, at in points.items():
        farthest = at[np.linalg.norm(at - np.median(at, axis=0), axis=1).argmax()]
        is_stray = np.linalg.norm(at - farthest, axis=1).max() > LONGEST_MM
        fit = registration.sides[side] if registration and registration.contrast else None
        if fit and fit.r2 >= TRUSTED_FIT:
            to_course = np.linalg.inv(course.left_to_world(side, fit.template_to_world))
            radii = course.distance(transform(to_course, at))
            if np.median(radii) > OFF_COURSE:
                yield (
                    f"has its {side} label, {LABELS[side]}, away from the {side} hippocampus. "
                    "Check the sides, and that the mask is this scan's"
                )
            is_stray |= radii.max() > FAR_FROM_COURSE
        if is_stray:
            place = ", ".join(f"{mm:.0f}" for mm in farthest)
            yield f"has {side} voxels far from that hippocampus, as at ({place}) mm RAS. Erase them"


def _is_in_pieces(labels: Volume, side: str) -> bool:
    inside = labels.data == LABELS[side]
    gap = ndimage.distance_transform_edt(~inside[bounding_box(inside)], labels.spacing_mm)
    return bool(ndimage.label(gap <= GAP_MM / 2, np.ones((3, 3, 3)))[1] > 1)
