"""Word the refusal of a scan in which no brain was found. A cause is named only if it is shown."""

import numpy as np

from hipposeg.core.geometry import Volume, affine
from hipposeg.pipeline import template
from hipposeg.pipeline.checks.fit import is_consistent
from hipposeg.pipeline.intensity import ScaledScan
from hipposeg.pipeline.registration import Registration, register

CONVINCING_FIT = 0.45


def explain(scaled: ScaledScan, registration: Registration) -> str:
    image = scaled.reduced(template.SPACING_MM)
    for factor in (2.0, 0.5):
        resized = Volume(image.data, affine(np.eye(3) * factor) @ image.voxel_to_world)
        found = register(ScaledScan(resized, 0, 1), "auto", thorough=False)
        if found.contrast and found.worst_r2 > CONVINCING_FIT and is_consistent(found):
            return (
                f"The brain fits the template only if its voxels are about {factor:g} times the "
                "stated size. Correct the voxel size in the header."
            )
    if min(fit.seen for fit in registration.sides.values()) < 0.6 and registration.whole.r2 > 0.6:
        return "The field of view leaves out a hippocampus. Give a scan of the whole brain."
    return (
        "Registration found no T1 brain, nor a T2 or FLAIR one. Check that this is a sound MRI of "
        "a whole head, and that its header's orientation is right."
    )
