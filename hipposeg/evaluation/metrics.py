"""The metrics for one side of one case. `docs/training.md` defines each."""

import math

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from hipposeg.core.geometry import Array, bounding_box, dice, transform

SURFACE_TOLERANCE_MM = 1.0
METRICS = (
    *("dice", "added_holes", "added_holes_2d", "false_islands", "pixel_accuracy"),
    *("mean_class_accuracy", "precision", "recall", "hd95_mm", "mean_surface_distance_mm"),
    *("surface_dice", "pred_mm3", "gt_mm3", "volume_difference_mm3"),
)


def score(
    pred: Array,
    truth: Array,
    voxel_to_world: Array,
    outside: int = 0,
    worst_mm: float | None = None,
) -> dict[str, float]:
    """Every metric for two boolean masks whose last axis runs through the axial slices.

    If they are a box out of a larger image, `outside` counts that image's other voxels. When just
    one mask is empty, the distances are `worst_mm`, by default the diagonal of the array.
    """
    voxels = pred.size + outside
    if worst_mm is None:
        worst_mm = float(np.linalg.norm(voxel_to_world[:3, :3] @ pred.shape))
    box = bounding_box(pred | truth)
    pred, truth = np.pad(pred[box], 1), np.pad(truth[box], 1)
    n_pred, n_truth, hits = int(pred.sum()), int(truth.sum()), int((pred & truth).sum())
    rejections = voxels - n_pred - n_truth + hits
    both_empty = float(n_pred == n_truth == 0)
    recall = hits / n_truth if n_truth else both_empty
    specificity = rejections / (voxels - n_truth) if voxels > n_truth else 1.0
    if n_pred and n_truth:
        distances = surface_distances_mm(pred, truth, voxel_to_world)
    else:
        distances = np.array([0.0 if both_empty else worst_mm])
    voxel_mm3 = float(abs(np.linalg.det(voxel_to_world[:3, :3])))
    return {
        "dice": dice(pred, truth),
        "added_holes": added_holes(pred, truth),
        "added_holes_2d": sum(
            added_holes(pred[..., z], truth[..., z]) for z in range(pred.shape[2])
        ),
        "false_islands": false_islands(pred, truth),
        "pixel_accuracy": (hits + rejections) / voxels,
        "mean_class_accuracy": (recall + specificity) / 2,
        "precision": hits / n_pred if n_pred else both_empty,
        "recall": recall,
        "hd95_mm": float(np.percentile(distances, 95)),
        "mean_surface_distance_mm": float(distances.mean()),
        "surface_dice": float((distances <= SURFACE_TOLERANCE_MM + 1e-3).mean()),
        "pred_mm3": n_pred * voxel_mm3,
        "gt_mm3": n_truth * voxel_mm3,
        "volume_difference_mm3": (n_pred - n_truth) * voxel_mm3,
    }


def added_holes(pred: Array, truth: Array) -> int:
    """Cavities of `pred` wholly inside `truth`, in 2D or 3D. Voxels join by their faces."""
    if not pred.any():
        return 0
    gaps, count = ndimage.label(np.pad(~pred, 1, constant_values=True))
    not_wholly_inside = np.unique(gaps[np.pad(~truth, 1, constant_values=True)])
    return int(count - np.count_nonzero(not_wholly_inside))


def false_islands(pred: Array, truth: Array) -> int:
    """Pieces of `pred` that share no voxel with `truth`. Voxels join by faces, edges or corners."""
    pieces, count = ndimage.label(pred, np.ones((3,) * pred.ndim))
    return int(count - np.count_nonzero(np.unique(pieces[truth])))


def surface_distances_mm(one: Array, other: Array, voxel_to_world: Array) -> Array:
    """From each border voxel of either mask to the nearest of the other's, pooled."""
    a, b = (
        transform(voxel_to_world, np.argwhere(mask & ~ndimage.binary_erosion(mask)))
        for mask in (one, other)
    )
    return np.concatenate([KDTree(b).query(a)[0], KDTree(a).query(b)[0]])


def mean_and_sd(values: list[float]) -> tuple[float, float]:
    """The SD is the sample's, and NaN for a single value."""
    return float(np.mean(values)), float(np.std(values, ddof=1)) if len(values) > 1 else math.nan
