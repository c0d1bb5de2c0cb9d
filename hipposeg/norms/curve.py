"""A fitted curve of volume on age, sex and head size.

It needs no NumPy, which the parent process of a cohort is spared from importing.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from hipposeg.norms.person import Person

TERMS = ("level", "age", "late_age", "male", "log_head_size")
AGE_KNOTS = (25.0, 55.0, 80.0)  # of a natural cubic spline, which is straight beyond its ends
CENTRE_AGE, CENTRE_HEAD_MM3 = 50.0, 1.5e6


@dataclass(frozen=True)
class Curve:
    """The expected volume of one side."""

    coefficients: list[float]  # times TERMS, they sum to the natural logarithm of mm³
    spread: float  # the SD of people about the curve, as a share of it

    @property
    def level(self) -> float:
        return self.coefficients[TERMS.index("level")]

    @property
    def head_power(self) -> float:
        """The power of the head's size that the volume grows with."""
        return self.coefficients[TERMS.index("log_head_size")]


@dataclass(frozen=True)
class StudyCurve(Curve):
    """A curve fitted on a study's controls, with its uncertainty."""

    covariance: list[list[float]]  # of the coefficients

    def expect(self, person: Person) -> tuple[float, float]:
        """The mean and SD in mm³ for a new person. The SD includes the curve's uncertainty."""
        x = terms(person)
        variance = self.spread**2 + _dot(x, [_dot(row, x) for row in self.covariance])
        mean = math.exp(_dot(x, self.coefficients))
        return mean, mean * math.sqrt(variance)


def terms(person: Person) -> list[float]:
    """The values of TERMS. Age counts in decades, and an unknown sex lies midway."""
    first, middle, last = AGE_KNOTS

    def cubic(knot: float) -> float:
        return (max(person.age - knot, 0) ** 3 - max(person.age - last, 0) ** 3) / (last - knot)

    late_age = (cubic(first) - cubic(middle)) / (last - first) / 10
    male = {"F": -0.5, None: 0.0, "M": 0.5}[person.sex]
    head = math.log((person.head_mm3 or CENTRE_HEAD_MM3) / CENTRE_HEAD_MM3)
    return [1.0, (person.age - CENTRE_AGE) / 10, late_age, male, head]


def _dot(one: Sequence[float], other: Sequence[float]) -> float:
    return sum(a * b for a, b in zip(one, other, strict=True))
