"""The denominator degrees of freedom of a fit's tests."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from tildefit.numerics import Floats


class Degrees(Protocol):
    """Each row of `contrasts` is a combination of the coefficients. Infinity makes a test z or χ²."""

    def each(self, contrasts: Floats) -> Floats: ...

    def joint(self, contrasts: Floats) -> tuple[float, float]:
        """For the F test that all are zero: its degrees of freedom, and a factor for its statistic."""


@dataclass(frozen=True)
class SameDegrees:
    value: float

    def each(self, contrasts: Floats) -> Floats:
        return np.full(len(contrasts), self.value)

    def joint(self, contrasts: Floats) -> tuple[float, float]:
        return self.value, 1.0
