"""Whether one fitted model is a special case of another, judged from their columns and not their formulas."""

import numpy as np

from tildefit.design.matrix import Design
from tildefit.design.plan import Frame, RandomRows
from tildefit.models.basis import find_basis
from tildefit.models.fit import Fit
from tildefit.numerics import Floats, Ints

_LIMITS = {
    ("poisson", "negative_binomial"),
    ("truncated_poisson", "truncated_negative_binomial"),
    ("binomial", "beta_binomial"),
}
"""The first family is the second with an infinite shape."""


def parameter_count(fit: Fit) -> int:
    return fit.statistics.parameters or len(fit.kept) + 1


def are_same(one: Floats | None, other: Floats | None) -> bool:
    """An absent array is all ones."""
    return np.allclose(1 if one is None else one, 1 if other is None else other, 1e-12, 0)


def is_nested(small: Fit, large: Fit) -> bool:
    """Both have the same rows."""
    families, inner, outer = (small.family.name, large.family.name), small.sample.frame, large.sample.frame
    if small.family.link is not large.family.link or (families[0] != families[1] and families not in _LIMITS):
        return False
    if small.plan.formula.curve or large.plan.formula.curve:  # their columns are only slopes at the estimates
        return False
    one, other = small.sample.outcome, large.sample.outcome
    if not (are_same(one.y, other.y) and are_same(one.precision, other.precision)):
        return False
    if small.random and (small.spec.quadrature_points or 1) != (large.spec.quadrature_points or 1):
        return False
    return (
        _holds(outer, inner)
        and _each_term_has_its_own(inner.random, outer.random)
        and _sides_are_held(inner, outer)
        and _spread_is_held(small, large)
        and _correlation_is_held(small, large)
    )


def is_on_boundary(small: Fit, large: Fit) -> bool:
    """Whether the larger model becomes the smaller only at an end of some parameter's range."""
    effects = [sum(layout.width for layout in fit.plan.random) for fit in (small, large)]
    return (
        effects[0] < effects[1]
        or small.family.name != large.family.name
        or ("zero_inflation" in large.plan.sides and "zero_inflation" not in small.plan.sides)
        or (ends_at_zero(large) and not small.spec.correlation)
    )


def ends_at_zero(fit: Fit) -> bool:
    """Whether it has a kind of correlation that cannot be negative."""
    return bool(fit.spec.correlation and fit.spec.correlation.kind not in ("ar1", "compound_symmetry"))


def _holds(outer: Frame, inner: Frame) -> bool:
    """Whether the one's fixed predictor can be whatever the other's can."""
    shift = inner.linear(np.zeros(inner.design.width)) - outer.linear(np.zeros(outer.design.width))
    return _spans(outer.design, shift) and _spans(outer.design, _any_combination(inner.design))


def _sides_are_held(inner: Frame, outer: Frame) -> bool:
    """With no formula a shape is constant, and the log odds of extra zeros are minus infinity."""
    constant = Frame(inner.design.constant())
    if not _holds(outer.sides.get("dispersion", constant), inner.sides.get("dispersion", constant)):
        return False
    few, many = (frame.sides.get("zero_inflation") for frame in (inner, outer))
    if not many:
        return not few
    return _holds(many, few) if few else _spans(many.design, np.ones(inner.rows))


def _spread_is_held(small: Fit, large: Fit) -> bool:
    inner, outer = (fit.sample.dependence and fit.sample.dependence.spread for fit in (small, large))
    if not inner:
        return True
    deviations = outer.design.extended([np.ones(outer.design.rows)]) if outer else None
    if large.family.name == "gaussian" and "dispersion" in large.plan.sides:
        deviations = large.sample.frame.sides["dispersion"].design
    return deviations is not None and _spans(deviations, _any_combination(inner.design))


def _correlation_is_held(small: Fit, large: Fit) -> bool:
    inner, outer = small.spec.correlation, large.spec.correlation
    if not inner or not outer:
        return not inner
    one, other = (each.groups for fit in (small, large) if (each := fit.sample.dependence))
    assert one is not None and other is not None
    return (inner.kind, inner.position) == (outer.kind, outer.position) and _are_same_groups(one, other)


def _are_same_groups(one: Ints, other: Ints) -> bool:
    pairs = len(np.unique(one.astype(np.int64) * (int(other.max()) + 1) + other))
    return bool(pairs == one.max() + 1 == other.max() + 1)


def _each_term_has_its_own(inner: tuple[RandomRows, ...], outer: tuple[RandomRows, ...]) -> bool:
    def holds(large: RandomRows, small: RandomRows) -> bool:
        return _are_same_groups(small.groups, large.groups) and _spans(large.effects, _any_combination(small.effects))

    return all(any(holds(large, small) for large in outer) for small in inner)


def _any_combination(design: Design) -> Floats:
    """What spans this spans every column, with probability one."""
    basis = find_basis(design, None)
    return basis.design.times(basis.root @ np.random.default_rng(0).uniform(1, 2, basis.rank))


def _spans(design: Design, values: Floats) -> bool:
    basis = find_basis(design, None)
    left = values - basis.design.times(basis.solve(basis.design.transposed_times(values)))
    return bool(left @ left <= 1e-13 * (values @ values))
