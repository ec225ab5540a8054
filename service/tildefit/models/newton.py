"""Newton's method for a generalized linear model. One pass over the rows gives all that a step needs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tildefit.design.matrix import CrossProducts, padded_with_zero
from tildefit.models.basis import Basis
from tildefit.models.families import Family
from tildefit.models.outcome import Outcome
from tildefit.numerics import Floats, blocks, inverse_root

_MOST_HALVINGS = 40


class Point(NamedTuple):
    coefficients: Floats
    linear: Floats
    deviance: float
    gradient: Floats
    hessian: Floats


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

    def starts(self) -> Iterator[Floats]:
        """Least squares on the linearised response, halfway to its average; failing that, on the average."""
        outcome, link, design = self.outcome, self.family.link, self.basis.design
        low, high = 0.0 if link.name != "identity" else self.family.bounds[0], self.family.bounds[1]
        high = 1.0 if link.is_probability else high
        centre = outcome.average
        if not low < centre < high and not (centre < 0 and link.name == "inverse"):
            centre = 0.5 if high == 1 else float(np.abs(outcome.y).mean()) or 0.5
        low, high = (-np.inf, 0.0) if centre < 0 and link.name == "inverse" else (low, high)
        if self.family.is_linear:
            y = outcome.y if self.offset is None else outcome.y - self.offset
            yield self.basis.solve(design.transposed_times(outcome.weighted(y)))
        for share in (0.5, 0.0):
            working = np.empty(len(outcome))
            for rows in blocks(len(outcome)):
                y = outcome.y[rows].clip(low, high)
                mean = link.inverse(link.of(share * y + (1 - share) * centre))
                working[rows] = mean.linear + 2 * share * (y - mean.value) / mean.slope
            if self.offset is not None:
                working -= self.offset
            yield self.basis.solve(design.transposed_times(outcome.weighted(working)))


class Ascent:
    """Climbs a likelihood, a step at a time."""

    def __init__(self, likelihood: Likelihood, start: Point) -> None:
        self.likelihood, self.point = likelihood, start
        self.steps, self.converged, self.stuck = 0, False, False
        self.direction = np.zeros(len(start.coefficients))
        self._gain = np.inf
        weights = likelihood.outcome.weights
        self._least_weight = 1.0 if weights is None else float(weights.min(initial=1e300))

    def climb(self, most_steps: int) -> None:
        for _ in range(most_steps):
            self.direction = self._newton_direction()
            gain = float(self.direction @ self.point.gradient)
            if self._is_negligible(gain):
                self.point = self.point._replace(coefficients=self.point.coefficients + self.direction)
                self.converged = True
                return
            self._gain, self.steps = gain, self.steps + 1
            for halvings in range(_MOST_HALVINGS):
                trial = self.likelihood.at(self.point.coefficients + self.direction / 2**halvings)
                # Near the top, rounding in the deviance is larger than the gain.
                slack = 1e-7 * self._scale() * len(trial.linear) * (halvings == 0 and gain < self._scale())
                if trial.deviance < self.point.deviance + slack and np.isfinite(trial.hessian).all():
                    self.point = trial
                    break
            else:
                self.stuck = True
                return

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
        point, likelihood = self.point, self.likelihood
        noise = 1e-29 * (np.square(point.coefficients) @ np.abs(point.hessian.diagonal()))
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
