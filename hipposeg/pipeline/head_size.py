"""The head size: the template's brain as the fit scales it, unless that is likely 10% wrong.

The fit follows the brain's bright outline. So it is checked against the cranial cavity, and more
strictly where the scan has something that is known to move that outline.
"""

from hipposeg.pipeline.checks.bias import centre_brightness
from hipposeg.pipeline.checks.stripping import has_lost_surface
from hipposeg.pipeline.cranium import STRIPPED, Cranium
from hipposeg.pipeline.intensity import ScaledScan
from hipposeg.pipeline.registration import Registration

# The head size over the intracranial volume is 0.88 ± 0.02 in a sound T1.
POSSIBLE_SHARE, USUAL_SHARE = (0.79, 0.97), (0.835, 0.935)
MOST_ERASED = 0.03  # of the cavity
UNEVEN_BRIGHTNESS = 1.8  # of `centre_brightness`


def head_size_mm3(scaled: ScaledScan, registration: Registration, cranium: Cranium) -> float | None:
    """The registration's head size, or None."""
    if not cranium.drawn_mm3:
        return None
    is_uneven = centre_brightness(scaled, registration) > UNEVEN_BRIGHTNESS
    if cranium.reason == STRIPPED:  # the cavity is a guess, and no check on the fit
        is_sound = not (is_uneven or has_lost_surface(registration, cranium))
    else:
        is_in_doubt = is_uneven or cranium.reason or registration.by_tissues
        least, most = USUAL_SHARE if is_in_doubt else POSSIBLE_SHARE
        is_sound = least < registration.head_size_mm3 / cranium.drawn_mm3 < most
        # The fit passes over what is out of view, but shrinks from what was erased.
        is_sound &= cranium.missing_share - (1 - registration.whole.seen) < MOST_ERASED
    return registration.head_size_mm3 if is_sound else None
