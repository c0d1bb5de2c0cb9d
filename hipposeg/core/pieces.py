"""The connected pieces of a 3D mask, as `ndimage.label` numbers them, without importing SciPy."""

import numpy as np

from hipposeg.core.geometry import Array


def pieces_of(mask: Array, through_corners: bool = False) -> Array:
    """Each voxel's piece, counted from 1, or 0 outside the mask.

    Voxels that share a face are joined, and `through_corners` so are any that touch.
    """
    padded = np.pad(np.ascontiguousarray(mask), 1)  # so that no step leads into another row
    voxels, (_, rows, columns) = padded.ravel(), padded.shape
    # Voxels that follow one another along z form a run, and it is runs that are joined.
    edges = np.flatnonzero(voxels[1:] != voxels[:-1]) + 1
    starts, ends = edges[::2], edges[1::2]
    beside = [(0, 1), (1, 0), (1, -1), (1, 1)] if through_corners else [(0, 1), (1, 0)]
    pairs = []
    for x, y in beside:
        step = (x * rows + y) * columns
        first = ends.searchsorted(starts + step - through_corners, "right")
        counts = starts.searchsorted(ends + step + through_corners) - first
        runs = np.arange(len(starts)).repeat(counts)
        pairs.append([runs, np.arange(len(runs)) + (first + counts - counts.cumsum())[runs]])
    _, numbers = np.unique(_lowest_joined(len(starts), *np.hstack(pairs)), return_inverse=True)
    labels = np.zeros(len(edges) + 1, np.int32)  # of the gaps and the runs in turn
    labels[1::2] = numbers + 1
    lengths = np.diff(edges, prepend=0, append=len(voxels))
    return labels.repeat(lengths).reshape(padded.shape)[1:-1, 1:-1, 1:-1]


def largest_piece(mask: Array, through_corners: bool = False) -> Array:
    """It is empty if the mask is."""
    pieces = pieces_of(mask, through_corners)
    return np.asarray(mask & (pieces == np.bincount(pieces[mask], minlength=1).argmax()))


def _lowest_joined(count: int, ones: Array, others: Array) -> Array:
    """For each of `count` things, the lowest that a chain of pairs joins it to."""
    lowest = np.arange(count)
    while len(ones):
        np.minimum.at(lowest, np.maximum(ones, others), np.minimum(ones, others))
        while not np.array_equal(further := lowest[lowest], lowest):
            lowest = further
        ones, others = lowest[ones], lowest[others]
        is_apart = ones != others
        ones, others = ones[is_apart], others[is_apart]
    return lowest
