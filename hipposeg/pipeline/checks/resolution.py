"""Find thick slices that were resampled to a fine grid, which the header then does not show.

Each way of interpolating leaves its own trace. The nearest neighbour repeats slices, a straight
line leaves a kink at each slice, and a spline or a sinc leaves no fine detail across the slices.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from hipposeg.core.filters import blurred
from hipposeg.core.fourier import spectrum_of
from hipposeg.core.geometry import Array, Volume, transform
from hipposeg.core.verdict import Cause, Finding
from hipposeg.pipeline.checks.scan import THICK_MM, TOO_THICK
from hipposeg.pipeline.registration import Registration

DEEP_BRAIN_MM, DEEP_RADIUS_MM = (0, -18, 2), 24  # a cube that no skull stripping cuts into
# Limits of `detail_correlations`. An image over BLURRED is too coarse. One over SMEARED is too, if
# it has faint kinks, or if another direction is sharper by MIN_ANISOTROPY.
SMEARED, BLURRED = 0.43, 0.55
MIN_ANISOTROPY = 0.25
FAINTLY_KINKED, KINKED = 0.115, 0.18  # of `kink_strength`; slices of 2 mm stay under 0.14
BAND_PER_MM = 0.06  # the width of a band of fine detail
TUBE_PER_MM = 0.15  # frequencies this near an axis count as along it, so slices may be oblique
# By the top of a band, in cycles per mm: the powers of ten by which one axis may have less detail
# there than the other two. Slices of 2 mm stay under both.
MAX_DEFICITS = {0.29: 1.6, 0.36: 1.95}


def of_resolution(scan: Volume, registration: Registration) -> Iterator[Finding]:
    centre = transform(registration.whole.template_to_world, DEEP_BRAIN_MM)
    cube = scan.part(scan.box_around(centre + np.array([[-1], [1]]) * DEEP_RADIUS_MM))
    if scan.spacing_mm.max() > THICK_MM or min(cube.data.shape) < 8:
        return
    values = np.nan_to_num(cube.data.astype(np.float32), posinf=0, neginf=0)
    values = values.clip(*np.percentile(values, [0.1, 99.9]))  # a spike would pass for a kink
    if is_resampled(Volume(values, cube.voxel_to_world)):
        yield Finding(
            "warn",
            "The image is much coarser than its voxels, as when it was resampled from slices "
            + TOO_THICK,
            cause=Cause.THICK_SLICES,
        )


def is_resampled(cube: Volume) -> bool:
    """Whether a cube of brain, as float32, bears any trace of slices over THICK_MM."""
    repeated = np.array([(np.diff(cube.data, axis=axis) == 0).mean() for axis in range(3)])
    # Few grey levels make equal neighbours too, but along every axis.
    slice_mm = cube.spacing_mm * (1 - min(repeated.min(), 0.3)) / np.maximum(1 - repeated, 0.01)
    correlations = detail_correlations(cube)
    is_smeared = correlations.max() > SMEARED
    return bool(
        slice_mm.max() > THICK_MM
        or correlations.max() > BLURRED
        or (is_smeared and np.ptp(correlations) > MIN_ANISOTROPY)
        or kink_strength(cube) > (FAINTLY_KINKED if is_smeared else KINKED)
        or detail_deficit(cube) > 1
    )


def detail_correlations(image: Volume) -> Array:
    """For each of many directions, the correlation of the finest detail across 2 mm.

    It is about 0.2 in a sharp scan, and 0.6 across slices of 5 mm. Only the detail's sign is
    used, so that a few strong edges do not outweigh the texture.
    """
    data, spacing = image.data, image.spacing_mm
    is_peak = data > blurred(data, 1.2 / spacing, truncate=2.5)
    strides = np.maximum(np.rint(1 / spacing), 1).astype(int)  # steps of about 1 mm
    found = []
    for steps in itertools.product(range(-2, 3), repeat=3):
        lag = strides * steps
        if steps > (0, 0, 0) and 1.4 < (mm := np.linalg.norm(lag * spacing)) < 2.9:
            here, there = (
                is_peak[tuple(slice(max(n, 0), min(n, 0) or None) for n in way)]
                for way in (lag, -lag)
            )
            unlike = 2 * np.count_nonzero(here != there) / here.size
            found.append(1 - unlike * (2 / mm) ** 0.6)  # about what it would be at 2 mm
    return np.array(found)


def kink_strength(image: Volume) -> float:
    """How regularly the image bends, at any spacing from THICK_MM to 7 mm and in any direction.

    This is the strongest such wave in the size of the second differences, over their mean.
    """
    found = 0.0
    for axis in range(3):
        bends = np.sqrt(np.abs(np.diff(image.data, 2, axis)))  # the root tames strong edges
        waves = np.abs(spectrum_of(bends))
        per_mm = np.sqrt(sum(f**2 for f in _frequencies(bends.shape, image.spacing_mm)))
        is_slices = (per_mm > 1 / 7) & (per_mm < 1 / THICK_MM)
        found = max(found, waves[is_slices].max() / (waves[0, 0, 0] + 1e-9))
    return float(found)


def detail_deficit(image: Volume) -> float:
    """How far one axis lacks the fine detail that the others have, as a share of MAX_DEFICITS."""
    data = image.data - image.data.mean()
    for window in np.ix_(*(np.hanning(n + 2)[1:-1] ** 0.5 for n in data.shape)):
        data *= window
    power = np.abs(spectrum_of(data)) ** 2 + 1e-20
    frequencies = _frequencies(data.shape, image.spacing_mm)
    squared = sum(f**2 for f in frequencies)
    tubes = [squared - along**2 < TUBE_PER_MM**2 for along in frequencies]
    found = 0.0
    for top, most in MAX_DEFICITS.items():
        middle = min(top, 0.5 / image.spacing_mm.max()) - BAND_PER_MM / 2
        bands = [
            power[tube & (np.abs(np.abs(along) - middle) <= BAND_PER_MM / 2)]
            for tube, along in zip(tubes, frequencies, strict=True)
        ]
        if all(band.size for band in bands):
            least, *others = sorted(np.log10(band).mean() for band in bands)
            found = max(found, (np.mean(others) - least) / most)
    return float(found)


def _frequencies(shape: tuple[int, ...], spacing_mm: Array) -> tuple[Array, ...]:
    """Cycles per mm along each axis of `rfftn`'s result, shaped to broadcast."""
    kinds = (np.fft.fftfreq, np.fft.fftfreq, np.fft.rfftfreq)
    return np.ix_(*(f(n, mm) for f, n, mm in zip(kinds, shape, spacing_mm, strict=True)))
