"""The slices behind a scan's outlines."""

import numpy as np

from hipposeg.cli.predict import QC_PIXELS
from hipposeg.core.geometry import Volume, centred_grid
from hipposeg.pipeline.intensity import ScaledScan
from hipposeg.report.overlay import CRANIUM_VIEW_MM, X, Z, grey_on, plane_at


def test_a_rounding_error_in_a_plane_does_not_change_its_picture():
    """The cranium's panel of a 1 mm scan comes to 237.5 samples across."""
    noise = np.random.default_rng(0).random((40, 4, 40), np.float32)
    scan = ScaledScan(Volume(noise, centred_grid(noise.shape, 1)), 0, 1)
    shape, marks = (QC_PIXELS, QC_PIXELS, 1), ("L", "cranium", "R")
    smaller, larger = (
        grey_on(scan, plane_at(np.zeros(3), X, Z, shape, CRANIUM_VIEW_MM + error, marks))
        for error in (-1e-12, 1e-12)
    )
    assert smaller.max() > 0.5
    np.testing.assert_allclose(smaller, larger, atol=1e-4)
