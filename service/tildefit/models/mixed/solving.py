"""Where the search starts, and which of its answers stands."""

import numpy as np

from tildefit.errors import Problem
from tildefit.models.basis import find_basis
from tildefit.models.families import NegativeBinomial, Poisson
from tildefit.models.glm import Solution, solve_glm
from tildefit.models.mixed.laplace import LaplaceObjective, LaplacePoint
from tildefit.models.mixed.linear import LinearObjective, LinearPoint
from tildefit.models.mixed.objective import AnyPoint, Objective
from tildefit.models.mixed.quadrature import QuadratureObjective
from tildefit.models.mixed.search import Minimum, Search
from tildefit.models.mixed.terms import Arrangement, arrange, unidentified
from tildefit.models.sample import Sample
from tildefit.numerics import Floats, inverse_root

_FEW_LEVELS = 30
"""With no more than this many levels for each effect, a peak on the boundary may not be the only one."""


def pose_linear(sample: Sample, arrangement: Arrangement, restricted: bool) -> LinearObjective:
    frame, outcome = sample.frame, sample.outcome
    objective = LinearObjective(arrangement.structure, find_basis(frame.design, outcome.weights), outcome, restricted)
    return objective.with_response(outcome.y if frame.offset is None else outcome.y - frame.offset)


def pose_generalized(sample: Sample, arrangement: Arrangement | None = None) -> tuple[LaplaceObjective, Solution]:
    """Also gives the fit without random effects. Rows that it separates add nothing, and are left out."""
    frame, outcome, family = sample.frame, sample.outcome, sample.family
    arrangement = arrangement or arrange(sample)
    start = solve_glm(frame, outcome, Poisson(family.link) if isinstance(family, NegativeBinomial) else family)
    if not len(rest := np.flatnonzero(np.isfinite(start.linear))):
        raise unidentified("The fixed effects predict every row perfectly, so no variance is left to estimate.")
    if len(rest) < frame.rows or arrangement.structure.values.shape[1] < frame.rows:
        arrangement, frame, outcome = arrange(sample, rest), frame.take(rest), outcome.take(rest)
    return LaplaceObjective(
        arrangement, find_basis(frame.design, outcome.weights), frame.offset, outcome, family
    ), start


def original_effects(arrangement: Arrangement) -> Floats:
    """The formula's effects, term by term, as combinations of the structure's."""
    identity, pairs = (
        np.eye(len(arrangement.structure.values)),
        zip(arrangement.whitenings, arrangement.structure.spans, strict=True),
    )
    return np.vstack([whitening @ identity[span] for whitening, span in pairs])


def solve_linear(objective: LinearObjective, errors: bool = True, near: Floats | None = None) -> Minimum[LinearPoint]:
    """`near` is Λ of the fit that the response was drawn from. Among such fits, a hundredth of an error is nothing."""
    outcome, size = objective.outcome, len(objective.structure.values)
    if near is not None and (point := objective.at(near)) and (found := Search(objective, point, gain=1e-4).run(False)):
        return found
    if not (first := objective.at(np.sqrt(0.3 * outcome.count / outcome.total_weight) * np.eye(size))):
        raise _no_residual_variance()
    left = objective.determinant_slope(first) - 1e-8 * first.precision.explained
    if objective.restricted and inverse_root(left) is None:
        raise unidentified(
            "The fixed effects already fit, level by level, what a random effect would, so its variance cannot be "
            "estimated. Keep a grouping among the fixed terms or the random ones, not both, or drop a random slope."
        )
    best, reached = _lowest(objective, first, errors)
    if reached.noise > 1e-4:
        raise _no_residual_variance()
    if not best:
        raise not_converged()
    return best


def solve_generalized(
    objective: LaplaceObjective, start: Solution, points: int = 1, errors: bool = True
) -> Minimum[LaplacePoint]:
    """`start` is the fit without random effects."""
    basis, outcome, family = objective.basis, objective.outcome, objective.family
    linear = start.linear[np.isfinite(start.linear)]
    fixed = linear if objective.offset is None else linear - objective.offset
    others = basis.solve(basis.design.transposed_times(outcome.weighted(fixed)))
    if isinstance(family, NegativeBinomial):
        family = family.with_shape(3.0)
    elif family.shape_kind:
        family = family.with_shape(0.7 * start.deviance / outcome.count)
    if not family.shape > 0:
        raise _no_residual_variance()
    others = np.append(others, np.log(family.shape)) if family.shape_kind else others
    information = outcome.total(family.information(family.link.inverse(linear))) / outcome.count / family.dispersion
    variance = min(0.3 / information, 0.5) if family.link.toward_zero < 0 else 0.3 / information
    roots = (np.sqrt(share * variance) * np.eye(len(objective.structure.values)) for share in (1, 1e-2, 1e-4))
    first = next(filter(None, (objective.at(root, others, None, np.inf) for root in roots)), None)
    if not first:
        raise not_converged()
    best, reached = _lowest(objective, first, errors and points == 1)
    if reached.rows.family.dispersion < 1e-12 * family.dispersion:
        raise _no_residual_variance()
    if best and points > 1:
        finer = QuadratureObjective(objective, points)
        near = finer.at(best.point.root, best.point.others, best.point, 0.0)
        best = Search(finer, near, best.live, best.steps).run(errors, scoring=False) if near else None
    if not best:
        raise not_converged()
    return best


def _lowest(objective: Objective[AnyPoint], first: AnyPoint, errors: bool) -> tuple[Minimum[AnyPoint] | None, AnyPoint]:
    """The best minimum, and the point where the first search ended."""
    search = Search(objective, first)
    best = search.run(errors)
    has_few_levels = objective.structure.levels.min() <= _FEW_LEVELS * len(first.root)
    if best is None or (has_few_levels and not best.live.all()):
        for scale in (10, 0.1):
            if point := objective.at(scale * first.root, first.others, None, np.inf):
                best = Search(objective, point).run(errors, ceiling=best.value - 1e-6 if best else np.inf) or best
    return best, search.point


def _no_residual_variance() -> Problem:
    return unidentified(
        "The effects fit the response exactly, to within rounding, so there is no residual variance. If the "
        "response is constant within groups, model one row for each group, without the random term."
    )


def not_converged() -> Problem:
    return Problem(
        "not_converged",
        "No maximum of the likelihood was found, from several starts. Try fewer random slopes, or the family's "
        "usual link, and look for wild values in the data.",
    )
