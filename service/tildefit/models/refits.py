"""Fits a model again, to other columns or another response, for its peak alone."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from tildefit.design.plan import Frame
from tildefit.errors import Problem
from tildefit.models.basis import find_basis
from tildefit.models.fit import Fit
from tildefit.models.fitting import fit_sample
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
from tildefit.models.mixed.terms import arrange
from tildefit.models.sample import Sample
from tildefit.numerics import Floats


class Peak(NamedTuple):
    coefficients: Floats
    """NaN where one is separated."""
    covariance: Floats
    """Of the random effects, term by term."""
    shape: float
    value: float
    """Minus twice the log-likelihood."""
    whole: Fit | None = None
    """Where the model has further predictors or a residual structure, the fit that has their estimates."""


def is_plain_glm(fit: Fit) -> bool:
    """It has one predictor and independent rows, and so a deviance and residual degrees of freedom."""
    return fit.family.is_glm and not (fit.random or fit.residual)


def deviance_with(fit: Fit, frame: Frame) -> tuple[float, int]:
    """The least deviance with other fixed designs or offsets on the same rows, and a count of its coefficients.

    Differences between two such deviances, over the dispersion for a plain GLM, are likelihood-ratio statistics.
    A negative binomial GLM keeps its theta, as in R. Any other model is fitted anew by ML.
    """
    if is_plain_glm(fit):
        solution = solve_glm(frame, fit.sample.outcome, fit.family)
        return solution.deviance, len(solution.kept)
    sample = replace(fit.sample, frame=frame)
    if fit.family.is_linear:
        linear = pose_linear(sample, fit.random.arrangement if fit.random else arrange(sample), restricted=False)
        return solve_linear(linear, errors=False).value, linear.basis.rank
    objective, start = pose_generalized(sample)
    value = solve_generalized(objective, start, fit.spec.quadrature_points or 1, errors=False).value
    return value, len(start.kept) if start else coefficient_count(fit, frame)


def coefficient_count(fit: Fit, frame: Frame) -> int:
    """Of the formulas' columns that are not aliased."""
    mean, *sides = (find_basis(part.design, None).rank for part in (frame, *frame.sides.values()))
    return mean * (len(fit.sample.outcome.levels) - 1 if fit.family.name == "multinomial" else 1) + sum(sides)


def greatest_log_likelihood(fit: Fit) -> float | None:
    """A gamma GLM reports R's, whose dispersion is not the likeliest. That gap would pass for evidence in a test."""
    if fit.family.name != "gamma" or not is_plain_glm(fit):
        return fit.statistics.log_likelihood
    return -solve_generalized(*pose_generalized(fit.sample), errors=False).value / 2


class Refits:
    """Fits of one model to drawn responses, by the fit's own method. Each may raise a Problem."""

    def __init__(self, fit: Fit) -> None:
        self.fit, self._linear = fit, None
        self._effects = original_effects(fit.random.arrangement) if fit.random else np.zeros((0, 0))
        if fit.random and fit.family.is_linear and not fit.residual:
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
        if fit.residual or not fit.family.is_glm or fit.plan.formula.curve:
            return _whole_peak(sample)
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


def _whole_peak(sample: Sample) -> Peak:
    if len(sample.outcome.levels) > len(np.unique(sample.outcome.y)):
        raise Problem("invalid_response", "A level of the response was not drawn.")
    fit = fit_sample(sample)
    covariance = block_diag(np.zeros((0, 0)), *(term.covariance for term in (fit.random.terms if fit.random else ())))
    value = -2 * (fit.statistics.log_likelihood or np.nan)
    return Peak(fit.coefficients, covariance, (fit.statistics.sigma or np.nan) ** 2, value, fit)
