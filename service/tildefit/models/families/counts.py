"""Families for counts."""

from typing import Any, ClassVar

import numpy as np
from scipy import stats

from tildefit.models.families.base import Family, stirling_error, stirling_error_slope
from tildefit.models.links import Mean
from tildefit.models.outcome import Outcome
from tildefit.numerics import Floats, Mask
from tildefit_schemas.model import FamilyName, LinkName


def _times_log_ratio(y: Floats, mean: Floats) -> Floats:
    """y log(y / mean): 0 at y = 0, but NaN wherever the mean is negative."""
    return y * np.log(np.maximum(y, 1e-150) / mean)


class Poisson(Family):
    name: ClassVar[FamilyName] = "poisson"
    default_link = "log"
    canonical: ClassVar[dict[LinkName, float]] = {"log": 1.0}
    measures = "counts"
    support = "whole numbers from zero up (for rates, model the count with an offset, or use quasipoisson)"

    def rejects(self, y: Floats) -> Mask:
        return (y < 0) | (y != np.rint(y))

    def variance(self, mean: Mean) -> Floats:
        return mean.value

    def variance_slopes(self, mean: Mean) -> tuple[Floats | float, float]:
        return 1.0, 0.0

    def deviances(self, y: Floats, mean: Mean) -> Floats:
        return 2 * (_times_log_ratio(y, mean.value) - (y - mean.value))

    def saturated(self, outcome: Outcome) -> float:
        counts, weights = outcome.tally
        counts, weights = counts[counts > 0], weights[counts > 0]
        return -float(weights @ (0.5 * np.log(2 * np.pi * counts) + stirling_error(counts)))

    def distribution(self, mean: Floats, size: Floats | float = 1.0) -> Any:
        return stats.poisson(mean)


class Quasipoisson(Poisson):
    name = "quasipoisson"
    shape_kind = "dispersion"
    has_likelihood = False
    support = "numbers from zero up"

    def rejects(self, y: Floats) -> Mask:
        return y < 0


class NegativeBinomial(Poisson):
    """Its variance is mean + mean² / theta. An infinite theta, which is Poisson's, is held as `POISSON_THETA`."""

    name = "negative_binomial"
    canonical: ClassVar[dict[LinkName, float]] = {}
    shape_kind = "theta"

    POISSON_THETA = 1e100

    def variance(self, mean: Mean) -> Floats:
        return mean.value * (1 + mean.value / self.shape)

    def variance_slopes(self, mean: Mean) -> tuple[Floats, float]:
        return 1 + mean.value * (2 / self.shape), 2 / self.shape

    def deviances(self, y: Floats, mean: Mean) -> Floats:
        excess = (y - mean.value) / (mean.value + self.shape)
        return 2 * (_times_log_ratio(y, mean.value) - (y + self.shape) * np.log1p(excess))

    def saturated(self, outcome: Outcome) -> float:
        (counts, weights), theta = outcome.tally, self.shape
        extra = stirling_error(counts + theta) - stirling_error(theta) - 0.5 * np.log1p(counts / theta)
        return super().saturated(outcome) + float(weights @ extra)

    def saturated_slope(self, outcome: Outcome) -> float:
        (counts, weights), theta = outcome.tally, self.shape
        errors = stirling_error_slope(counts + theta) - stirling_error_slope(theta)
        return float(weights @ (theta * errors + 0.5 * counts / (counts + theta)))

    def shape_derivatives(self, y: Floats, mean: Mean) -> tuple[Floats, Floats, Floats]:
        reciprocal = 1 / (mean.value + self.shape)
        excess = (y - mean.value) * reciprocal
        slope = self.shape * mean.slope * reciprocal * reciprocal
        return self.shape * (np.log1p(excess) - excess), mean.value * reciprocal, slope

    def distribution(self, mean: Floats, size: Floats | float = 1.0) -> Any:
        if self.shape == self.POISSON_THETA:
            return super().distribution(mean)
        return stats.nbinom(self.shape, self.shape / (self.shape + mean))
