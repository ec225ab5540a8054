"""Fits a model with random effects."""

from dataclasses import replace

import numpy as np

from tildefit.models.degrees import Degrees, SameDegrees
from tildefit.models.families import NegativeBinomial
from tildefit.models.fit import Fit
from tildefit.models.mixed import degrees
from tildefit.models.mixed.effects import RandomEffects, TermEstimate
from tildefit.models.mixed.measures import measure
from tildefit.models.mixed.objective import AnyPoint, Objective
from tildefit.models.mixed.scoring import scoring_step
from tildefit.models.mixed.search import Minimum
from tildefit.models.mixed.solving import pose_generalized, pose_linear, solve_generalized, solve_linear
from tildefit.models.mixed.terms import Arrangement, arrange, unidentified
from tildefit.models.sample import Sample
from tildefit.numerics import Floats, row_lengths

_QUADRATURE_POINTS = {1: 25, 2: 11, 3: 7}
"""By the number of effects in a group."""


def fit_mixed(sample: Sample) -> Fit:
    return _fit_linear(sample) if sample.family.is_linear else _fit_generalized(_with_points(sample))


def _fit_linear(sample: Sample) -> Fit:
    frame, outcome, spec = sample.frame, sample.outcome, sample.spec
    arrangement = arrange(sample)
    objective = pose_linear(sample, arrangement, spec.method == "reml")
    structure, basis = arrangement.structure, objective.basis
    strata = degrees.between_within(sample, basis.kept) if spec.df_method == "between_within" else None
    minimum = solve_linear(objective)
    point, sigma = minimum.point, np.sqrt(objective.variance(minimum.point))
    plain = basis.to_model(objective.coefficient_root(point))
    errors, scale_errors = degrees.satterthwaite_errors(objective, minimum)
    inflation, df = np.eye(basis.rank), SameDegrees(np.inf)
    tests: Degrees = degrees.Satterthwaite(plain, errors) if spec.df_method == "satterthwaite" else strata or df
    if spec.df_method == "kenward_roger":
        errors, inflation = degrees.kenward_roger_errors(objective, minimum)
        tests = degrees.KenwardRoger(plain, errors)
    elif strata and spec.method == "ml":
        inflation *= np.sqrt(outcome.count / (outcome.count - basis.rank))

    moved = structure.mix(sigma * minimum.root, point.modes)
    changes = np.concatenate([minimum.changes, np.zeros((1, *point.root.shape))])
    changes += scale_errors[:, None, None] * np.eye(len(point.root))
    effects = RandomEffects(
        arrangement,
        _term_estimates(arrangement, objective, minimum, sigma, changes),
        sigma * minimum.root,
        point.precision,
        moved[:, -1:].copy(),
        moved[:, :-1] @ inflation,
        outcome.count - basis.rank - objective.determinant_slope(point).trace(),
        scale_errors,
    )
    coefficients = objective.coefficients(point)
    fixed = basis.design.times(coefficients) + (0 if frame.offset is None else frame.offset)
    linear = fixed + structure.times(effects.shifts, slice(0, frame.rows))
    family = sample.family.with_shape(sigma**2)
    statistics, pearson = measure(sample, family, effects, minimum.value, basis.rank, fixed, linear)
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
        minimum.steps,
        effects,
    )


def _fit_generalized(sample: Sample) -> Fit:
    objective, start = pose_generalized(sample)
    arrangement, structure, basis = objective.arrangement, objective.structure, objective.basis
    minimum = solve_generalized(objective, start, sample.spec.quadrature_points or 1)
    point, root = minimum.point, minimum.others_root[: basis.rank]
    family = point.rows.family
    # A search for an infinite theta stops wherever the likelihood has become flat.
    if isinstance(family, NegativeBinomial) and family.shape > 1e6 * max(sample.outcome.average, 1):
        family = family.with_shape(family.POISSON_THETA)
    effects = RandomEffects(
        arrangement,
        _term_estimates(arrangement, objective, minimum, 1.0, minimum.changes),
        minimum.root,
        point.precision,
        structure.mix(minimum.root, point.rows.effects),
        structure.mix(minimum.root, objective.coupling(point)[1] @ root),
        sample.outcome.count - len(start.kept) - point.precision.explained.trace(),
        minimum.others_root[-1] if family.shape_kind else np.zeros(root.shape[1]),
    )
    linear = start.linear.copy()
    linear[np.isfinite(linear)] = point.rows.linear
    fixed = basis.design.times(point.others[: basis.rank])
    statistics, pearson = measure(sample, family, effects, minimum.value, len(start.kept), fixed, linear)
    return Fit(
        sample,
        family,
        basis.to_model(point.others[: basis.rank]),
        basis.to_model(root),
        basis.to_model(root) / np.sqrt(family.dispersion),
        start.kept,
        start.aliased,
        start.separated,
        SameDegrees(np.inf),
        linear,
        statistics,
        pearson,
        minimum.steps,
        effects,
    )


def _with_points(sample: Sample) -> Sample:
    if sample.spec.method != "agq":
        return sample
    size = sum(layout.width for layout in sample.plan.random)
    if len(sample.plan.groupings) > 1 or size not in _QUADRATURE_POINTS:
        raise unidentified("`agq` takes one grouping with up to three effects. Use `ml`, the Laplace approximation.")
    points = sample.spec.quadrature_points or _QUADRATURE_POINTS[size]
    return replace(sample, spec=sample.spec.model_copy(update={"quadrature_points": points}))


def _term_estimates(
    arrangement: Arrangement, objective: Objective[AnyPoint], minimum: Minimum[AnyPoint], scale: float, changes: Floats
) -> list[TermEstimate]:
    structure, terms, step = arrangement.structure, [], None
    if len(minimum.live) > 1:
        step = scoring_step(structure, minimum.point, objective.information(minimum.point))
    for whitening, squares, span in zip(arrangement.whitenings, arrangement.squares, structure.spans, strict=True):
        known = np.ones(whitening.shape, bool)
        if step and step.redundant.size:
            frame, free = whitening @ step.frame[span, span], structure.blocks.matrices(step.redundant)
            moves = frame @ (free / np.abs(free).max(axis=(1, 2), keepdims=True))[:, span, span] @ frame.T
            known = (np.abs(moves) < 1e-3 * row_lengths(frame) * row_lengths(frame)[:, None]).all(axis=0)
        root = scale * whitening @ minimum.point.root[span, span]
        terms.append(TermEstimate(root[:, minimum.live[span]], root @ changes[:, span, span] @ root.T, known, squares))
    return terms
