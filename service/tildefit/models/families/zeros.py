"""Zeros that a family has too many of, or none."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tildefit.models.families.base import Family
from tildefit.models.families.counts import NegativeBinomial, Poisson
from tildefit.models.families.jets import Jet, Keys, softplus
from tildefit.numerics import Floats, Mask


@dataclass(frozen=True)
class ZeroAltered:
    """A SciPy distribution with extra zeros, and perhaps with its own taken out first."""

    law: Any
    extra: Any = 0.0
    """The probability of an extra zero."""
    truncated: bool = False

    @cached_property
    def _weight(self) -> Any:
        """What the probabilities above zero are multiplied by."""
        return (1 - self.extra) / (self.law.sf(0) if self.truncated else 1)

    def sf(self, y: Any) -> Floats:
        return np.where(y < 0, 1.0, np.minimum(self._weight * self.law.sf(y), 1))

    def cdf(self, y: Any) -> Floats:
        return 1 - self.sf(y)

    def pmf(self, y: Any) -> Floats:
        own = np.where((y == 0) & self.truncated, 0.0, self._weight * self.law.pmf(y))
        return own + self.extra * (y == 0)

    def isf(self, tail: Any) -> Floats:
        above_zero = np.maximum(self.law.isf(np.minimum(tail / self._weight, 1)), self.truncated)
        return np.where(tail >= self.sf(0), 0.0, above_zero)

    def ppf(self, share: Any) -> Floats:
        return self.isf(1 - share)

    def rvs(self, size: Any, random_state: np.random.Generator) -> Floats:
        own = self._above_zero(size, random_state) if self.truncated else self.law.rvs(size, random_state=random_state)
        return np.where(random_state.uniform(size=size) < self.extra, 0.0, own)

    def _above_zero(self, size: Any, rng: np.random.Generator) -> Floats:
        """A count is a sum of jumps at random times. This draws the first, and the rest in the time that is left."""
        rate = np.maximum(-self.law.logpmf(0), 1e-300)
        left = np.maximum(1 + np.log1p(rng.uniform(size=size) * np.expm1(-rate)) / rate, 1e-100)
        if self.law.dist.name == "poisson":
            return 1.0 + rng.poisson(rate * left)
        theta, chance = self.law.args
        return 1.0 * rng.logseries(np.minimum(1 - chance, 1 - 1e-16), size) + rng.negative_binomial(
            theta * left, chance
        )

    def mean(self) -> Floats:
        return self._weight * self.law.mean()

    def var(self) -> Floats:
        return self._weight * (self.law.var() + self.law.mean() ** 2) - self.mean() ** 2


def inflate(density: Jet, inflation: Jet, zeros: Mask, is_hurdle: bool) -> Jet:
    """The log-density with extra zeros, whose log odds are `inflation`. Under a hurdle there are no others."""
    odds = density - inflation
    at_zero = [0.0] * 4 if is_hurdle else softplus(odds[()])
    mixed = odds.through([np.where(zeros, one, other) for one, other in zip(at_zero, (odds[()], 1, 0, 0), strict=True)])
    return mixed + inflation - inflation.through(softplus(inflation[()]))


class _Truncated(Family):
    """The mean's predictor is for the mean before truncation."""

    is_exponential = False
    support = "whole numbers from 1 up (for a hurdle model with zeros, add a `zero_inflation_formula`)"

    def rejects(self, y: Floats) -> Mask:
        return (y < 1) | (y != np.rint(y))

    def expand(self, y: Floats, size: Any, predictors: Sequence[Any], keys: Keys) -> Jet:
        at_zero = super().expand(0 * y, size, predictors, keys)
        odds = 1 / np.expm1(-at_zero[()])
        spread = odds * (1 + odds)
        lift = at_zero.through([np.log1p(odds), odds, spread, spread * (1 + 2 * odds)])
        return super().expand(y, size, predictors, keys) + lift


def is_truncated(family: Family) -> bool:
    return isinstance(family, _Truncated)


class TruncatedPoisson(_Truncated, Poisson):
    name = "truncated_poisson"

    def distribution(self, mean: Floats, size: Floats | float = 1.0) -> Any:
        return ZeroAltered(Poisson.distribution(self, mean), truncated=True)


class TruncatedNegativeBinomial(_Truncated, NegativeBinomial):
    name = "truncated_negative_binomial"

    def distribution(self, mean: Floats, size: Floats | float = 1.0) -> Any:
        return ZeroAltered(NegativeBinomial.distribution(self, mean), truncated=True)
