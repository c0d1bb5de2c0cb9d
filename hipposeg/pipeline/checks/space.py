"""Find a brain that was scaled or warped to a template, and so has lost its own volumes.

A head that was only turned to a template keeps its size, and is sound. So the header's code for
its space never decides alone, and the commonest tools leave that code as it was.
"""

from collections.abc import Iterator

import numpy as np

from hipposeg.core.verdict import Cause, Finding
from hipposeg.io.scan import Scan
from hipposeg.pipeline.registration import Registration

# A brain that was scaled to MNI space has a size of about 1, and Talairach's about 0.93.
UNSCALED_SIZE, UNSCALED_SIZE_IN_TALAIRACH = 0.95, 0.88
TALAIRACH_CODE = 3
ALIGNED_DEGREES = 8.0
# Along each axis. Height decides: a real brain has about 0.85 of the template's.
MNI_SCALES = (0.935, 1.15)
MNI_SIZE = 0.96
ADVICE = "If it was scaled to fit, these volumes are not native: give the original scan."


def of_space(scan: Scan, registration: Registration) -> Iterator[Finding]:
    """A header that names a template lowers the evidence that the image has to give."""
    codes = [scan.header[name] for name in ("sform_code", "qform_code")] if scan.header else []
    limit = UNSCALED_SIZE_IN_TALAIRACH if TALAIRACH_CODE in codes else UNSCALED_SIZE
    is_aligned = registration.tilt_degrees < ALIGNED_DEGREES
    scales = np.linalg.norm(registration.whole.template_to_world[:3, :3], axis=0)
    has_mni_shape = MNI_SCALES[0] < scales.min() and scales.max() < MNI_SCALES[1]
    if scan.in_template_space and registration.size > limit:
        sign = "The header puts the scan in a template's space, and the brain has its size."
    elif is_aligned and has_mni_shape and registration.size > MNI_SIZE:
        sign = "The brain has the MNI template's orientation, length, width and height."
    else:
        return
    yield Finding("warn", f"{sign} {ADVICE}", cause=Cause.PROCESSED)
