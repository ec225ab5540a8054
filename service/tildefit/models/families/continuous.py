"""Families for measurements."""

from typing import Any, ClassVar

import numpy as np
from scipy import stats

from tildefit.models.families.base import Family, stirling_error, stirling_error_slope
from tildefit.models.links import Mean
from tildefit.models.outcome import Outcome
from tildefit.numerics import Floats, Mask
from tildefit_schemas.model import LinkName


class Gaussian(Family):
    name = "gaussian"
    default_link = "identity"
    canonical: ClassVar[dict[LinkName, float]] = {"identity": 1.0}
    shape_kind = "dispersion"
    support = "finite numbers"
    bounds = (-np.inf, np.inf)

    def rejects(self, y: Floats) -> Mask:
        return np.isinf(y)

    def variance(self, mean: Mean) -> Floats:
        return np.ones_like(mean.value)

    def variance_slopes(self, mean: Mean) -> tuple[float, float]:
        return 0.0, 0.0

    def deviances(self, y: Floats, mean: Mean) -> Floats:
        return np.square(y - mean.value)

    def saturated(self, outcome: Outcome) -> float:
        precision = 0.0
        if outcome.precision is not None:
            precision = np.average(np.log(outcome.precision), weights=outcome.repeats)
        return outcome.count / 2 * (precision - np.log(2 * np.pi * self.shape))

    def saturated_slope(self, outcome: Outcome) -> float:
        return -outcome.count / 2

    def likeliest_dispersion(self, outcome: Outcome, deviance: float) -> float:
        return deviance / outcome.count

    def distribution(self, mean: Floats, size: Floats | float = 1.0) -> Any:
        return stats.norm(mean, np.sqrt(self.shape / size))


class Gamma(Family):
    name = "gamma"
    default_link = "inverse"
    canonical: ClassVar[dict[LinkName, float]] = {"inverse": -1.0}
    shape_kind = "dispersion"
    support = "numbers above zero"

    def rejects(self, y: Floats) -> Mask:
        return y <= 0

    def variance(self, mean: Mean) -> Floats:
        return np.square(mean.value)

    def variance_slopes(self, mean: Mean) -> tuple[Floats, float]:
        return 2 * mean.value, 2.0

    def deviances(self, y: Floats, mean: Mean) -> Floats:
        ratio = y / mean.value
        return 2 * (ratio - 1 - np.log(ratio))

    def saturated(self, outcome: Outcome) -> float:
        each = -0.5 * np.log(2 * np.pi * self.shape) - float(stirling_error(1 / self.shape))
        return outcome.total_weight * each - outcome.total(np.log(outcome.y))

    def saturated_slope(self, outcome: Outcome) -> float:
        return outcome.total_weight * (float(stirling_error_slope(1 / self.shape)) / self.shape - 0.5)

    def distribution(self, mean: Floats, size: Floats | float = 1.0) -> Any:
        return stats.gamma(size / self.shape, scale=mean * self.shape / size)


class InverseGaussian(Family):
    name = "inverse_gaussian"
    default_link = "inverse_squared"
    canonical: ClassVar[dict[LinkName, float]] = {"inverse_squared": -0.5}
    shape_kind = "dispersion"
    support = "numbers above zero"

    def rejects(self, y: Floats) -> Mask:
        return y <= 0

    def variance(self, mean: Mean) -> Floats:
        return np.square(mean.value) * mean.value

    def variance_slopes(self, mean: Mean) -> tuple[Floats, Floats]:
        return 3 * np.square(mean.value), 6 * mean.value

    def deviances(self, y: Floats, mean: Mean) -> Floats:
        return np.where(mean.value > 0, np.square(y / mean.value - 1) / y, np.nan)

    def saturated(self, outcome: Outcome) -> float:
        return -0.5 * outcome.total_weight * np.log(2 * np.pi * self.shape) - 1.5 * outcome.total(np.log(outcome.y))

    def saturated_slope(self, outcome: Outcome) -> float:
        return -outcome.total_weight / 2

    def distribution(self, mean: Floats, size: Floats | float = 1.0) -> Any:
        return stats.invgauss(mean * self.shape / size, scale=size / self.shape)
