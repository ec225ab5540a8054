"""Profiles of the likelihood of a model with random effects, several predictors or a residual structure.

A quantity is held near a target by a quadratic penalty. Wherever the penalised minimum lands, it is the best fit
with the quantity at that value, so it lies exactly on the profile, and the usual search finds it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from tildefit.models.fit import Fit
from tildefit.models.mixed.generalized import components_of
from tildefit.models.mixed.laplace import LaplaceObjective, LaplacePoint
from tildefit.models.mixed.linear import LinearPoint
from tildefit.models.mixed.objective import Objective, Point
from tildefit.models.mixed.quadrature import QuadratureObjective
from tildefit.models.mixed.search import Minimum, Search
from tildefit.models.mixed.solving import (
    not_converged,
    original_effects,
    pose_generalized,
    pose_linear,
    solve_generalized,
    solve_linear,
)
from tildefit.models.mixed.structure import Structure
from tildefit.models.mixed.terms import Arrangement, arrange
from tildefit.models.mixed.unscaled import UnscaledObjective
from tildefit.models.predictors import row_likelihood
from tildefit.models.profiles import Profile
from tildefit.numerics import Floats

_STIFFNESS = 30.0
"""The penalty for missing the target by a standard error."""


class Measured(NamedTuple):
    value: float
    slope: Floats
    """In D, where the covariance changes by Λ D Λ'."""
    others_slope: Floats


Quantity = Callable[[Floats, Floats], Measured]
"""Of Λ and the other parameters."""


@dataclass(eq=False)
class _Held:
    inner: Objective[Any]
    structure: Structure
    quantity: Quantity
    target: float
    stiffness: float

    def at(self, root: Floats, others: Floats, near: Point | None, gain: float) -> Point | None:
        if not (point := self.inner.at(root, others, near, gain)):
            return None
        value, slope, others_slope = self.quantity(root, others)
        pull = 2 * self.stiffness * (value - self.target)
        point.value += pull * (value - self.target) / 2
        point.slope, point.others_slope = point.slope + pull * slope, point.others_slope + pull * others_slope
        return point

    def information(self, point: Point) -> Floats:
        slope = self.structure.blocks.parameters(self.quantity(point.root, point.others).slope)
        return self.inner.information(point) + 2 * self.stiffness * np.outer(slope, slope)

    def others_root(self, point: Point) -> Floats:
        root = self.inner.others_root(point)
        slope = self.quantity(point.root, point.others).others_slope @ root
        return (
            root @ np.linalg.inv(np.linalg.cholesky(np.eye(len(slope)) + 2 * self.stiffness * np.outer(slope, slope))).T
        )


