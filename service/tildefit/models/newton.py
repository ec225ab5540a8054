"""Newton's method for a generalized linear model. One pass over the rows gives all that a step needs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tildefit.design.matrix import CrossProducts, padded_with_zero
from tildefit.models.basis import Basis
from tildefit.models.families import Family
from tildefit.models.outcome import Outcome
from tildefit.numerics import Floats, blocks, inverse_root
from tildefit.progress import report

_MOST_HALVINGS = 40


class Point(NamedTuple):
    coefficients: Floats
    linear: Floats
    deviance: float
    gradient: Floats
    hessian: Floats

    @property
    def is_usable(self) -> bool:
        return math.isfinite(self.deviance) and bool(np.isfinite(self.hessian).all())


@dataclass(frozen=True, eq=False)
class Likelihood:
    """As a function of the coefficients of a basis that was found under the outcome's weights."""

    basis: Basis
    offset: Floats | None
    outcome: Outcome
    family: Family

    def at(self, coefficients: Floats) -> Point:
        design, outcome, family = self.basis.design, self.outcome, self.family
        padded, gradient = padded_with_zero(coefficients), np.zeros(design.width + 1)
        linear, deviance = np.empty(design.rows), 0.0
        sums = None if family.is_linear else CrossProducts(design)
        for chunk in design.chunks():
            rows, y = chunk.rows, outcome.y[chunk.rows]
            linear[rows] = chunk.times(padded) if self.offset is None else chunk.times(padded) + self.offset[rows]
            mean = family.link.inverse(linear[rows])
            deviance += outcome.total(family.deviances(y, mean), rows)
            score, curvature, _ = family.derivatives(y, mean)
            chunk.add_transposed(outcome.weighted(score, rows), gradient)
            if sums:
                sums.add(chunk, outcome.weighted(curvature, rows))
        return Point(coefficients, linear, deviance, gradient[:-1], sums.gram() if sums else self.basis.gram)

    def information(self, linear: Floats) -> Floats:
        """Each row's working weight."""
        weights = np.empty(len(linear))
        for rows in blocks(len(linear)):
            weights[rows] = self.outcome.weighted(self.family.information(self.family.link.inverse(linear[rows])), rows)
        return weights

    @property
    def has_one_peak(self) -> bool:
        """Whether the log-likelihood is known to be concave."""
        family, link = self.family, self.family.link.name
        if not self.basis.rank:
            return True
        if link == "log":
            return family.name not in ("gaussian", "inverse_gaussian")
        return family.is_canonical or (link in ("probit", "cloglog") and family.measures == "shares")

    def starts(self) -> Iterator[Floats]:
        """Least squares on the response, linearised halfway to its average; on the average; and as R starts."""
        outcome, basis = self.outcome, self.basis
        if self.family.is_linear:
            y = outcome.y if self.offset is None else outcome.y - self.offset
            yield basis.solve(basis.design.transposed_times(outcome.weighted(y)))
        for share in (0.5, 0.0):
            yield basis.solve(basis.design.transposed_times(outcome.weighted(self._working(share))))
        weights = np.empty(len(outcome))
        working = self._working(0.999, weights)
        if (root := inverse_root(basis.design.gram(weights))) is not None:
            yield root @ (basis.design.transposed_times(weights * working) @ root)

    def _working(self, share: float, weights: Floats | None = None) -> Floats:
        """The working response at a blend of each response with their average. Fills `weights`, if given."""
        outcome, link = self.outcome, self.family.link
        low, high = 0.0 if link.name != "identity" else self.family.bounds[0], self.family.bounds[1]
        high = 1.0 if link.is_probability else high
        centre = outcome.average
        if centre < 0 and link.name == "inverse":
            low, high = -np.inf, 0.0
        elif not low < centre < high:
            centre = 0.5 if high == 1 else float(np.abs(outcome.y).mean()) or 0.5
        working = np.empty(len(outcome))
        for rows in blocks(len(outcome)):
            y = outcome.y[rows].clip(low, high)
            mean = link.inverse(link.of(share * y + (1 - share) * centre))
            working[rows] = mean.linear + (share > 0) * (y - mean.value) / mean.slope
            if weights is not None:
                weights[rows] = outcome.weighted(self.family.information(mean), rows)
        if self.offset is not None:
            working -= self.offset
        return working


