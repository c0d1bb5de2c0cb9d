"""The regression behind norms: the logarithm of a volume on age, sex, head size and site.

It is a Bayesian linear regression. What a reference population showed is its prior, so a few
controls set little more than the level, and many controls outweigh the reference. Sites share
every term but the level.

People are taken to scatter normally in their volume's ratio to the curve. In IXI that ratio is less
skewed than its logarithm, whose long lower tail would put too many healthy people at low centiles.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hipposeg.core.geometry import Array
from hipposeg.norms.curve import TERMS, Curve, StudyCurve, terms
from hipposeg.norms.person import Person

# How far each term's coefficient may lie from the prior's, as an SD. Studies differ freely in
# level. With a reference, the slope with age may differ by about 0.5% a decade and the sexes by 2%.
FREE = (10.0, 0.2, 0.2, 0.1, 1.0)
NEAR_REFERENCE = (10.0, 0.005, 0.01, 0.02, 0.15)
# How far a site's level may lie from the others'. It is not estimated: many like sites would
# narrow it, and then the one site with another scanner would keep much of its offset.
BETWEEN_SITES = 0.1
ASYMMETRY_BETWEEN_SITES = 0.015  # at least; a site that plainly differs is let go further
REFERENCE_WEIGHT = 20  # in a spread or an asymmetry, a reference counts as this many controls
STUDY_WEIGHT = 10  # in a site's spread, the whole study's counts as this many controls
USUAL_SPREAD = 0.08  # weighs the controls against the prior when there is no reference


class Curves(NamedTuple):
    shared: StudyCurve  # at the mean level of all the controls
    of_sites: list[StudyCurve]


class Scatter(NamedTuple):
    mean: float
    sd: float


def regress(
    people: Sequence[Person],
    volumes_mm3: Sequence[float],
    reference: Curve | None,
    sites: Sequence[int] | None = None,
) -> Curves:
    """Fit one volume for each person, starting from the reference if there is one.

    `sites` numbers each person's site, from 0 and without gaps.
    """
    numbers = np.array(sites or [0] * len(people))
    is_at = numbers[:, None] == np.arange(numbers.max() + 1)
    offsets = is_at if is_at.shape[1] > 1 else is_at[:, :0]  # a lone site is its study
    x, y = np.hstack([[terms(person) for person in people], offsets]), np.log(volumes_mm3)
    prior = np.zeros(x.shape[1])
    prior[: len(TERMS)] = reference.coefficients if reference else 0
    leeway = [*(NEAR_REFERENCE if reference else FREE), *[BETWEEN_SITES] * offsets.shape[1]]
    assumed = reference.spread if reference else USUAL_SPREAD
    covariance = np.linalg.inv(x.T @ x / assumed**2 + np.diag(np.power(leeway, -2.0)))
    coefficients = prior + covariance @ x.T @ (y - x @ prior) / assumed**2
    freedom = 1 - ((x @ covariance) * x).sum(axis=1) / assumed**2  # what the fit leaves of each
    ratios = np.exp(y - x @ coefficients)
    coefficients[0] += np.log(ratios.mean())  # from the geometric mean to the arithmetic one
    residuals = ratios / ratios.mean() - 1

    def curve(among: Array, spread: float) -> StudyCurve:
        """The curve whose level is the mean of these people's."""
        to_terms = np.eye(len(TERMS), x.shape[1])
        to_terms[0, len(TERMS) :] = offsets[among].mean(axis=0)
        own = to_terms @ covariance @ to_terms.T * (spread / assumed) ** 2
        return StudyCurve((to_terms @ coefficients).tolist(), spread, own.tolist())

    usual = pooled_spread(residuals, freedom.sum(), reference.spread if reference else None)
    shared = curve(is_at.any(axis=1), usual)
    of_sites = [
        curve(at, pooled_spread(residuals[at], freedom[at].sum(), usual, STUDY_WEIGHT))
        for at in offsets.T
    ]
    return Curves(shared, of_sites or [shared])


def fit_asymmetry(
    at_sites: Sequence[Sequence[float]], reference: Scatter | None
) -> tuple[Scatter, list[Scatter]]:
    """The asymmetry of all the controls, and then of each site's.

    Among several sites, each one's SD allows for how well its mean is known.
    """
    groups = [np.array(values) for values in at_sites]
    everyone = np.concatenate(groups)
    residuals = [values - values.mean() if len(values) else values for values in groups]
    freedoms = [max(len(values) - 1, 0) for values in groups]
    shared = Scatter(
        float(np.mean([*everyone, *([reference.mean] * REFERENCE_WEIGHT if reference else [])])),
        pooled_spread(
            np.concatenate(residuals), sum(freedoms), reference.sd if reference else None
        ),
    )
    if len(groups) == 1:
        return shared, [shared]
    of_sites = []
    for values, own, freedom in zip(groups, residuals, freedoms, strict=True):
        count, sd = len(values), pooled_spread(own, freedom, shared.sd, STUDY_WEIGHT)
        excess = float(values.mean()) - shared.mean if count else 0.0
        between = max(excess**2 - sd**2 / max(count, 1), ASYMMETRY_BETWEEN_SITES**2)
        doubt = 1 / (count / sd**2 + 1 / between)  # the variance of the site's mean
        mean = shared.mean + excess * doubt * count / sd**2
        of_sites.append(Scatter(mean, float(np.sqrt(sd**2 + doubt))))
    return shared, of_sites


def pooled_spread(
    residuals: Array, freedom: float, other: float | None, weight: float = REFERENCE_WEIGHT
) -> float:
    """The residuals' SD, pooled with an `other` SD that counts as `weight` people."""
    squares = float(residuals @ residuals)
    if other is not None:
        squares, freedom = squares + weight * other**2, freedom + weight
    return float(np.sqrt(squares / freedom))
