"""Find the likeliest cause of a failed registration. This words a refusal, and never makes one."""

import numpy as np

from hipposeg.core.geometry import Array, Volume, affine
from hipposeg.pipeline import template
from hipposeg.pipeline.intensity import ScaledScan
from hipposeg.pipeline.registration import SURE_FIT, Registration, register

FAINT_FIT = 0.12  # more than chance: a brain was found, though it looks wrong


def explain_failed_fit(scaled: ScaledScan, registration: Registration) -> str:
    if scaled.low < -900 and scaled.high > 200:
        return "The values look like a CT's Hounsfield units. Give a T1-weighted MRI."
    if min(fit.seen for fit in registration.sides.values()) < 0.6 and registration.whole.r2 > 0.2:
        return "The field of view leaves out a hippocampus. Give a scan of the whole brain."
    image = scaled.reduced(template.SPACING_MM)
    for factor in (2.0, 0.5):
        if _fit(image.data, affine(np.eye(3) * factor) @ image.voxel_to_world) > SURE_FIT:
            return (
                f"The brain fits the template only if its voxels are about {factor:g} times the "
                "stated size. Correct the voxel size in the header."
            )
    if registration.worst_r2 > FAINT_FIT and registration.tissue_contrast < 0.05:
        return (
            "White matter is no brighter than grey: the contrast is not T1 (FLAIR, T2 or PD?), or "
            "motion has ruined it. Give a sound T1-weighted scan."
        )
    inverted = np.where(image.data > 0.1, np.maximum(1.1 - image.data, 0.05), 0)
    if _fit(inverted, image.voxel_to_world) > 0.2:
        return "Fluid is brighter than tissue, so the contrast is not T1 (T2?). Give a T1 scan."
    return (
        f"Registration found no T1 brain (fit r² {registration.worst_r2:.2f}). Check that this is "
        "a sound T1 of a whole head, and that its header's orientation is right."
    )


def _fit(data: Array, voxel_to_world: Array) -> float:
    return register(ScaledScan(Volume(data, voxel_to_world), 0, 1), thorough=False).worst_r2
