"""What every family gives the solvers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from scipy import special

from tildefit.models.links import Link, Mean
from tildefit.models.outcome import Outcome
from tildefit.numerics import Floats, Mask
from tildefit_schemas.model import FamilyName, LinkName


class Derivatives(NamedTuple):
    """Of each row's log-density in its linear predictor, at weight 1 and dispersion 1."""

    score: Floats
    curvature: Floats
    """Minus the second derivative."""
    curvature_slope: Floats | None = None


@dataclass(frozen=True)
class Family(ABC):
    """A log-likelihood is the saturated model's, less the deviance over twice the dispersion."""

    link: Link
    shape: float = 1.0
    """The family's own parameter, which `shape_kind` names."""

    name: ClassVar[FamilyName]
    default_link: ClassVar[LinkName]
    canonical: ClassVar[dict[LinkName, float]] = {}
    """The link under which the mean's slope is a constant times the variance, and that constant."""
    shape_kind: ClassVar[Literal["dispersion", "theta"] | None] = None
    has_likelihood: ClassVar[bool] = True
    measures: ClassVar[Literal["amounts", "counts", "shares"]] = "amounts"
    support: ClassVar[str]
    """The values that a response may take, in words."""
    bounds: ClassVar[tuple[float, float]] = (0.0, np.inf)
    """Of the mean."""

    @abstractmethod
    def rejects(self, y: Floats) -> Mask: ...

    @abstractmethod
    def variance(self, mean: Mean) -> Floats:
        """At dispersion 1."""

    @abstractmethod
    def variance_slopes(self, mean: Mean) -> tuple[Floats | float, Floats | float]:
        """Its first and second derivatives in the mean."""

    @abstractmethod
    def deviances(self, y: Floats, mean: Mean) -> Floats:
        """NaN where the mean is out of bounds."""

    @abstractmethod
    def saturated(self, outcome: Outcome) -> float:
        """The log-likelihood where every mean is its response."""

    @abstractmethod
    def distribution(self, mean: Floats, size: Floats | float = 1.0) -> Any:
        """As a SciPy distribution. `size` is what `size_of` gives; a binomial one counts successes."""

    def size_of(self, outcome: Outcome) -> Floats | float:
        return 1.0 if outcome.precision is None else outcome.precision

    def saturated_slope(self, outcome: Outcome) -> float:
        """The derivative of `saturated` in the logarithm of the shape."""
        raise NotImplementedError

    def with_shape(self, shape: float) -> Self:
        return replace(self, shape=shape)

    @property
    def dispersion(self) -> float:
        return self.shape if self.shape_kind == "dispersion" else 1.0

    @property
    def is_canonical(self) -> bool:
        return self.link.name in self.canonical

    @property
    def is_linear(self) -> bool:
        return self.name == "gaussian" and self.is_canonical

    def residuals(self, y: Floats, mean: Mean) -> Floats:
        return y - mean.value

    def log_likelihood(self, outcome: Outcome, deviance: float) -> float:
        return self.saturated(outcome) - deviance / (2 * self.dispersion)

    def likeliest_dispersion(self, outcome: Outcome, deviance: float) -> float:
        """The one that R's `logLik` puts in."""
        return deviance / outcome.total_weight

    def information(self, mean: Mean) -> Floats:
        """The expected curvature."""
        if gain := self.canonical.get(self.link.name):
            return mean.slope if gain == 1 else gain * mean.slope
        return mean.slope * (mean.slope / self.variance(mean))

    def derivatives(self, y: Floats, mean: Mean, third: bool = False) -> Derivatives:
        """The score is (y - mean) × gain, with gain = slope / variance. The rest is the chain rule."""
        residuals = self.residuals(y, mean)
        if constant := self.canonical.get(self.link.name):
            curvature = self.information(mean)
            score = residuals if constant == 1 else constant * residuals
            return Derivatives(score, curvature, curvature * self.link.bend(mean) if third else None)
        gain, bend = mean.slope / self.variance(mean), self.link.bend(mean)
        first, second = self.variance_slopes(mean)
        score, expected, spread = residuals * gain, mean.slope * gain, gain * first
        growth = bend - spread  # the derivative of log(gain)
        curvature = expected - score * growth
        if not third:
            return Derivatives(score, curvature)
        growth_slope = self.link.bend_slope(mean) - spread * growth - expected * second
        return Derivatives(score, curvature, expected * (bend + 2 * growth) - score * (growth**2 + growth_slope))

    def shape_derivatives(self, y: Floats, mean: Mean) -> tuple[Floats, Floats | float, Floats | float]:
        """How the logarithm of the shape moves each row, at weight 1.

        Gives the derivative of minus the deviance over twice the dispersion; the derivative of the
        logarithm of the score; and the slope of the latter in the linear predictor.
        """
        return self.deviances(y, mean) / (2 * self.shape), -1.0, 0.0


def stirling_error(x: Floats | float) -> Floats:
    """log Γ(x) less Stirling's formula. Densities written with it keep their digits at huge arguments."""
    x = np.asarray(x, float)
    direct = special.gammaln(x) - (x - 0.5) * np.log(x) + x - 0.5 * np.log(2 * np.pi)
    square = 1 / (x * x)
    return np.where(x < 30, direct, (1 / 12 - (1 / 360 - (1 / 1260 - square / 1680) * square) * square) / x)


def stirling_error_slope(x: Floats | float) -> Floats:
    x = np.asarray(x, float)
    square = 1 / (x * x)
    series = -(1 / 12 - (1 / 120 - (1 / 252 - square / 240) * square) * square) * square
    return np.where(x < 30, special.digamma(x) - np.log(x) + 0.5 / x, series)
