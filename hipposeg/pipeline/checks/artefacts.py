"""Judge a scan's motion and noise: past these limits, a volume may be more than 5% off."""

from collections.abc import Iterator

from hipposeg.core.verdict import Finding

MOST_MOTION = 0.6  # of `measure_motion`, in mm
MOST_NOISE = 10.0  # of `measure_noise`, in percent, for voxels of 1 mm
NOISE_EXPONENT = 1 / 3


def of_motion(motion: float | None) -> Iterator[Finding]:
    if motion and motion > MOST_MOTION:
        yield Finding(
            "warn",
            f"Ghosts show that the head moved (motion {motion:.2f}), which can pass for atrophy. "
            "Look at the overlay, and prefer another scan.",
        )


def of_noise(noise: float | None, voxel_mm3: float) -> Iterator[Finding]:
    """The same noise does more harm in larger voxels, since fewer of them can be averaged."""
    if noise and noise * voxel_mm3**NOISE_EXPONENT > MOST_NOISE:
        yield Finding(
            "warn",
            f"The scan is too noisy for a trusted volume (noise {noise:.0f}% of white matter). "
            "Look at the overlay, and prefer another scan.",
        )