class Ascent:
    """Climbs a likelihood, a step at a time."""

    def __init__(self, likelihood: Likelihood, start: Point) -> None:
        self.likelihood, self.point = likelihood, start
        self.steps, self.converged, self.stuck = 0, False, False
        self.direction = np.zeros(len(start.coefficients))
        self._gain = np.inf
        weights = likelihood.outcome.weights
        self._least_weight = 1.0 if weights is None else float(weights.min(initial=1e300))
        # A log or a logit near zero is known no better than one near 1, so no coefficient counts as smaller.
        is_pure_number = likelihood.family.link.toward_zero < 0
        self._floors = likelihood.outcome.total_weight / likelihood.basis.gram.diagonal() if is_pure_number else 0.0

    def climb(self, most_steps: int) -> None:
        for _ in range(most_steps):
            self.direction = self._newton_direction()
            gain = float(self.direction @ self.point.gradient)
            if self._is_negligible(gain):
                self.point = self.point._replace(coefficients=self.point.coefficients + self.direction)
                self.converged = True
                return
            self._gain, self.steps = gain, self.steps + 1
            report("iterations", self.steps)
            for halvings in range(_MOST_HALVINGS):
                trial = self.likelihood.at(self.point.coefficients + self.direction / 2**halvings)
                if trial.is_usable and (trial.deviance < self.point.deviance or self._levels_off(trial, gain)):
                    self.point = trial
                    break
            else:
                self.stuck = True
                return

    def _levels_off(self, trial: Point, gain: float) -> bool:
        """Near the top, rounding in the deviance is larger than the gain, but the slope keeps its digits."""
        near = self._scale() + 1e14 * self._noise()
        is_level = abs(self.direction @ trial.gradient) < 0.9 * gain
        return bool(is_level and gain < near and trial.deviance < self.point.deviance + near)

    def _noise(self) -> float:
        """The gain that rounding in the linear predictor makes."""
        squares = np.square(self.point.coefficients) + self._floors
        return 1e-29 * float(squares @ np.abs(self.point.hessian.diagonal()))

    def _scale(self) -> float:
        """The dispersion, roughly. A gain of this size is a step of one standard error."""
        if self.likelihood.family.shape_kind != "dispersion":
            return min(self.likelihood.outcome.total_weight / max(len(self.point.linear), 1), 1.0)
        return abs(self.point.deviance) / max(len(self.point.linear), 1)

    def _newton_direction(self) -> Floats:
        point, likelihood = self.point, self.likelihood
        if likelihood.family.is_linear:
            return likelihood.basis.solve(point.gradient)
        root, hessian = inverse_root(point.hessian), point.hessian
        if root is None and not likelihood.family.is_canonical:
            root = inverse_root(hessian := likelihood.basis.design.gram(likelihood.information(point.linear)))
        if root is None:  # some weights have all but vanished, as they do under separation
            root = inverse_root(hessian + np.diag(1e-12 * hessian.diagonal() + 1e-300))
        return np.full(len(hessian), np.nan) if root is None else root @ (point.gradient @ root)

    def _is_negligible(self, gain: float) -> bool:
        point, likelihood, noise = self.point, self.likelihood, self._noise()
        stalled = self._gain / 2 < gain < 1e-8 * self._scale() + 1e4 * noise
        if not (gain <= 1e-16 * max(len(point.linear), 10) * self._scale() + noise or stalled):
            return False
        if not likelihood.family.link.toward_zero:
            return True
        # On the way to an infinite estimate the gain fades, but the steps do not.
        moved = self.direction @ likelihood.basis.gram @ self.direction
        if likelihood.family.link.toward_zero > 0:
            return bool(moved <= 1e-10 * (point.coefficients @ likelihood.basis.gram @ point.coefficients))
        return bool(moved <= 1e-5 * self._least_weight + 1e-20 * likelihood.outcome.total_weight)
