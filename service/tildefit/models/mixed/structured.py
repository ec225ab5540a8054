"""A linear model's profiled deviance where the residuals have a structure of their own.

The rows are whitened, which keeps the pattern of Z'Z since correlated rows share their groups. With the modes and
their covariance held, the deviance depends on the structure only through a sum of squares of whitened vectors and
a log-determinant, so its slopes there need no further factorisation.
"""

from typing import NamedTuple

import numpy as np

from tildefit.errors import Problem, require_within
from tildefit.models.basis import Basis
from tildefit.models.correlations import CompoundSymmetry, Whitening
from tildefit.models.dependence import Dependence
from tildefit.models.mixed.linear import LinearObjective, LinearPoint, Sums
from tildefit.models.mixed.structure import Structure
from tildefit.models.outcome import Outcome
from tildefit.numerics import Floats, inverse_root
from tildefit.settings import limits

_STEP = 1e-4
"""In the correlation's parameter, for a central difference."""
_NEAR_THE_EDGE, _AT_THE_EDGE = 1e-4, 1e-8
"""In a correlation's headroom. Past the second, rounding spoils the errors."""
_NO_CHANGE = 1e-4
"""In the deviance."""


class _Whitened(NamedTuple):
    point: LinearPoint
    whitening: Whitening
    scales: Floats
    """Each row's reciprocal standard deviation."""
    scaled: Floats
    """The effects' columns, the fixed ones and the response, times those."""


