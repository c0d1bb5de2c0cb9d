"""Shapes whose answers can be worked out on paper, and MedPy as an independent check."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from medpy.metric import binary as medpy
from scipy import ndimage, stats

from hipposeg.evaluation.metrics import added_holes, false_islands, score
from hipposeg.evaluation.summary import TESTED, interval, paired

UNIT = np.eye(4)


def box(*edges):
    mask = np.zeros((20, 20, 20), bool)
    mask[edges or np.s_[5:15, 5:15, 5:15]] = True
    return mask


def test_overlap_and_volumes_of_two_boxes():
    found = score(box(*np.s_[5:15, 5:15, 9:17]), box(), np.diag([1, 2, 0.25, 1]))
    expected = {
        "dice": 1200 / 1800,
        "precision": 600 / 800,
        "recall": 600 / 1000,
        "pixel_accuracy": 1 - 600 / 8000,
        "mean_class_accuracy": (0.6 + 6800 / 7000) / 2,
        "pred_mm3": 400,
        "gt_mm3": 500,
        "volume_difference_mm3": -100,
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize(("spacing", "within_tolerance"), [(0.5, 1), (3, 0)])
def test_distances_of_two_parallel_sheets(spacing, within_tolerance):
    found = score(box(*np.s_[:, :, 4]), box(*np.s_[:, :, 6]), np.diag([1, 1, spacing, 1]))
    assert found["hd95_mm"] == found["mean_surface_distance_mm"] == 2 * spacing
    assert found["surface_dice"] == within_tolerance


def test_cavities_count_once_in_3d_and_in_each_slice_in_2d():
    pred = box()
    pred[7, 7, 7:10] = False  # a cavity through three slices
    pred[12, 12, :] = False  # a tunnel: open in 3D, but a hole in ten slices
    pred[:7, 10, 10] = False  # a notch
    found = score(pred, box(), UNIT)
    assert (found["added_holes"], found["added_holes_2d"]) == (1, 13)


def test_a_cavity_that_the_truth_shares_is_not_added():
    pred, truth = box(), box()
    pred[8:11, 8, 8] = truth[8, 8, 8] = False
    assert added_holes(pred, truth) == 0


def test_holes_join_by_faces_and_islands_by_corners():
    pred = box()
    pred[8, 8, 8] = pred[9, 9, 9] = False
    pred[1, 1, 1] = pred[2, 2, 2] = pred[15, 15, 15] = pred[18, 1, 1] = True
    assert (added_holes(pred, box()), false_islands(pred, box())) == (2, 2)


def test_empty_masks():
    empty = box() & False
    missed, both = score(empty, box(), UNIT), score(empty, empty, UNIT)
    assert [missed[name] for name in ("dice", "precision", "recall", "surface_dice")] == [0] * 4
    assert missed["hd95_mm"] == missed["mean_surface_distance_mm"] == pytest.approx(20 * 3**0.5)
    assert (both["dice"], both["hd95_mm"], both["pixel_accuracy"]) == (1, 0, 1)


@given(seed=st.integers(0, 10**6), spacing=st.tuples(*[st.floats(0.4, 3)] * 3))
def test_against_medpy(seed, spacing):
    fields = ndimage.gaussian_filter(
        np.random.default_rng(seed).normal(size=(2, 16, 18, 14)), (0, 2, 2, 2)
    )
    pred, truth = (field > np.percentile(field, 80) for field in (fields[0], fields.sum(axis=0)))
    found = score(pred, truth, np.diag([*spacing, 1]))
    expected = {
        "dice": medpy.dc(pred, truth),
        "precision": medpy.precision(pred, truth),
        "recall": medpy.recall(pred, truth),
        "mean_class_accuracy": (medpy.recall(pred, truth) + medpy.specificity(pred, truth)) / 2,
        "hd95_mm": medpy.hd95(pred, truth, spacing),
        "mean_surface_distance_mm": medpy.assd(pred, truth, spacing),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_the_interval_is_students():
    values = [0.8, 0.85, 0.9, 0.7]
    assert interval(values)["ci95"] == pytest.approx(
        list(stats.ttest_1samp(values, 0).confidence_interval())
    )


def test_the_paired_test_counts_cases_and_not_sides():
    ours = [{"case": i // 2} | dict.fromkeys(TESTED, 0.8 + i / 100) for i in range(12)]
    theirs = [{"case": i // 2} | dict.fromkeys(TESTED, 0.7) for i in range(12)]
    assert paired(ours, theirs)["dice"]["p"] == pytest.approx(2 / 2**6)
    assert paired(ours, ours)["dice"]["p"] == 1
