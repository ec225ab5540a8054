"""What every family gives the solvers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from tildefit.models.families.jets import Jet, Keys
from tildefit.models.links import Link, Mean
from tildefit.models.outcome import Outcome
from tildefit.numerics import Floats, Mask
from tildefit_schemas.model import FamilyName, LinkName

Measures = Literal["amounts", "counts", "shares", "levels"]


class Derivatives(NamedTuple):
    """Of each row's log-density in its linear predictor, at weight 1 and dispersion 1."""

    score: Floats
    curvature: Floats
    """Minus the second derivative."""
    curvature_slope: Floats | None = None


@dataclass(frozen=True)
class Family(ABC):
    """A log-density is `expand`, which has all that depends on the mean, plus the `normaliser`.

    In an exponential family those are minus the deviance over twice the dispersion, and the saturated model's
    log-density. Such a family needs only its variance and deviances, and gets the rest from them.
    """

    link: Link
    shape: Any = 1.0
    """The family's own parameter, which `shape_kind` names: one number, or one a row."""
    has_sides: bool = False
    """The model has a formula for extra zeros or for the shape."""

    name: ClassVar[FamilyName]
    default_link: ClassVar[LinkName]
    canonical: ClassVar[dict[LinkName, float]] = {}
    """The link under which the mean's slope is a constant times the variance, and that constant."""
    shape_kind: ClassVar[Literal["dispersion", "theta", "precision"] | None] = None
    shape_power: ClassVar[float] = 1.0
    """The logarithm of the shape is this times its predictor, which is glmmTMB's."""
    has_likelihood: ClassVar[bool] = True
    is_exponential: ClassVar[bool] = True
    """If not, any variance and deviances that it inherits serve only to start a fit."""
    measures: ClassVar[Measures] = "amounts"
    support: ClassVar[str]
    """The values that a response may take, in words."""
    bounds: ClassVar[tuple[float, float]] = (0.0, np.inf)
    """Of the mean."""

    @abstractmethod
    def rejects(self, y: Floats) -> Mask: ...

    @abstractmethod
    def normaliser(self, y: Floats, size: Any) -> Floats | float: ...

    def normaliser_slope(self, y: Floats, size: Any) -> Floats | float:
        """In the logarithm of the shape."""
        raise NotImplementedError

    def variance(self, mean: Mean) -> Floats:
        """At dispersion 1."""
        raise NotImplementedError

    def variance_slopes(self, mean: Mean) -> tuple[Floats | float, Floats | float]:
        """Its first and second derivatives in the mean."""
        raise NotImplementedError

    def deviances(self, y: Floats, mean: Mean) -> Floats:
        """NaN where the mean is out of bounds."""
        raise NotImplementedError

    def distribution(self, mean: Floats, size: Floats | float = 1.0) -> Any:
        """As a SciPy distribution. `size` is what `size_of` gives; a binomial one counts successes."""
        raise NotImplementedError

    def size_of(self, outcome: Outcome) -> Floats | float:
        return 1.0 if outcome.precision is None else outcome.precision

    def size_in_density(self, outcome: Outcome) -> Floats | None:
        """The part of a row's weight that shapes its density. The rest multiplies the log-density."""
        return None

    def summands(self, outcome: Outcome) -> tuple[Floats, Any, Floats | None]:
        """Responses, their sizes, and how often each counts."""
        if (size := self.size_in_density(outcome)) is None:
            return outcome.y, 1.0, outcome.weights
        return outcome.y, size, None if outcome.weights is size else np.divide(outcome.weights, size)  # type: ignore[arg-type]

    def saturated(self, outcome: Outcome) -> float:
        return self._total(self.normaliser, outcome)

    def saturated_slope(self, outcome: Outcome) -> float:
        return self._total(self.normaliser_slope, outcome)

    def _total(self, term: Callable[[Floats, Any], Any], outcome: Outcome) -> float:
        y, size, counts = self.summands(outcome)
        if np.ndim(values := term(y, size)) == 0:
            return float(values * (len(y) if counts is None else counts.sum()))
        return float(values.sum() if counts is None else values @ counts)

    def expand(self, y: Floats, size: Any, predictors: Sequence[Any], keys: Keys) -> Jet:
        """The predictors are the mean's and then the family's own."""
        family, mean = self.at_predictor(predictors[1]) if self.shape_kind else self, self.link.inverse(predictors[0])
        score, curvature, slope = family.derivatives(y, mean, third=(0, 0, 0) in keys)
        weight = size / family.dispersion
        terms = {(): family.deviances(y, mean) * (-weight / 2), (0,): score * weight, (0, 0): curvature * -weight}
        if slope is not None:
            terms[0, 0, 0] = slope * -weight
        if self.shape_kind and (1,) in keys:
            power, (direct, growth, bend) = self.shape_power, family.shape_derivatives(y, mean)
            terms[1,], terms[0, 1] = direct * (power * size), terms[0,] * (power * growth)
            terms[0, 0, 1] = power * (terms[0, 0] * growth + terms[0,] * bend)
            if (1, 1) in keys:
                above, below = (
                    self.at_predictor(predictors[1] + h).shape_derivatives(y, mean)[0] for h in (1e-5, -1e-5)
                )
                terms[1, 1] = (above - below) * (power * size / 2e-5)
        return Jet(keys, terms)

    def at_predictor(self, predictor: Any) -> Self:
        return self.with_shape(np.exp(self.shape_power * predictor))

    def with_shape(self, shape: Any) -> Self:
        return replace(self, shape=shape)

    @property
    def dispersion(self) -> float:
        return self.shape if self.shape_kind == "dispersion" else 1.0

    @property
    def is_canonical(self) -> bool:
        return self.link.name in self.canonical

    @property
    def is_linear(self) -> bool:
        return self.name == "gaussian" and self.is_canonical and not self.has_sides

    @property
    def is_glm(self) -> bool:
        """The mean's predictor and one shape say all, through an exponential family."""
        return self.is_exponential and not self.has_sides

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
