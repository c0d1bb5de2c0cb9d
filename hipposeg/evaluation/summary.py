"""Means, confidence intervals and paired tests. The unit is the case: its sides are averaged."""

import math
from collections import defaultdict
from typing import Any

import numpy as np
from scipy import stats

from hipposeg.evaluation.agreement import agreement
from hipposeg.evaluation.metrics import METRICS, mean_and_sd

Rows = list[dict[str, Any]]
SHARES = ("dice", "pixel_accuracy", "mean_class_accuracy", "precision", "recall", "surface_dice")
TESTED = ("dice", "surface_dice", "hd95_mm", "mean_surface_distance_mm", "added_holes")


def per_case(rows: Rows, metric: str) -> list[float]:
    """Each case's mean over its sides, in the order of the rows."""
    values = defaultdict(list)
    for row in rows:
        values[row["case"]].append(row[metric])
    return [float(np.mean(own)) for own in values.values()]


def interval(values: list[float], low: float = -math.inf, high: float = math.inf) -> dict[str, Any]:
    """The mean, SD and 95% Student interval, kept within what the metric can be."""
    mean, sd = mean_and_sd(values)
    if len(values) < 2:
        return {"n": len(values), "mean": mean, "sd": None, "ci95": None}
    # Scaled here and not by SciPy, which gives NaN when all the values are equal.
    ends = mean + np.multiply(stats.t.interval(0.95, len(values) - 1), sd / math.sqrt(len(values)))
    ci95 = np.clip(ends, low, high).tolist()
    return {"n": len(values), "mean": mean, "sd": sd, "ci95": ci95}


def summarise(rows: Rows) -> dict[str, dict[str, dict[str, Any]]]:
    """By metric, then by side and for `all`."""
    groups = _by_side(rows)
    return {
        metric: {
            name: interval(
                per_case(own, metric),
                -math.inf if metric == "volume_difference_mm3" else 0.0,
                1.0 if metric in SHARES else math.inf,
            )
            for name, own in groups.items()
        }
        for metric in METRICS
    }


def volume_agreement(rows: Rows) -> dict[str, dict[str, Any]]:
    """The ICC, bias and limits of agreement of the volumes, by side and for `all`."""
    return {
        name: agreement(per_case(own, "pred_mm3"), per_case(own, "gt_mm3"))
        for name, own in _by_side(rows).items()
    }


def _by_side(rows: Rows) -> dict[str, Rows]:
    sides = sorted({row["side"] for row in rows})
    return {side: [row for row in rows if row["side"] == side] for side in sides} | {"all": rows}


def paired(ours: Rows, theirs: Rows) -> dict[str, dict[str, Any]]:
    """Ours minus theirs on the same cases, with the two-sided Wilcoxon signed-rank test."""
    tests = {}
    for metric in TESTED:
        one, other = per_case(ours, metric), per_case(theirs, metric)
        gaps = np.subtract(one, other).round(12)
        tests[metric] = {
            "pred": float(np.mean(one)),
            "versus": float(np.mean(other)),
            "difference": interval(gaps.tolist()),
            "p": float(stats.wilcoxon(gaps).pvalue) if gaps.any() else 1.0,
        }
    return tests
