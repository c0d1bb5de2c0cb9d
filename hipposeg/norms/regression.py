"""The regression behind norms: the logarithm of a volume on age, sex and head size.

It is a Bayesian linear regression. What a reference population showed is its prior, so a few
controls set little more than the level, and many controls outweigh the reference.

People are taken to scatter normally in their volume's ratio to the curve. In IXI that ratio is less
skewed than its logarithm, whose long lower tail would put too many healthy people at low centiles.
"""

from collections.abc import Sequence

import numpy as np

from hipposeg.core.geometry import Array
from hipposeg.norms.curve import TERMS, Curve, StudyCurve, terms
from hipposeg.norms.person import Person

# How far each term's coefficient may lie from the prior's, as an SD. Sites differ freely in
# level. With a reference, the slope with age may differ by about 0.5% a decade and the sexes by 2%.
FREE = (10.0, 0.2, 0.2, 0.1, 1.0)
NEAR_REFERENCE = (10.0, 0.005, 0.01, 0.02, 0.15)
REFERENCE_WEIGHT = 20  # in a spread or an asymmetry, a reference counts as this many controls
USUAL_SPREAD = 0.08  # weighs the controls against the prior when there is no reference


def regress(
    people: Sequence[Person], volumes_mm3: Sequence[float], reference: Curve | None
) -> StudyCurve:
    """Fit one volume for each person, starting from the reference if there is one."""
    x, y = np.array([terms(person) for person in people]), np.log(volumes_mm3)
    prior = np.array(reference.coefficients) if reference else np.zeros(len(TERMS))
    precision = np.diag(np.power(NEAR_REFERENCE if reference else FREE, -2.0))
    spread = reference.spread if reference else USUAL_SPREAD
    covariance = np.linalg.inv(x.T @ x / spread**2 + precision)
    coefficients = prior + covariance @ x.T @ (y - x @ prior) / spread**2
    fitted_terms = np.trace(covariance @ x.T @ x) / spread**2
    ratios = np.exp(y - x @ coefficients)
    coefficients[0] += np.log(ratios.mean())  # from the geometric mean to the arithmetic one
    own_spread = pooled_spread(
        ratios / ratios.mean() - 1, fitted_terms, reference.spread if reference else None
    )
    covariance *= (own_spread / spread) ** 2
    return StudyCurve(coefficients.tolist(), own_spread, covariance.tolist())


def pooled_spread(residuals: Array, fitted_terms: float, reference: float | None) -> float:
    """The residuals' SD, pooled with a reference's SD if there is one."""
    squares, freedom = float(residuals @ residuals), len(residuals) - fitted_terms
    if reference is not None:
        squares, freedom = squares + REFERENCE_WEIGHT * reference**2, freedom + REFERENCE_WEIGHT
    return float(np.sqrt(squares / freedom))