class Profiles:
    """By ML, whatever the fit's method. For a linear model the Laplace approximation is exact."""

    def __init__(self, fit: Fit) -> None:
        self.objective: Objective[Any]
        self.peak: Minimum[Any]
        arrangement = fit.random.arrangement if fit.random else arrange(fit.sample)
        if fit.residual:
            self.objective, self.peak = _structured_peak(fit, arrangement)
        elif fit.family.is_linear:
            self.objective, self.peak = _linear_peak(fit)
        else:
            laplace, start = pose_generalized(fit.sample, arrangement)
            arrangement = laplace.arrangement
            self.peak = solve_generalized(laplace, start, points := fit.spec.quadrature_points or 1)
            self.objective = QuadratureObjective(laplace, points) if points > 1 else laplace
        self._effects = original_effects(arrangement)

    def weights(self, fit: Fit) -> Fit:
        """The fit with, in place of each coefficient's errors, its weights on the parameters of the search."""
        assert isinstance(self.objective, LaplaceObjective)
        unit = replace(self.peak, others_root=np.eye(len(self.peak.point.others)))
        mean, *others = components_of(fit.sample, self.objective, unit)
        return replace(fit, root=mean.root, others=others)

    def likeliest(self, fit: Fit) -> Fit:
        """A fit with a residual structure, with the coefficients at the peak in place of REML's."""
        assert isinstance(self.objective, UnscaledObjective)
        linear = self.objective.profiled
        return replace(fit, coefficients=linear.basis.to_model(linear.coefficients(self.peak.point)))

    def combination(self, weights: Floats, origin: float = 0.0) -> Quantity:
        return lambda root, others: Measured(origin + float(weights @ others), 0 * root, weights)

    def std_dev(self, effect: int) -> Quantity:
        def measure(root: Floats, others: Floats) -> Measured:
            value = float(np.linalg.norm(line := self._effects[effect] @ root))
            return Measured(value, np.outer(line, line) / (2 * value), 0 * others)

        return measure

    def correlation(self, effect: int, other: int) -> Quantity:
        def measure(root: Floats, others: Floats) -> Measured:
            a, b = (line / np.linalg.norm(line) for line in self._effects[[effect, other]] @ root)
            slope = np.outer(a, b) + np.outer(b, a) - (a @ b) * (np.outer(a, a) + np.outer(b, b))
            return Measured(float(a @ b), slope / 2, 0 * others)

        return measure

    def of(self, quantity: Quantity) -> tuple[Profile, float, float]:
        """The quantity's profile, its estimate, and about its standard error."""
        peak, structure = self.peak, self.objective.structure
        estimate, slope, others_slope = quantity(peak.point.root, peak.point.others)
        by_covariance = (peak.changes * slope).sum(axis=(1, 2)) if structure.size else 0.0
        error = float(np.linalg.norm(by_covariance + others_slope @ peak.others_root))
        if slope.any() and not peak.live.all():  # on the boundary, see how far a variance just past zero moves it
            reliability = peak.point.precision.explained.diagonal() / np.sqrt(structure.levels)
            lifted = peak.point.root * np.where(peak.live, 1, np.abs(reliability) ** -0.5)
            error = max(error, abs(quantity(lifted, peak.point.others).value - estimate))
        visited = {estimate: peak.point}

        def profile(target: float) -> tuple[float, float]:
            held = _Held(self.objective, structure, quantity, target, _STIFFNESS / error**2)
            for _, start in sorted(visited.items(), key=lambda item: abs(item[0] - target))[:2]:
                point = held.at(start.root, start.others, start, 0.0)
                if point and (found := Search(held, point).run(errors=False)):
                    visited[target], value = found.point, quantity(found.point.root, found.point.others).value
                    return value, found.point.value - held.stiffness * (value - target) ** 2 - peak.value
            raise not_converged()

        return profile, estimate, error


def _structured_peak(fit: Fit, arrangement: Arrangement) -> tuple[UnscaledObjective, Minimum[LinearPoint]]:
    linear = pose_linear(fit.sample, arrangement, False)
    found, objective = solve_linear(linear, False), UnscaledObjective(linear)
    sigma = np.sqrt(linear.variance(found.point))
    point = objective.at(sigma * found.point.root, np.append(found.point.others, np.log(sigma)))
    if not point or not (peak := Search(objective, point, found.live).run(scoring=False)):
        raise not_converged()
    return objective, peak


def _linear_peak(fit: Fit) -> tuple[LaplaceObjective, Minimum[LaplacePoint]]:
    """With the fit's own fixed part taken off the response, so that a large mean costs no digits."""
    assert fit.random
    frame, outcome, arrangement = fit.sample.frame, fit.sample.outcome, fit.random.arrangement
    outcome = replace(outcome, y=outcome.y - frame.linear(fit.coefficients))
    linear = pose_linear(replace(fit.sample, frame=replace(frame, offset=None), outcome=outcome), arrangement, False)
    found = solve_linear(linear, False)
    objective = LaplaceObjective(arrangement, row_likelihood(replace(frame, offset=None), outcome, fit.family))
    variance = linear.variance(found.point)
    others = np.append(linear.coefficients(found.point), np.log(variance) / 2)
    point = objective.at(np.sqrt(variance) * found.point.root, others, None, 0.0)
    if not point or not (peak := Search(objective, point, found.live).run(scoring=False)):
        raise not_converged()
    return objective, peak
