"""The signal follows a hippocampus's own brightness, and neither fluid nor a bias field."""

from dataclasses import replace

import numpy as np
import pytest

from hipposeg.core.geometry import Volume, transform
from hipposeg.pipeline.intensity import prepare
from hipposeg.pipeline.signal import measure_signal

LEVELS = {"t2": [0, 220, 100, 70], "flair": [0, 20, 110, 85]}  # of air, fluid, grey and white


@pytest.mark.parametrize("contrast", LEVELS)
def test_the_signal_is_the_hippocampus_over_grey_matter(head, intact, contrast):
    inside = head.mask == 17
    mask_mm = transform(head.grid, np.argwhere(inside))
    plain = np.interp(head.data, [0, 30, 85, 112], LEVELS[contrast])
    plain[inside] = LEVELS[contrast][2]

    def signal(data):
        fit = replace(intact.registration, contrast=contrast)
        return measure_signal(prepare(Volume(data, head.grid), None), fit, "left", mask_mm)

    usual = signal(plain)
    assert usual == pytest.approx(1, abs=0.12)
    assert signal(plain * np.where(inside, 1.2, 1)) / usual == pytest.approx(1.2, abs=0.02)
    assert signal(plain * np.linspace(0.7, 1.3, 90)[:, None, None]) == pytest.approx(
        usual, rel=0.01
    )
    cysts = inside & (np.random.default_rng(0).random(inside.shape) < 0.15)
    assert signal(np.where(cysts, LEVELS[contrast][1], plain)) == pytest.approx(usual, rel=0.01)


def test_a_t1_has_no_signal(intact):
    assert intact.measurement().signals == {}
