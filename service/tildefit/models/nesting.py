"""Whether one fitted model is a special case of another, judged from their columns and not their formulas."""

import numpy as np

from tildefit.design.matrix import Design
from tildefit.design.plan import RandomRows
from tildefit.models.basis import find_basis
from tildefit.models.fit import Fit
from tildefit.numerics import Floats


def parameter_count(fit: Fit) -> int:
    return fit.statistics.parameters or len(fit.kept) + 1


def are_same(one: Floats | None, other: Floats | None) -> bool:
    """An absent array is all ones."""
    return np.allclose(1 if one is None else one, 1 if other is None else other, 1e-12, 0)


def is_nested(small: Fit, large: Fit) -> bool:
    """Both have the same rows."""
    families, inner, outer = (small.family.name, large.family.name), small.sample.frame, large.sample.frame
    if small.family.link is not large.family.link or (
        families[0] != families[1] and families != ("poisson", "negative_binomial")
    ):
        return False
    one, other = small.sample.outcome, large.sample.outcome
    if not (are_same(one.y, other.y) and are_same(one.precision, other.precision)):
        return False
    if small.random and small.spec.quadrature_points != large.spec.quadrature_points:
        return False
    shift = (
        np.zeros(inner.rows)
        + (0 if inner.offset is None else inner.offset)
        - (0 if outer.offset is None else outer.offset)
    )
    return (
        _spans(outer.design, shift)
        and _spans(outer.design, _any_combination(inner.design))
        and _each_term_has_its_own(inner.random, outer.random)
    )


def _each_term_has_its_own(inner: tuple[RandomRows, ...], outer: tuple[RandomRows, ...]) -> bool:
    def holds(large: RandomRows, small: RandomRows) -> bool:
        pairs = len(np.unique(small.groups.astype(np.int64) * (int(large.groups.max()) + 1) + large.groups))
        return pairs == small.groups.max() + 1 == large.groups.max() + 1 and _spans(
            large.effects, _any_combination(small.effects)
        )

    return all(any(holds(large, small) for large in outer) for small in inner)


def _any_combination(design: Design) -> Floats:
    """What spans this spans every column, with probability one."""
    basis = find_basis(design, None)
    return basis.design.times(basis.root @ np.random.default_rng(0).uniform(1, 2, basis.rank))


def _spans(design: Design, values: Floats) -> bool:
    basis = find_basis(design, None)
    left = values - basis.design.times(basis.solve(basis.design.transposed_times(values)))
    return bool(left @ left <= 1e-13 * (values @ values))
