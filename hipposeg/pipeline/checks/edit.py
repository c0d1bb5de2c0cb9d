"""Checks of a mask that a person has changed: the slips that are easy to make in an editor."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from hipposeg.core.geometry import Array, Volume, bounding_box, dice, transform
from hipposeg.core.structures import HIPPOCAMPUS_MM3, LABELS, SIDES
from hipposeg.core.verdict import Cause, Finding, Place, place_of
from hipposeg.io.labels.sides import points_of
from hipposeg.pipeline.checks import course, damage, mask
from hipposeg.pipeline.checks.place import thick_of
from hipposeg.pipeline.registration import Registration

LONGEST_MM = 65  # between any two voxels of one hippocampus; the longest are about 55 mm
GAP_MM = 4.0  # a piece this far from the rest is no part of the same hippocampus
LARGE_PIECE, MOST_HOLLOW = 0.1, 0.02  # of the side's volume
LARGE_CHANGE = 1 / 3  # of the network's volume
LEAST_OVERLAP = 0.7  # the Dice with the network's mask
FARTHEST_MOVE_MM = 5.0  # of the border, outwards or inwards; that is half a hippocampus's height
MOST_SPECKS = 4  # new islands and pinholes, of which careful work with a brush leaves a few
# In radii of the usual course. A sound mask's middle voxel is under 1, and its farthest under 4.
OFF_COURSE, FAR_FROM_COURSE = 1.6, 6.0
TRUSTED_FIT = 0.3  # the r² from which a side's registration says where its hippocampus is
TOUCHING = np.ones((3, 3, 3))
IF_MEANT = "Accept the side if that was meant."


class Impossibility(NamedTuple):
    why: str  # it follows "The edited mask"
    place_mm: Place | None = None


def impossibility(labels: Volume, registration: Registration | None) -> Impossibility | None:
    """Why `labels` cannot be a mask of two hippocampi, if there is a reason."""
    drawn = labels.part(bounding_box(labels.data != 0))
    known = (0, *LABELS.values())
    if others := [value for value in np.unique(drawn.data).tolist() if value not in known]:
        shown = ", ".join(f"{value:g}" for value in others[:4]) + (", …" if others[4:] else "")
        why = f"holds other labels ({shown}). Use only 17 for the left and 53 for the right"
        return Impossibility(why, thick_of(_points(drawn, ~np.isin(drawn.data, known))))
    if not drawn.data.size:
        return Impossibility(
            "is empty. To leave the scan out, reject it; to have it drawn again, delete the mask"
        )
    for side, label in LABELS.items():
        mm3 = np.count_nonzero(drawn.data == label) * drawn.voxel_mm3
        if mm3 > HIPPOCAMPUS_MM3[1]:
            why = f"has {mm3:.0f} mm³ on the {side}, which no hippocampus does. Look for a leak"
            return Impossibility(why)
        if 0 < mm3 < HIPPOCAMPUS_MM3[0]:
            why = f"has only {mm3:.0f} mm³ on the {side}. Draw that side whole, or erase it"
            return Impossibility(why, thick_of(points_of(side_of(drawn, side))))
    points = {side: at for side in SIDES if len(at := points_of(side_of(drawn, side)))}
    return _wrong_side(points) or next(_out_of_place(points, registration), None)


def of_difference(
    side: str, labels: Volume, drawn_mm3: float | None, drawn: Array | None
) -> Iterator[Finding]:
    """Warn where a side is far from what the network drew.

    `drawn_mm3` is the network's volume and `drawn` its mask on the same grid, where they are known.
    """
    edited = labels.data == LABELS[side]
    change = np.count_nonzero(edited) * labels.voxel_mm3 / drawn_mm3 - 1 if drawn_mm3 else 0
    if abs(change) > LARGE_CHANGE:
        yield _doubt(side, f"The edit changed the {side} volume by {change:+.0%}. {IF_MEANT}")
    elif drawn is not None and drawn.any():
        box = bounding_box(edited | drawn, margin=1)
        yield from _of_new_border(side, Volume(edited, labels.voxel_to_world).part(box), drawn[box])


def _of_new_border(side: str, edited: Volume, drawn: Array) -> Iterator[Finding]:
    """Compare two boolean masks on one grid. Only the plainest difference is named."""
    mask = f"The edited {side} mask"
    if (overlap := dice(edited.data, drawn)) < LEAST_OVERLAP:
        reason = f"{mask} overlaps little with the network's. {IF_MEANT}"
        yield _doubt(side, reason)._replace(figures=f"Dice {overlap:.2f}, limit {LEAST_OVERLAP}")
        return
    for one, other, words in (
        (edited.data, drawn, "reaches {:.0f} mm beyond"),
        (drawn, edited.data, "ends {:.0f} mm short of"),
    ):
        away_mm = ndimage.distance_transform_edt(~other, edited.spacing_mm) * one
        if away_mm.max() > FARTHEST_MOVE_MM:
            reason = f"{mask} {words.format(away_mm.max())} the network's. {IF_MEANT}"
            yield _doubt(side, reason, _points(edited, away_mm == away_mm.max()))
            return
    specks, count = _specks(edited.data)
    if count > _specks(drawn)[1] + MOST_SPECKS:
        reason = f"{mask} is speckled with {count} islands and pinholes. Clean them up."
        yield _doubt(side, reason, _points(edited, specks))


def of_edited_side(
    side: str, labels: Volume, scan: Volume | None, registration: Registration | None
) -> Iterator[Finding]:
    """Judge one side of a possible mask.

    With the upright `scan` and its `registration`, the side gets the checks of the network's mask.
    """
    own = side_of(labels, side)
    mask_mm = points_of(own)
    voxels = len(mask_mm)
    mm3 = voxels * labels.voxel_mm3
    if not mm3:
        yield Finding(
            "failed", f"The {side} side was erased, so it has no volume.", side, Cause.EDIT
        )
        return
    yield from mask.of_volume(side, mm3)
    if _is_in_pieces(own.data, own.spacing_mm):
        reason = f"The edited {side} mask is in separate pieces. Look for a stray stroke or a gap."
        yield _doubt(side, reason, _points(own, _beside_largest(own.data, TOUCHING)[0]))
    elif (holes := ndimage.binary_fill_holes(own.data) & ~own.data).sum() > MOST_HOLLOW * voxels:
        yield _doubt(side, f"The edited {side} mask has holes. Fill them in.", _points(own, holes))
    if scan and registration and registration.contrast:
        yield from damage.of_missing_data(side, mask_mm, scan, registration)
        yield from damage.of_brightness(side, mask_mm, registration, mm3)
        yield from damage.of_shape(side, mask_mm, registration)


def side_of(labels: Volume, side: str) -> Volume:
    """One side as a boolean mask, in the smallest box."""
    inside = labels.data == LABELS[side]
    return Volume(inside, labels.voxel_to_world).part(bounding_box(inside))


def _doubt(side: str, reason: str, points_mm: Array | None = None) -> Finding:
    place = None if points_mm is None else thick_of(points_mm)
    return Finding("warn", reason, side, Cause.EDIT, place_mm=place)


def _points(grid: Volume, chosen: Array) -> Array:
    return points_of(Volume(chosen, grid.voxel_to_world))


def _beside_largest(inside: Array, structure: Array | None = None) -> tuple[Array, int]:
    """The voxels of all pieces but the largest, and the number of those pieces."""
    pieces, count = ndimage.label(inside, structure)
    return inside & (pieces != np.bincount(pieces[inside], minlength=1).argmax()), count - 1


def _specks(inside: Array) -> tuple[Array, int]:
    """The islands of a mask and its pinholes, which share no face with the rest of their kind."""
    (islands, many), (pinholes, more) = _beside_largest(inside), _beside_largest(~inside)
    return islands | pinholes, many + more


def _wrong_side(points: Mapping[str, Array]) -> Impossibility | None:
    if len(points) < len(SIDES):
        return None
    middles = {side: np.median(at, axis=0) for side, at in points.items()}
    if middles["left"][0] > middles["right"][0]:
        return Impossibility("has its left label, 17, to the right of 53. Swap the sides")
    for side, other in (SIDES, SIDES[::-1]):
        own, across = (np.linalg.norm(points[side] - middles[s], axis=1) for s in (side, other))
        if len(wrong := points[side][across < np.minimum(own, LONGEST_MM / 2)]):
            return Impossibility(
                f"has {len(wrong)} voxels with the {side} label, {LABELS[side]}, in the {other} "
                "hippocampus. Check the sides",
                thick_of(wrong),
            )
    return None


def _out_of_place(
    points: Mapping[str, Array], registration: Registration | None
) -> Iterator[Impossibility]:
    for side, at in points.items():
        farthest = at[np.linalg.norm(at - np.median(at, axis=0), axis=1).argmax()]
        is_stray = np.linalg.norm(at - farthest, axis=1).max() > LONGEST_MM
        fit = registration.sides[side] if registration and registration.contrast else None
        if fit and fit.r2 >= TRUSTED_FIT:
            to_course = np.linalg.inv(course.left_to_world(side, fit.template_to_world))
            radii = course.distance(transform(to_course, at))
            if np.median(radii) > OFF_COURSE:
                yield Impossibility(
                    f"has its {side} label, {LABELS[side]}, away from the {side} hippocampus. "
                    "Check the sides, and that the mask is this scan's"
                )
            is_stray |= radii.max() > FAR_FROM_COURSE
        if is_stray:
            place = ", ".join(f"{mm:.0f}" for mm in farthest)
            why = f"has {side} voxels far from that hippocampus, as at ({place}) mm RAS. Erase them"
            yield Impossibility(why, place_of(farthest))


def _is_in_pieces(inside: Array, spacing_mm: Array) -> bool:
    """Whether a large piece is cut off, as by an erased slice, or any piece lies well apart."""
    sizes = np.sort(np.bincount(ndimage.label(inside, TOUCHING)[0][inside]))
    widened = ndimage.distance_transform_edt(~inside, spacing_mm) <= GAP_MM / 2
    is_cut = sizes[:-1].sum() > LARGE_PIECE * sizes.sum()
    return bool(is_cut or ndimage.label(widened, TOUCHING)[1] > 1)
