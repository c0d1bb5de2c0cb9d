import numpy as np
import pytest

from hipposeg.core.geometry import Volume, rotation, translation
from hipposeg.report.profile import STEP_MM, cross_sections


def test_a_focal_loss_shows_at_its_place_along_a_sloping_axis():
    rod = np.zeros((12, 44, 12), bool)
    rod[1:11, 2:42, 2:10] = True
    notched = rod.copy()
    notched[:6, 27:37] = False
    masks = {
        "left": Volume(notched, rotation(-30) @ translation([-30, 0, 0])),
        "right": Volume(rod, rotation(-30) @ translation([18, 0, 0])),
    }
    _, positions, areas = cross_sections(masks, np.eye(4))
    left, right = (np.interp([-10, 10.5], positions, areas[side]) for side in masks)
    assert [*left, *right] == pytest.approx([80, 40, 80, 80], abs=1)
    assert areas["left"].sum() * STEP_MM == pytest.approx(notched.sum(), rel=0.005)
