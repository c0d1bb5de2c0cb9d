import datetime
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from follow_up import MOVE, later, shrunk
from helpers import REAL, needs_real_scans, save
from hipposeg import HipposegError
from hipposeg.core.acquisition import Acquisition
from hipposeg.core.geometry import Volume, affine
from hipposeg.core.verdict import Finding
from hipposeg.longitudinal.course import follow, measure_change, segmented
from hipposeg.longitudinal.pair import FOLD_MATCH, compare
from hipposeg.longitudinal.result import table_rows
from hipposeg.longitudinal.visit import visit_of
from hipposeg.pipeline import template
from hipposeg.pipeline.options import Options


@pytest.fixture(scope="module")
def visit(tmp_path_factory):
    def segment(data, grid):
        path = save(tmp_path_factory.mktemp("visit") / "later.nii", data, grid)
        return visit_of(segmented(path, Options()), path)

    return segment


@pytest.fixture(scope="module")
def first(intact, head):
    return visit_of(intact, head.path)


def left_only(visit):
    """Half the work, where one side shows as much as two."""
    return replace(visit, masks={"left": visit.masks["left"]})


def test_a_loss_is_found_through_drift_and_swapping_inverts_it(head, first, visit):
    second = visit(later(head, 5), affine(np.diag([1.01, 1.01, 1.005])) @ MOVE @ head.grid)
    pair = compare(first, second)
    assert pair.steps["left"].percent == pytest.approx(-5, rel=0.15)
    assert abs(pair.steps["right"].percent) < 0.5
    assert pair.halfway.drift_percent == pytest.approx(2.52, abs=0.25)
    assert not pair.findings
    fit = pair.steps["left"].deformation
    assert fit.outward_shift_mm()[np.abs(fit.inside - 0.5) < 0.3].mean() < -0.05
    back = compare(left_only(second), first).steps["left"].deformation
    assert fit.ratio * back.ratio == pytest.approx(1, abs=1e-4)


def test_a_brain_that_shrinks_within_its_skull_is_not_taken_for_drift(head, first, visit):
    placed = first.registration.whole.template_to_world @ template.brain().voxel_to_world
    brain = Volume(template.brain_mask() * 1.0, placed).on_grid(head.grid, head.data.shape) > 0.5
    atrophied = shrunk(head, ndimage.binary_erosion(brain, iterations=2), 3, fade_voxels=2)
    pair = compare(left_only(first), visit(atrophied, head.grid))
    assert pair.halfway.scale_from == "skull"
    assert pair.steps["left"].percent == pytest.approx(-3, rel=0.15)


def test_another_brain_is_refused_even_if_it_has_the_same_size_and_contrast(head, first, visit):
    with pytest.raises(HipposegError, match="different people"):
        compare(first, visit(head.data[::-1], head.grid))


def test_another_contrast_warns_and_falls_back_on_the_masks(head, first):
    fluid_bright = np.where(head.data > 10, 260 - head.data, 0)
    scaled = replace(first.scaled, stored=Volume(fluid_bright, head.grid), high=260)
    pair = compare(first, replace(first, scaled=scaled, contrast="t2"))
    assert "T1" in pair.findings[0].reason and "T2" in pair.findings[0].reason
    assert pair.steps["left"].deformation is None
    assert pair.steps["left"].margin > 5


def test_verdicts_dates_and_differences_carry_over(head, first):
    finer = ndimage.zoom(head.data, (1, 1, 2), order=1, grid_mode=True, mode="nearest")
    stored = Volume(finer, head.grid @ affine(np.diag([1, 1, 0.5]), [0, 0, -0.25]))
    before = replace(first, acquisition=Acquisition(date=datetime.date(2020, 1, 1), scanner="A"))
    after = replace(
        left_only(first),
        name="b.nii",
        scaled=replace(first.scaled, stored=stored),
        acquisition=Acquisition(date=datetime.date(2022, 1, 1), scanner="B"),
        findings=[Finding("failed", "No right hippocampus was found.", "right")],
    )
    change = follow([before, after]).change
    assert (change.status, change.left.status, change.right) == ("failed", "warn", None)
    assert change.years == pytest.approx((0, 2), abs=0.01)
    assert change.reasons[0] == "b.nii: No right hippocampus was found."
    assert "voxel size differs" in change.reasons[1] and "scanner differs" in change.reasons[2]
    assert abs(change.left.percent) < 0.5
    left, right = table_rows(change, "digest")
    assert (left["side"], right["status"], right.get("percent")) == ("left", "failed", None)


@needs_real_scans
def test_a_real_rescan_shows_no_change():
    change = measure_change(sorted(REAL.glob("rescans/images/sub-a*")), Options()).change
    assert (abs(change.left.percent) + abs(change.right.percent)) / 2 < 0.5
    assert (change.status, change.scale_from) == ("ok", "brain")


def sliced(visit, data, axis, voxels):
    """The visit with these voxels, averaged into thick slices."""
    thick = ndimage.uniform_filter1d(data, voxels, axis).take(
        range(0, data.shape[axis], voxels), axis
    )
    steps = np.diag([voxels if a == axis else 1 for a in range(3)])
    stored = Volume(thick, visit.scaled.stored.voxel_to_world @ affine(steps))
    return replace(visit, scaled=replace(visit.scaled, stored=stored), masks={})


def test_thick_slices_that_match_poorly_warn_and_another_brain_is_still_refused(head, first):
    axial = sliced(first, head.data, 2, 5)
    pair = compare(axial, sliced(first, head.data, 0, 5))
    assert pair.fold_match < FOLD_MATCH.fail
    assert "thick slices" in pair.findings[-1].reason
    with pytest.raises(HipposegError, match="different people"):
        compare(sliced(first, head.data, 2, 3), sliced(first, head.data[::-1], 0, 3))
