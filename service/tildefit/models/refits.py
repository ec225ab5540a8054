"""Fits a model again, to other columns or another response, for its peak alone."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tildefit.design.plan import Frame
from tildefit.models.fit import Fit
from tildefit.models.fixed import likeliest, solve_fixed
from tildefit.models.glm import solve_glm
from tildefit.models.mixed.linear import NO_OTHERS
from tildefit.models.mixed.solving import (
    original_effects,
    pose_generalized,
    pose_linear,
    solve_generalized,
    solve_linear,
)
from tildefit.numerics import Floats


class Peak(NamedTuple):
    coefficients: Floats
    """NaN where one is separated."""
    covariance: Floats
    """Of the random effects, term by term."""
    shape: float
    value: float
    """Minus twice the log-likelihood."""


def deviance_with(fit: Fit, frame: Frame) -> tuple[float, int]:
    """The least deviance with another fixed design or offset on the same rows, and that design's rank.

    Differences between two such deviances, over the dispersion where there are no random effects, are
    likelihood-ratio statistics. A negative binomial GLM keeps its theta, as in R; a mixed model is fitted by ML.
    """
    if not fit.random:
        solution = solve_glm(frame, fit.sample.outcome, fit.family)
        return solution.deviance, len(solution.kept)
    sample = replace(fit.sample, frame=frame)
    if fit.family.is_linear:
        linear = pose_linear(sample, fit.random.arrangement, restricted=False)
        return solve_linear(linear, errors=False).value, linear.basis.rank
    objective, start = pose_generalized(sample)
    return solve_generalized(objective, start, fit.spec.quadrature_points or 1, errors=False).value, len(
        start.kept
    ) if start else objective.likelihood.blocks[0].basis.rank


class Refits:
    """Fits of one model to drawn responses, by the fit's own method. Each may raise a Problem."""

    def __init__(self, fit: Fit) -> None:
        self.fit, self._linear = fit, None
        self._effects = original_effects(fit.random.arrangement) if fit.random else np.zeros((0, 0))
        if fit.random and fit.family.is_linear:
            self._linear = pose_linear(fit.sample, fit.random.arrangement, fit.spec.method == "reml")
            # A search cannot start on the boundary.
            covariance, outcome = fit.random.root @ fit.random.root.T / fit.family.dispersion, fit.sample.outcome
            self._start = np.linalg.cholesky(
                covariance + np.diag(0.01 * self._linear.structure.levels / outcome.total_weight)
            )

    def of(self, y: Floats) -> Peak:
        fit, sample = self.fit, self.fit.sample
        if self._linear:
            linear = self._linear.with_response(y if sample.frame.offset is None else y - sample.frame.offset)
            found = solve_linear(linear, errors=False, near=(self._start, NO_OTHERS))
            variance, coefficients = (
                linear.variance(found.point),
                linear.basis.to_model(linear.coefficients(found.point)),
            )
            return Peak(coefficients, self._covariance(found.root) * variance, variance, found.value)
        sample = replace(sample, outcome=replace(sample.outcome, y=y))
        if fit.random:
            objective, start = pose_generalized(sample, fit.random.arrangement)
            minimum = solve_generalized(objective, start, fit.spec.quadrature_points or 1, errors=False)
            assert start
            solution, (_, basis, span), others = start, objective.likelihood.blocks[0], minimum.point.others
            shape = fit.family.at_predictor(others[-1]).shape if fit.family.shape_kind else 1.0
            peak = Peak(basis.to_model(others[span]), self._covariance(minimum.root), shape, minimum.value)
        else:
            solution = solve_fixed(sample)
            shape = solution.deviance / (sample.outcome.count - len(solution.kept))
            value = -2 * likeliest(solution.family, sample, solution.deviance)
            peak = Peak(solution.coefficients, self._effects, shape, value)
        return peak._replace(coefficients=np.where(solution.separated.any(axis=1), np.nan, peak.coefficients))

    def _covariance(self, root: Floats) -> Floats:
        root = self._effects @ root
        return root @ root.T
