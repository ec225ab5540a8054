"""A linear model's profiled deviance where the residuals have a structure of their own.

The rows are whitened, which keeps the pattern of Z'Z since correlated rows share their groups. With the modes and
their covariance held, the deviance depends on the structure only through a sum of squares of whitened vectors and
a log-determinant, so its slopes there need no further factorisation.
"""

import numpy as np

from tildefit.errors import require_within
from tildefit.models.basis import Basis
from tildefit.models.correlations import Whitening
from tildefit.models.dependence import Dependence
from tildefit.models.mixed.linear import LinearObjective, LinearPoint, Sums
from tildefit.models.mixed.structure import Structure
from tildefit.models.outcome import Outcome
from tildefit.numerics import Floats, inverse_root
from tildefit.settings import limits

_STEP = 1e-3
"""In the correlation's parameter, for a difference of the fourth order."""


class StructuredObjective(LinearObjective):
    def __init__(
        self, structure: Structure, basis: Basis, outcome: Outcome, restricted: bool, dependence: Dependence
    ) -> None:
        width = len(structure.values) + basis.rank + 1
        require_within(limits(), "dense_block_bytes", 8 * width * len(outcome), "The size of the whitened columns")
        super().__init__(structure, basis, outcome, restricted)
        self.dependence, self._effects = dependence, len(structure.values)
        self._fixed = np.vstack([block for _, block in basis.design.times_matrix(basis.root)]).T
        self._scales = np.ones(len(outcome)) if outcome.weights is None else np.sqrt(outcome.weights)

    def starts(self) -> list[Floats]:
        spread, correlation = self.dependence.spread, self.dependence.correlation
        even = np.zeros(len(spread.centre) if spread else 0)
        return [np.append(even, start) for start in correlation.starts()] if correlation else [even]

    def at(self, root: Floats, others: Floats, near: object = None, gain: float = 0.0) -> LinearPoint | None:
        if not (whitening := self.dependence.whitening(others)):
            return None
        count, scales = self._effects, self._scales * np.exp(-self.dependence.log_deviations(others))
        scaled = np.vstack([self.structure.values, self._fixed, self.residuals]) * scales
        white = whitening.apply(scaled)
        structure, gram = self.structure.with_values(white[:count]), np.zeros(self.structure.entries)
        structure.add_gram(np.ones(len(scales)), self._rows, gram)
        products = np.zeros((len(white) - count, structure.size))
        for line, out in zip(white[count:], products, strict=True):
            structure.add_transposed(line, self._rows, out)
        sums = Sums(gram, products.T.copy(), white[count:] @ white[count:].T)
        if not (point := self._point(root, sums)):
            return None

        counted = slice(None) if self.restricted else slice(-1, None)
        weights = point.whitening * np.append(np.ones(self.basis.rank), np.sqrt(self.df))
        shifts = self.structure.mix(root, point.modes).T[counted]
        residuals = weights.T[counted] @ scaled[count:] - scales * [self.structure.times(s, self._rows) for s in shifts]
        spread = self.structure.congruent(root.T, point.precision.covariance())
        slopes = self._slopes(others, whitening, np.vstack([scaled[:count], residuals]), spread)
        point.value += whitening.log_determinant + 2 * float(
            self._repeats @ np.broadcast_to(self.dependence.log_deviations(others), len(scales))
        )
        point.others, point.others_slope, point.noise = others, slopes, max(point.noise, 1e-10)
        return point if np.isfinite(point.value + slopes.sum()) else None

    @property
    def _repeats(self) -> Floats:
        return np.ones(len(self.outcome)) if self.outcome.repeats is None else self.outcome.repeats

    def _slopes(self, others: Floats, whitening: Whitening, held: Floats, spread: Floats) -> Floats:
        def squares(vectors: Floats) -> Floats:
            effects, residuals = vectors[: self._effects], vectors[self._effects :]
            return self.structure.with_values(effects).row_forms(spread, self._rows) + np.square(residuals).sum(axis=0)

        def value(shift: float) -> float:
            moved = self.dependence.whitening(others + shift)
            return squares(moved.apply(held)).sum() + moved.log_determinant if moved else np.nan

        slopes = []
        if model := self.dependence.spread:
            back = whitening.transposed(whitening.apply(held))
            by_row = 2 * self._repeats - (squares(held + back) - squares(held - back)) / 2
            slopes += list(model.design.transposed_times(by_row) - model.centre * by_row.sum())
        if self.dependence.correlation:
            near, far = (value(step) - value(-step) for step in (_STEP, 2 * _STEP))
            slopes.append((8 * near - far) / (12 * _STEP))
        return np.array(slopes)

    def others_root(self, point: LinearPoint) -> Floats:
        root, rows = np.zeros((len(point.others), len(point.others))), len(self.outcome)
        if spread := self.dependence.spread:
            inverse = inverse_root(4 * (spread.design.gram() - rows * np.outer(spread.centre, spread.centre)))
            root[: len(spread.centre), : len(spread.centre)] = inverse
        if model := self.dependence.correlation:
            below, rho, above = (model.between_neighbours(point.others[-1] + shift) for shift in (-1e-3, 0, 1e-3))
            curvature = 2 * rows * ((above - below) / 2e-3) ** 2 / (1 - rho * rho)
            root[-1, -1] = max(curvature, abs(point.others_slope[-1]), 1e-6) ** -0.5
        return root