class StructuredObjective(LinearObjective):
    def __init__(
        self, structure: Structure, basis: Basis, outcome: Outcome, restricted: bool, dependence: Dependence
    ) -> None:
        width = len(structure.values) + basis.rank + 1
        require_within(limits(), "dense_block_bytes", 8 * width * len(outcome), "The size of the whitened columns")
        super().__init__(structure, basis, outcome, restricted)
        self.dependence, self._effects = dependence, len(structure.values)
        self._fixed = np.vstack([block for _, block in basis.design.times_matrix(basis.root)]).T.copy()
        self._groups = 0 if dependence.groups is None else int(dependence.groups.max()) + 1
        self._repeats = np.ones(len(outcome)) if outcome.repeats is None else outcome.repeats
        self._scales = np.ones(len(outcome)) if outcome.weights is None else np.sqrt(outcome.weights)

    def starts(self) -> list[Floats]:
        spread, correlation = self.dependence.spread, self.dependence.correlation
        even = np.zeros(len(spread.centre) if spread else 0)
        return [np.append(even, start) for start in correlation.starts()] if correlation else [even]

    def value_at(self, root: Floats, others: Floats) -> float:
        """Without the slopes, which are most of the work. Infinite where there is no likelihood."""
        found = self._without_slopes(root, others)
        return found.point.value if found else np.inf

    def at(self, root: Floats, others: Floats, near: object = None, gain: float = 0.0) -> LinearPoint | None:
        if not (found := self._without_slopes(root, others)):
            return None
        point, whitening, scales, scaled = found
        count, counted = self._effects, slice(None) if self.restricted else slice(-1, None)
        weights = (point.whitening * np.append(np.ones(self.basis.rank), np.sqrt(self.df))).T[counted]
        held = np.empty((count + len(weights), len(scales)))
        held[:count] = scaled[:count]
        np.matmul(weights, scaled[count:], out=held[count:])
        for line, shifts in zip(held[count:], self.structure.mix(root, point.modes).T[counted], strict=True):
            line -= scales * self.structure.times(shifts, self._rows)
        spread = self.structure.congruent(root.T, point.precision.covariance())
        point.others_slope = self._slopes(others, whitening, held, spread)
        return point if np.isfinite(point.others_slope).all() else None

    def _without_slopes(self, root: Floats, others: Floats) -> _Whitened | None:
        if not (whitening := self.dependence.whitening(others)):
            return None
        count, logs = self._effects, self.dependence.log_deviations(others)
        scales, scaled = self._scales * np.exp(-logs), np.vstack([self.structure.values, self._fixed, self.residuals])
        scaled *= scales
        white = whitening.apply(scaled)
        structure, gram = self.structure.with_values(white[:count]), np.zeros(self.structure.entries)
        structure.add_gram(np.ones(len(scales)), self._rows, gram)
        products = np.zeros((len(white) - count, structure.size))
        for line, out in zip(white[count:], products, strict=True):
            structure.add_transposed(line, self._rows, out)
        if not (point := self._point(root, Sums(gram, products.T.copy(), white[count:] @ white[count:].T))):
            return None
        point.value += whitening.log_determinant + 2 * float(np.sum(self._repeats * logs))
        point.others, point.noise = others, max(point.noise, 1e-10)
        return _Whitened(point, whitening, scales, scaled) if np.isfinite(point.value) else None

    def _slopes(self, others: Floats, whitening: Whitening, held: Floats, spread: Floats) -> Floats:
        """`held` has the effects' columns and then the residuals, and `spread` is the effects' covariance."""

        def squares(vectors: Floats) -> Floats:
            effects, residuals = vectors[: self._effects], vectors[self._effects :]
            of_effects = self.structure.with_values(effects).row_forms(spread, self._rows)
            return of_effects + np.einsum("li,li->i", residuals, residuals)

        def value(shift: float) -> float:
            moved = self.dependence.whitening(others + shift)
            return squares(moved.apply(held)).sum() + moved.log_determinant if moved else np.nan

        slopes = []
        if model := self.dependence.spread:
            back = whitening.transposed(whitening.apply(held))
            by_row = 2 * self._repeats - (squares(held + back) - squares(held - back)) / 2
            slopes += list(model.design.transposed_times(by_row) - model.centre * by_row.sum())
        if self.dependence.correlation:
            slopes.append((value(_STEP) - value(-_STEP)) / (2 * _STEP))
        return np.array(slopes)

    def others_root(self, point: LinearPoint) -> Floats:
        root, rows = np.zeros((len(point.others), len(point.others))), len(self.outcome)
        if spread := self.dependence.spread:
            inverse = inverse_root(4 * (spread.design.gram() - rows * np.outer(spread.centre, spread.centre)))
            root[: len(spread.centre), : len(spread.centre)] = inverse
        if model := self.dependence.correlation:
            below, rho, above = (model.typically(point.others[-1] + shift) for shift in (-1e-3, 0, 1e-3))
            # Near 1, it is mostly the comparison of groups with their own residuals that tells the correlation.
            groups, rest = self._groups, 1 - rho * rho
            curvature = ((above - below) / 2e-3) ** 2 * (2 * rows / rest + 4 * groups * (rho / rest) ** 2)
            root[-1, -1] = max(curvature, abs(point.others_slope[-1]), 1e-6) ** -0.5
        return root

    def require_an_estimate(self, point: LinearPoint) -> None:
        """Refuses a correlation that runs to where its matrix is singular, or that the data say nothing about."""
        if not (model := self.dependence.correlation):
            return
        headroom = model.headroom(point.others[-1])
        is_extreme = headroom < _NEAR_THE_EDGE
        if not (is_extreme or isinstance(model, CompoundSymmetry)):
            return
        step = np.eye(len(point.others))[-1]
        rises = [self.value_at(point.root, point.others + side * step) - point.value for side in (-1, 1)]
        if not is_extreme and max(map(abs, rises)) < _NO_CHANGE:
            detail = "The fixed effects already fit each group's mean, so no correlation within groups is left."
            raise Problem("invalid_model", f"{detail} Keep one of the two.", pointer="/model/correlation")
        if headroom < _AT_THE_EDGE or (is_extreme and not all(_NO_CHANGE < rise < np.inf for rise in rises)):
            raise _at_its_limit(model.typically(point.others[-1]))


def _at_its_limit(correlation: float) -> Problem:
    cause = (
        "1, or its range to infinity: the residuals drift, or never vary within a group. Add the missing trend, "
        "model the differences, or try the method `ml`"
        if correlation > 0
        else "the lowest value possible: the residuals of a group cancel exactly. Leave out the correlation, or "
        "use a random intercept"
    )
    detail = f"The correlation has no estimate, since it runs to {cause}."
    return Problem("invalid_model", detail, pointer="/model/correlation")
