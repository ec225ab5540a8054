"""Fits a generalized model that has random effects, several linear predictors, or both."""

from dataclasses import replace

import numpy as np

from tildefit.models.basis import find_basis
from tildefit.models.degrees import SameDegrees
from tildefit.models.families import NegativeBinomial
from tildefit.models.fit import Component, Fit
from tildefit.models.mixed.effects import RandomEffects
from tildefit.models.mixed.estimates import term_estimates
from tildefit.models.mixed.laplace import LaplaceObjective, LaplacePoint
from tildefit.models.mixed.measures import measure, residual_variance
from tildefit.models.mixed.search import Minimum
from tildefit.models.mixed.solving import loose_directions, pose_generalized, solve_generalized
from tildefit.models.mixed.terms import unidentified
from tildefit.models.predictors import Block
from tildefit.models.sample import Sample
from tildefit.numerics import Floats

_QUADRATURE_POINTS = {1: 25, 2: 11, 3: 7}
"""By the number of effects in a group."""


def fit_generalized(sample: Sample) -> Fit:
    sample = _with_points(sample)
    objective, start = pose_generalized(sample)
    minimum = solve_generalized(objective, start, sample.spec.quadrature_points or 1)
    point, outcome, family = minimum.point, sample.outcome, sample.family
    mean, *others = components_of(sample, objective, minimum)
    linear = point.rows.predictors[0]
    if start:
        mean, linear = (
            replace(mean, kept=start.kept, aliased=start.aliased, separated=start.separated),
            start.linear.copy(),
        )
        linear[np.isfinite(linear)] = point.rows.predictors[0]
    if family.name == "ordinal":
        linear = linear - objective.likelihood.blocks[1].basis.to_model(
            point.others[objective.likelihood.blocks[1].span]
        ).sum() / (len(outcome.levels) - 1)
    if family.shape_kind:
        family = (
            family.with_shape(np.nan)
            if "dispersion" in sample.frame.sides
            else family.at_predictor(others[0].coefficients[0])
        )
        # A search for an infinite theta stops wherever the likelihood has become flat.
        if isinstance(family, NegativeBinomial) and family.shape > 1e6 * max(outcome.average, 1):
            family = family.with_shape(family.POISSON_THETA)

    count, effects = objective.likelihood.size + len(mean.kept) - objective.likelihood.blocks[0].basis.rank, None
    if sample.frame.random:
        structure = objective.structure
        effects = RandomEffects(
            objective.arrangement,
            term_estimates(objective.arrangement, objective, minimum, 1.0, minimum.changes),
            minimum.root,
            point.precision,
            structure.mix(minimum.root, point.rows.effects),
            structure.mix(minimum.root, objective.coupling(point)[1] @ minimum.others_root),
            outcome.count - len(mean.kept) - point.precision.explained.trace(),
            family.shape_power * others[0].root[0]
            if np.isfinite(family.shape) and family.shape_kind
            else np.zeros(mean.root.shape[1]),
            residual_variance(family, outcome),
        )
    fixed = (
        sample.frame.design.times(mean.coefficients) if np.isfinite(linear).all() and not mean.separated.size else None
    )
    statistics, pearson = measure(sample, family, effects, minimum.value, count, fixed, linear)
    if others and others[0].name == "dispersion" and others[0].separated.size:
        statistics = statistics.model_copy(update={"theta": None, "precision": None})
    return Fit(
        sample,
        family,
        mean.coefficients,
        mean.root,
        mean.root / np.sqrt(family.dispersion),
        mean.kept,
        mean.aliased,
        mean.separated,
        SameDegrees(np.inf),
        linear,
        statistics,
        pearson,
        max(minimum.steps, 1),
        effects,
        others,
    )


def components_of(sample: Sample, objective: LaplaceObjective, minimum: Minimum[LaplacePoint]) -> list[Component]:
    """The mean's first. An ordinal model's intercept is minus the mean threshold, and its thresholds are centred."""
    likelihood, point = objective.likelihood, minimum.point
    loose = np.zeros((likelihood.size, 0)) if sample.family.is_glm else loose_directions(objective, point)
    found = []
    for block in likelihood.blocks:
        basis, span = block.basis, block.span
        coefficients, root = basis.to_model(point.others[span]), basis.to_model(minimum.others_root[span])
        found.append(
            Component(block.name, coefficients, root, basis.kept, basis.null, _separated(sample, block, loose))
        )
    if sample.family.name != "ordinal":
        return found
    mean, gaps = found
    count, intercept = len(gaps.coefficients) + 1, np.eye(len(mean.coefficients))[0]
    centred, average = (np.eye(count) - 1 / count)[:, 1:], np.outer(intercept, np.full(count - 1, 1 / count))
    separated = np.hstack([mean.separated, -average @ gaps.separated])
    moves = np.hstack([np.zeros((count, mean.separated.shape[1])), centred @ gaps.separated])
    return [
        replace(
            mean,
            coefficients=mean.coefficients - average @ gaps.coefficients,
            root=mean.root - average @ gaps.root,
            separated=separated,
        ),
        Component(
            "threshold", centred @ gaps.coefficients, centred @ gaps.root, np.arange(count), np.zeros((count, 0)), moves
        ),
    ]


def _separated(sample: Sample, block: Block, loose: Floats) -> Floats:
    """The directions of a component's coefficients that move only rows which some loose direction moves."""
    basis = block.basis
    if not loose.size or not len(
        moved := np.flatnonzero(basis.design.row_norms(loose[block.span]) ** 2 > 1e-7 / basis.design.rows)
    ):
        return basis.null[:, :0]
    frame = sample.frame if block.name == "mean" else sample.frame.sides.get(block.name)
    design = frame.design.select(basis.kept) if frame else basis.design
    free = find_basis(design.take(np.delete(np.arange(design.rows), moved)), None).null
    return replace(basis, mix=None).to_model(free)


def _with_points(sample: Sample) -> Sample:
    if sample.spec.method != "agq":
        return sample
    size = sum(layout.width for layout in sample.plan.random)
    if len(sample.plan.groupings) > 1 or size not in _QUADRATURE_POINTS:
        raise unidentified("`agq` takes one grouping with up to three effects. Use `ml`, the Laplace approximation.")
    points = sample.spec.quadrature_points or _QUADRATURE_POINTS[size]
    return replace(sample, spec=sample.spec.model_copy(update={"quadrature_points": points}))
