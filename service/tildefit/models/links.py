"""Link functions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from tildefit.numerics import Floats
from tildefit_schemas.model import LinkName


class Mean(NamedTuple):
    """The mean at a linear predictor. It is NaN where the link does not reach."""

    linear: Floats
    value: Floats
    slope: Floats
    complement: Floats | None = None
    """One minus the mean, where the link can give it with all its digits."""


@dataclass(frozen=True)
class Link:
    name: LinkName
    of: Callable[[Floats], Floats]
    inverse: Callable[[Floats], Mean]
    bend: Callable[[Mean], Floats | float]
    """The mean's second derivative over its first. As a ratio it does not underflow in the tails."""
    bend_slope: Callable[[Mean], Floats | float]
    toward_zero: int = 0
    """The sign of the infinite linear predictor whose mean is 0, if there is one."""
    is_probability: bool = False
    """The mean lies between 0 and 1."""
    latent_variance: float | None = None
    """Of the error whose distribution function is the inverse link."""

    def derivatives(self, mean: Mean) -> list[Floats]:
        """The mean and its first three."""
        bend = self.bend(mean)
        return [mean.value, mean.slope, mean.slope * bend, mean.slope * (bend * bend + self.bend_slope(mean))]

    def averaged(self, linear: Floats, variance: Floats | float) -> Mean:
        """The mean and its slope, averaged over a normal term in the linear predictor."""
        if self.name == "log":
            return self.inverse(linear + variance / 2)
        if not self.is_probability:  # the identity, or the square
            mean = self.inverse(linear)
            return mean._replace(value=mean.value + variance * (self.name == "sqrt"))
        # The trapezoid rule is exact to about exp(-2π² / (step × spread)) here.
        spread = np.sqrt(variance)
        nodes = np.linspace(-8, 8, 2 * int(10 * np.clip(np.max(spread, initial=0), 1.5, 50)) + 1)
        weights, value, slope = special.softmax(-(nodes**2) / 2), 0 * linear, 0 * linear
        for node, weight in zip(nodes, weights, strict=True):
            mean = self.inverse(linear + node * spread)
            value, slope = value + weight * mean.value, slope + weight * mean.slope
        return Mean(linear, value, slope)


def _logit(linear: Floats) -> Mean:
    odds = np.exp(linear.clip(-700, 700))
    complement = 1 / (1 + odds)
    value = odds * complement
    return Mean(linear, value, value * complement, complement)


def _probit(linear: Floats) -> Mean:
    linear = linear.clip(-37, 37)
    tail, upper = special.ndtr(-np.abs(linear)), linear > 0
    slope = np.exp(-0.5 * linear * linear) / np.sqrt(2 * np.pi)
    return Mean(linear, np.where(upper, 1 - tail, tail), slope, np.where(upper, tail, 1 - tail))


def _cloglog(linear: Floats) -> Mean:
    linear = linear.clip(-700, 6.55)
    hazard = np.exp(linear)
    complement = np.exp(-hazard)
    return Mean(linear, -np.expm1(-hazard), hazard * complement, complement)


def _cauchit(linear: Floats) -> Mean:
    linear = linear.clip(-1e100, 1e100)
    slope = 1 / (np.pi * (1 + linear * linear))
    return Mean(linear, np.arctan2(1, -linear) / np.pi, slope, np.arctan2(1, linear) / np.pi)


def _log(linear: Floats) -> Mean:
    value = np.exp(np.maximum(linear, -300))
    return Mean(linear, value, value)


def _sqrt(linear: Floats) -> Mean:
    return Mean(linear, np.where(linear >= 0, linear * linear, np.nan), 2 * linear)


def _inverse(linear: Floats) -> Mean:
    value = 1 / linear.clip(-1e130, 1e130)
    return Mean(linear, value, -value * value)


def _inverse_squared(linear: Floats) -> Mean:
    value = np.minimum(linear, 1e130) ** -0.5
    return Mean(linear, value, -0.5 * value**3)


def _power(name: LinkName, power: float, inverse: Callable[[Floats], Mean]) -> Link:
    bend = 1 / power - 1
    return Link(
        name,
        lambda mean: mean**power,
        inverse,
        lambda mean: bend / mean.linear,
        lambda mean: -bend / mean.linear**2,
        toward_zero=int(power < 0),
    )


_LINKS = [
    Link("identity", np.asarray, lambda linear: Mean(linear, linear, np.ones_like(linear)), lambda _: 0, lambda _: 0),
    Link("log", np.log, _log, lambda _: 1, lambda _: 0, toward_zero=-1),
    Link(
        "logit",
        lambda mean: np.log(mean / (1 - mean)),
        _logit,
        lambda m: 1 - 2 * m.value,
        lambda m: -2 * m.slope,
        -1,
        True,
        np.pi**2 / 3,
    ),
    Link("probit", special.ndtri, _probit, lambda m: -m.linear, lambda _: -1, -1, True, 1.0),
    Link(
        "cloglog",
        lambda mean: np.log(-np.log1p(-mean)),
        _cloglog,
        lambda mean: -np.expm1(mean.linear),
        lambda mean: -np.exp(mean.linear),
        -1,
        True,
        np.pi**2 / 6,
    ),
    Link(
        "cauchit",
        lambda mean: np.tan(np.pi * (mean - 0.5)),
        _cauchit,
        lambda mean: -2 * np.pi * mean.linear * mean.slope,
        lambda mean: 2 * (mean.linear**2 - 1) * (np.pi * mean.slope) ** 2,
        -1,
        True,
    ),
    _power("inverse", -1.0, _inverse),
    _power("sqrt", 0.5, _sqrt),
    _power("inverse_squared", -2.0, _inverse_squared),
]
LINKS = {link.name: link for link in _LINKS}
