"""Fits a linear model that has random effects, a residual structure, or both."""

from dataclasses import replace

import numpy as np

from tildefit.models.degrees import Degrees, SameDegrees
from tildefit.models.dependence import ResidualFit
from tildefit.models.fit import Fit
from tildefit.models.mixed import degrees
from tildefit.models.mixed.effects import RandomEffects
from tildefit.models.mixed.estimates import term_estimates
from tildefit.models.mixed.measures import measure, residual_variance
from tildefit.models.mixed.solving import pose_linear, solve_linear
from tildefit.models.mixed.terms import Arrangement, arrange
from tildefit.models.sample import Sample


def fit_gaussian(sample: Sample, arrangement: Arrangement | None = None) -> Fit:
    frame, outcome, spec, arrangement = sample.frame, sample.outcome, sample.spec, arrangement or arrange(sample)
    objective = pose_linear(sample, arrangement, spec.method == "reml")
    structure, basis = arrangement.structure, objective.basis
    tests: Degrees = SameDegrees(np.inf)
    if spec.df_method == "between_within":
        tests = degrees.between_within(sample, basis.kept) if frame.random else SameDegrees(outcome.count - basis.rank)
    minimum = solve_linear(objective)
    point, sigma = minimum.point, np.sqrt(objective.variance(minimum.point))
    plain, inflation = basis.to_model(objective.coefficient_root(point)), np.eye(basis.rank)
    errors, scale_errors = degrees.satterthwaite_errors(objective, minimum)
    if spec.df_method == "satterthwaite":
        tests = degrees.Satterthwaite(plain, errors)
    elif spec.df_method == "kenward_roger":
        errors, inflation = degrees.kenward_roger_errors(objective, minimum)
        tests = degrees.KenwardRoger(plain, errors)
    if spec.method == "pql" or (spec.method == "ml" and (sample.dependence or spec.df_method == "between_within")):
        inflation *= np.sqrt(outcome.count / (outcome.count - basis.rank))  # as nlme does

    family, coefficients = sample.family.with_shape(sigma**2), objective.coefficients(point)
    linear = fixed = basis.design.times(coefficients) + (0 if frame.offset is None else frame.offset)
    residual = effects = None
    reference = 0.0
    if sample.dependence:
        residual = ResidualFit(point.others, np.pad(minimum.others_root, ((0, 0), (0, 1))), scale_errors)
        shares = np.exp(-2 * sample.dependence.log_deviations(point.others)) * np.ones(frame.rows)
        outcome = replace(outcome, precision=shares if outcome.precision is None else shares * outcome.precision)
        if spread := sample.dependence.spread:
            reference = -float(spread.centre @ point.others[: len(spread.centre)])
    if frame.random:
        moved = structure.mix(sigma * minimum.root, point.modes)
        changes = np.concatenate([minimum.changes, np.zeros((1, *point.root.shape))])
        changes += scale_errors[:, None, None] * np.eye(len(point.root))
        effects = RandomEffects(
            arrangement,
            term_estimates(arrangement, objective, minimum, sigma, changes),
            sigma * minimum.root,
            point.precision,
            moved[:, -1:].copy(),
            moved[:, :-1] @ inflation,
            outcome.count - basis.rank - objective.determinant_slope(point).trace(),
            scale_errors,
            residual_variance(family, outcome),
        )
        linear = fixed + structure.times(effects.shifts, slice(0, frame.rows))
    count = basis.rank + 1 + len(point.others)
    statistics, pearson = measure(
        replace(sample, outcome=outcome), family, effects, minimum.value, count, fixed, linear
    )
    if sample.dependence:  # nlme's sigma is where the variance function is 1
        statistics.sigma = float(sigma * np.exp(reference))
        statistics.dispersion = statistics.sigma**2
        statistics.df_residual = statistics.df_residual if frame.random else outcome.count - basis.rank
    return Fit(
        sample,
        family,
        basis.to_model(coefficients),
        sigma * plain @ inflation,
        plain,
        basis.kept,
        basis.null,
        basis.null[:, :0],
        tests,
        linear,
        statistics,
        pearson,
        max(minimum.steps, 1),
        effects,
        residual=residual,
    )
