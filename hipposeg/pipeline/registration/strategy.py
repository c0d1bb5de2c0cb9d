"""Choose how to fit a head, trying the quickest way first.

A sound T1 is fitted with the T1 template. Anything else (another contrast, a contrast agent, a
large tumour) is placed by the brain's outline, and then fitted with the tissue maps round each
side. Only if that finds no brain are unusual head positions searched.
"""

import logging
from dataclasses import replace

import numpy as np

from hipposeg.core.geometry import Volume
from hipposeg.core.structures import SIDES
from hipposeg.pipeline import template, tissues
from hipposeg.pipeline.intensity import ScaledScan
from hipposeg.pipeline.registration.contrast import with_contrast
from hipposeg.pipeline.registration.fit import Fit, Registration
from hipposeg.pipeline.registration.flatten import flattened, smoothed
from hipposeg.pipeline.registration.refine import refine, refine_tissues
from hipposeg.pipeline.registration.search import UNUSUAL_POSES, USUAL_POSES, Pose, posed, search
from hipposeg.pipeline.template import HIPPOCAMPUS_MM, RoughModel

logger = logging.getLogger(__name__)

# Levels of r². A fit round one side explains under 0.1 where there is no brain.
SURE_FIT = 0.45  # a first search whose worse side fits this well needs no wider one
SURE_WHOLE_FIT = 0.25  # lower, as an affine cannot follow the cortex's folds
FAIR_FIT = 0.3  # one side that fits this well shows a brain
FAINT_FIT, SURE_OUTLINE = 0.12, 0.65  # and so do these two together
CLEAN_FIT = 0.6  # the tissue maps fit both sides of a sound T1 better than this
SURELY_T1 = 0.08  # white matter over grey, less 1: no FLAIR reaches it on both sides
SIDE_STIFFNESS = 0.3
MAX_WEAK_DRIFT_MM = 5.0


def prepare_template() -> None:
    """Do the set-up that the first T1 registration needs, so that it can overlap other work."""
    for pose in USUAL_POSES:
        posed(template.rough_t1(), pose)
    template.whole()
    for side in SIDES:
        template.around(side)


def register(scaled: ScaledScan, expected: str = "t1", thorough: bool = True) -> Registration:
    """The best fit found, with the contrast that the scan turned out to have.

    `expected` is a value of `--contrast`. It only saves steps. Unless `thorough`, unusual head
    positions are not searched.
    """
    image = flattened(scaled.reduced(template.SPACING_MM))
    as_t1 = _fit_t1(image, USUAL_POSES, 3) if expected in ("t1", "auto") else None
    if as_t1 and as_t1.contrast:
        is_sure = as_t1.worst_r2 >= SURE_FIT and as_t1.whole.r2 >= SURE_WHOLE_FIT
        wider = as_t1 if is_sure or not thorough else _widened(as_t1)
        return wider if wider.contrast else as_t1
    found = _fit_tissues(image, USUAL_POSES, 2)
    is_clean_t1 = found.contrast == "t1" and found.worst_r2 >= CLEAN_FIT
    if not thorough or (found.contrast and not is_clean_t1):
        return found
    if as_t1 and (wider := _widened(as_t1)).contrast:
        return wider
    return found if found.contrast else max(found, _fit_tissues(image, UNUSUAL_POSES, 6), key=_rank)


def _fit_t1(image: Volume, poses: list[Pose], starts: int) -> Registration:
    """Fit the T1 template. The result has a contrast only if both sides fit, and as a T1."""
    logger.info("Fitting the T1 template in %d head positions", len(poses))
    rough = _rough_fit(image, template.rough_t1(), poses, starts)
    whole = refine(image, template.whole(), rough.template_to_world)
    sides = {
        side: refine(image, template.around(side), whole.template_to_world, SIDE_STIFFNESS)
        for side in SIDES
    }
    found = Registration(whole, sides, image)
    if found.worst_r2 < FAIR_FIT:
        return found
    if found.tissue_contrast >= SURELY_T1:
        return replace(found, contrast="t1")
    fitted = {side: _fit_side(image, side, fit) for side, fit in sides.items()}
    measured = with_contrast(replace(found, sides=fitted))
    is_t1 = measured.contrast == "t1" and measured.is_contrast_clear
    return replace(found, contrast="t1") if is_t1 else found


def _widened(usual: Registration) -> Registration:
    """The better of this fit of the T1 template and one that starts from unusual positions."""
    return max(
        usual, _fit_t1(usual.image, UNUSUAL_POSES, 10), key=lambda r: r.worst_r2 + r.whole.r2
    )


def _fit_tissues(image: Volume, poses: list[Pose], starts: int) -> Registration:
    """Fit any contrast. The result has a contrast only if a brain was found."""
    logger.info("Fitting the tissue maps in %d head positions", len(poses))
    tried = []
    for build in (tissues.rough_outline, tissues.rough_t2_inside):
        model = build()
        clipped = Volume(np.clip(image.data, *model.window), image.voxel_to_world)
        whole = _rough_fit(clipped, model, poses, starts)
        sides = {side: _fit_side(image, side, whole) for side in SIDES}
        found = Registration(whole, sides, image, by_tissues=True)
        is_sure = whole.r2 >= SURE_OUTLINE
        is_brain = whole.r2 >= FAIR_FIT and found.best_r2 >= (FAINT_FIT if is_sure else FAIR_FIT)
        tried.append(with_contrast(found) if is_brain else found)
        if is_brain and (is_sure or min(whole.r2, found.worst_r2) >= SURE_FIT):
            break
    return max(tried, key=_rank)


def _rank(found: Registration) -> tuple[bool, float]:
    return bool(found.contrast), found.whole.r2 + found.worst_r2 + found.best_r2


def _rough_fit(image: Volume, model: RoughModel, poses: list[Pose], starts: int) -> Fit:
    """Search, refine the best few guesses on the blurred image, and keep the best."""
    blurred = smoothed(image, template.BLUR_MM)
    guesses = search(blurred, model, poses)[:starts]
    fits = (refine(blurred, model.points, guess, model.stiffness) for guess in guesses)
    return max(fits, key=lambda fit: fit.r2 * min(1, 2 * fit.seen))


def _fit_side(image: Volume, side: str, start: Fit) -> Fit:
    """Fit the tissue maps. A weak fit that wanders has followed a lesion, and is put back."""
    fit = refine_tissues(image, tissues.around(side), start.template_to_world, SIDE_STIFFNESS)
    if fit.r2 < FAIR_FIT and fit.distance_mm(start, HIPPOCAMPUS_MM[side]) > MAX_WEAK_DRIFT_MM:
        return replace(fit, template_to_world=start.template_to_world)
    return fit
