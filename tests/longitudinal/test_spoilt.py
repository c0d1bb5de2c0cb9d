"""A worse picture of one head is no change, and hides none."""

from dataclasses import replace

import numpy as np
import pytest
from spoil import KINDS, SEVERITIES, spoil

from follow_up import shrunk
from hipposeg.core.geometry import Volume, affine
from hipposeg.core.verdict import Finding
from hipposeg.longitudinal.course import follow
from hipposeg.longitudinal.halfway import blurred_head, find_halfway
from hipposeg.longitudinal.pair import compare
from hipposeg.longitudinal.visit import visit_of
from hipposeg.pipeline import template
from hipposeg.pipeline.checks.artefacts import of_motion, of_noise
from hipposeg.pipeline.intensity import prepare
from hipposeg.pipeline.motion import Motion


@pytest.fixture(scope="module")
def first(intact, head):
    visit = visit_of(intact, head.path)
    return replace(visit, name="first", masks={"left": visit.masks["left"]})


def rescan(first, data, *spoiling):
    """`first` with these voxels, spoilt by a kind, a severity and a phase-encoding axis."""
    scan = Volume(data, first.scaled.stored.voxel_to_world)
    kind, severity, axis = spoiling
    scan = spoil(scan, kind, severity, np.random.default_rng(1), axis)
    return replace(first, name=kind, scaled=prepare(scan, None))


@pytest.mark.parametrize("spoiling", [("tremor", 2, 1), ("nod", 1.5, 2), ("noise", 0.06, 0)])
def test_a_spoilt_rescan_shows_no_change(first, head, spoiling):
    pair = compare(first, rescan(first, head.data, *spoiling))
    step = pair.steps["left"]
    assert abs(step.percent) < min(step.margin, 2)
    assert not pair.findings


def test_a_loss_is_found_between_differently_spoilt_scans_in_either_order(first, head):
    noisy = rescan(first, head.data, "noise", 0.04, 0)
    moving = rescan(first, shrunk(head, head.mask == 17, 8), "tremor", 1.5, 0)
    step, back = (compare(*pair).steps["left"] for pair in ((noisy, moving), (moving, noisy)))
    assert step.percent == pytest.approx(-8, abs=1.5)
    assert step.percent + step.margin < 0
    assert step.deformation.ratio * back.deformation.ratio == pytest.approx(1, abs=2e-4)


@pytest.mark.parametrize(
    ("spoiling", "cause"),
    [(("tremor", 4, 2), "motion in tremor"), (("noise", 0.4, 0), "noise in noise")],
)
def test_a_pair_too_spoilt_to_compare_names_the_cause_and_the_scan(first, head, spoiling, cause):
    pair = compare(rescan(first, head.data, *spoiling), first)
    step = pair.steps["left"]
    assert any(cause in finding.reason.lower() for finding in pair.findings)
    assert abs(step.percent) < step.margin


def test_a_scans_motion_and_noise_are_noted_and_only_its_other_warnings_carry_over(first):
    spoilt = [*of_motion(Motion(2.0, 0.5)), *of_noise(20.0, 1.0)]
    assert len(spoilt) == 2
    change = follow([replace(first, findings=spoilt), first]).change
    assert change.left.status == "ok"
    assert len(change.reasons) == 1 and change.reasons[0].startswith("first: Motion or noise")
    cut_off = Finding("warn", "It is cut off.", "left")
    change = follow([replace(first, findings=[cut_off, *spoilt]), first]).change
    assert (change.left.status, change.reasons[0]) == ("warn", "first: It is cut off.")


def test_noise_round_a_stripped_brain_is_not_taken_for_its_skull(first, head):
    fit = first.registration.whole.template_to_world
    brain = Volume(template.brain_mask() * 1.0, fit @ template.brain().voxel_to_world)
    stripped = head.data * (brain.on_grid(head.grid, head.data.shape) > 0.5)
    noisy = blurred_head(rescan(first, stripped, "noise", 0.1, 0).scaled, fit)
    assert find_halfway((noisy, noisy), (fit, fit)).scale_from == "brain"


@pytest.mark.parametrize("kind", KINDS)
def test_the_simulator_spoils_by_degrees_and_leaves_the_anatomy_in_place(head, kind):
    scan = Volume(head.data[::2, ::2, ::2], head.grid @ affine(2 * np.eye(3)))
    spoilt = [spoil(scan, kind, s, np.random.default_rng(0)).data for s in SEVERITIES[kind]]
    errors = [np.abs(data - scan.data).mean() for data in spoilt]
    assert 0 < errors[0] < errors[1] < errors[2]
    moved = [np.abs(np.roll(spoilt[2], s, a) - scan.data).mean() for s in (1, -1) for a in range(3)]
    assert errors[2] < min(moved)
