"""Judge a scan's motion and noise: past these limits, a volume may be more than 5% off."""

from collections.abc import Iterator

from hipposeg.core.verdict import Cause, Finding
from hipposeg.pipeline.motion import Motion

# Each is a little under the level from which simulations left development scans that far off.
MOST_MOTION = Motion(mm=1.0, near_mm=0.09)
MOST_NOISE = 12.0  # of `measure_noise`, in percent, for voxels of 1 mm


def of_motion(motion: Motion | None) -> Iterator[Finding]:
    if motion and (motion.mm > MOST_MOTION.mm or motion.near_mm > MOST_MOTION.near_mm):
        yield Finding(
            "warn",
            "Ghosts show that the head moved, which can pass for atrophy. Look at the overlay, and "
            "prefer another scan.",
            cause=Cause.MOTION,
            figures=f"motion {motion.mm:.2f} mm",
        )


def of_noise(noise: float | None, voxel_mm3: float) -> Iterator[Finding]:
    """The same noise does more harm in larger voxels, since fewer of them can be averaged."""
    if noise and noise * voxel_mm3 ** (1 / 3) > MOST_NOISE:
        yield Finding(
            "warn",
            "The scan is too noisy for a trusted volume. Look at the overlay, and prefer another "
            "scan.",
            cause=Cause.NOISE,
            figures=f"noise {noise:.0f}% of white matter",
        )
