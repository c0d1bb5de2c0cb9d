"""How well two sets of volumes agree: the intraclass correlation, and Bland and Altman's limits."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats

from hipposeg.core.geometry import Array

LIMIT_SDS = 1.96  # the limits hold 95% of normally distributed differences


def agreement(pred_mm3: Sequence[float], gt_mm3: Sequence[float]) -> dict[str, Any]:
    """For one volume of each kind a case. What too few cases leave undefined is None."""
    gaps = np.subtract(pred_mm3, gt_mm3)
    bias, reference = float(gaps.mean()), float(np.mean(gt_mm3))
    reach = LIMIT_SDS * float(gaps.std(ddof=1)) if len(gaps) > 1 else None
    icc, icc_ci95 = intraclass_correlation(np.column_stack([pred_mm3, gt_mm3]))
    return {
        "n": len(gaps),
        "icc": icc,
        "icc_ci95": icc_ci95,
        "bias_mm3": bias,
        "bias_percent": 100 * bias / reference if reference else None,
        "limits_of_agreement_mm3": None if reach is None else [bias - reach, bias + reach],
    }


def intraclass_correlation(table: Array) -> tuple[float | None, list[float] | None]:
    """ICC(A,1) of a table (cases, raters), and its 95% interval, after McGraw and Wong (1996).

    It is the two-way form for absolute agreement, also called ICC(2,1), so a bias lowers it.
    """
    n, k = table.shape
    if n < 2:
        return None, None
    by_case, by_rater = table.mean(axis=1, keepdims=True), table.mean(axis=0, keepdims=True)
    cases, raters = k * by_case.var(ddof=1), n * by_rater.var(ddof=1)  # mean squares
    error = np.square(table - by_case - by_rater + table.mean()).sum() / ((n - 1) * (k - 1))
    total = cases + (k - 1) * error + k * (raters - error) / n
    if total < 1e-9:  # every volume is the same
        return None, None
    icc = float((cases - error) / total)
    if icc > 1 - 1e-12:
        return 1.0, [1.0, 1.0]
    a = k * icc / (n * (1 - icc))
    b = 1 + a * (n - 1)
    with np.errstate(all="ignore"):  # with no spread between cases there is no interval
        freedom = (a * raters + b * error) ** 2 / (
            (a * raters) ** 2 / (k - 1) + (b * error) ** 2 / ((n - 1) * (k - 1))
        )
        ratios = np.array(
            [1 / stats.f.isf(0.025, n - 1, freedom), stats.f.isf(0.025, freedom, n - 1)]
        )
        ends = (
            n
            * (ratios * cases - error)
            / (k * raters + (k * n - k - n) * error + n * ratios * cases)
        )
    return icc, ends.clip(-1, 1).tolist() if np.isfinite(ends).all() else None
