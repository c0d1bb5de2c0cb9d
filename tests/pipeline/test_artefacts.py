"""Motion and noise each rise with their own cause, and not with the other's."""

from dataclasses import replace

import numpy as np
import pytest
from spoil import bright_tissue, spoil

import hipposeg
from helpers import save
from hipposeg.core.geometry import Volume
from hipposeg.pipeline import template
from hipposeg.pipeline.checks.artefacts import of_motion
from hipposeg.pipeline.intensity import prepare
from hipposeg.pipeline.motion import measure_motion
from hipposeg.pipeline.noise import measure_noise
from hipposeg.pipeline.registration.flatten import flattened


def spoilt(head, kind, severity, axis=1):
    return spoil(Volume(head.data, head.grid), kind, severity, np.random.default_rng(1), axis)


def measured(scan, intact):
    """A scan's motion and noise, with the registration of the unspoilt head."""
    scaled = prepare(scan, None)
    fit = replace(intact.registration, image=flattened(scaled.reduced(2)))
    return measure_motion(fit).mm, measure_noise(scaled, fit)


@pytest.mark.parametrize(("axis", "is_stripped"), [(0, False), (1, True), (2, False)])
def test_motion_rises_along_any_axis_and_needs_no_air(head, intact, axis, is_stripped):
    grid = intact.registration.whole.template_to_world @ template.brain().voxel_to_world
    brain = Volume(template.brain_mask() * 1.0, grid).on_grid(head.grid, head.data.shape) > 0.5
    scans = [spoilt(head, "tremor", mm, axis) for mm in (0, 0.5, 1.5)]
    scans = [replace(scan, data=scan.data * (brain | (not is_stripped))) for scan in scans]
    (still, mild, severe), noises = np.transpose([measured(scan, intact) for scan in scans])
    assert still < 0.1 < mild < 0.7 * severe
    assert np.ptp(noises) < 1


@pytest.mark.parametrize("share", [0.04, 0.12])
def test_noise_is_a_share_of_white_matter_and_is_no_motion(head, intact, share):
    motion, noise = measured(spoilt(head, "noise", share), intact)
    assert noise == pytest.approx(100 * share * bright_tissue(head.data) / 112, rel=0.12)
    assert motion < 0.15


def test_ringing_is_no_motion(head, intact):
    image = flattened(prepare(spoilt(head, "ringing", 0.1), None).reduced(2))
    assert list(of_motion(measure_motion(replace(intact.registration, image=image)))) == []


def test_neither_depends_on_the_values_scale_or_offset(head, intact):
    scan = spoilt(head, "tremor", 1)
    rescaled = replace(scan, data=1e-3 * scan.data - 0.5)
    assert measured(rescaled, intact) == pytest.approx(measured(scan, intact), rel=0.01)


@pytest.mark.parametrize(
    ("kind", "severity", "cause", "other"),
    [("tremor", 2.5, "head moved", "too noisy"), ("noise", 0.16, "too noisy", "head moved")],
)
def test_a_spoilt_scan_gets_volumes_and_its_cause(head, tmp_path, kind, severity, cause, other):
    found = hipposeg.predict(save(tmp_path / "s.nii", spoilt(head, kind, severity).data, head.grid))
    reasons = " ".join(found.reasons)
    assert (found.status, cause in reasons, other in reasons) == ("warn", True, False)
    assert (found.motion > 0.5, found.noise > 8) == (kind == "tremor", kind == "noise")
