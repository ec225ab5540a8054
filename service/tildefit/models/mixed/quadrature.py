"""Adaptive Gauss-Hermite quadrature over each level of a single grouping (Pinheiro and Bates 1995).

A level's nodes are its modes plus C z, where C C' is its block of M⁻¹ and z runs over a product grid. The
gradient is that of the sum as it is computed, nodes' movement included, so it is exact for any number of points.
"""

from itertools import product

import numpy as np
from scipy import sparse, special

from tildefit.models.families.jets import up_to
from tildefit.models.mixed.laplace import Integral, LaplaceObjective, Rows
from tildefit.models.mixed.objective import Precision
from tildefit.numerics import Floats

_BATCH_VALUES = 30_000


class QuadratureObjective(LaplaceObjective):
    def __init__(self, laplace: LaplaceObjective, points: int) -> None:
        super().__init__(laplace.arrangement, laplace.likelihood)
        nodes, weights = special.roots_hermitenorm(points)
        grid = np.array(list(product(range(points), repeat=len(self.structure.values))))
        self.nodes = nodes[grid]
        self.log_weights = (np.log(weights / weights.sum()) + nodes**2 / 2)[grid].sum(axis=1)
        rows, self.groups = len(self.likelihood.outcome), self.structure.groups(0)
        self.by_level = sparse.csc_array(
            (np.ones(rows), self.groups, np.arange(rows + 1)), (self.structure.levels[0], rows)
        )
        """Sums the rows of each level."""

    def integral(self, root: Floats, rows: Rows, precision: Precision, step: Floats) -> Integral:
        structure, groups, (linear, *others) = self.structure, self.groups, rows.predictors
        size, levels, keys = len(root), int(structure.levels[0]), up_to(1, len(rows.predictors))
        covariance = precision.covariance().reshape(size, size, levels).transpose(2, 0, 1)
        spread, modes = np.linalg.cholesky(covariance), rows.effects.reshape(size, levels).T[:, :, None]
        design = structure.values.T @ root
        reach = np.einsum("ie,ief->if", design, spread[groups])
        at_modes = self.by_level @ self.likelihood.expand([linear[:, None], *others], slice(None), keys)[()]
        at_modes -= np.square(modes).sum(axis=1) / 2

        mass, scores = np.zeros(levels), np.zeros((len(rows.predictors), len(linear)))
        centre, by_node, by_effect = np.zeros((levels, size)), *np.zeros((2, levels, size, size))
        batch = max(_BATCH_VALUES // len(linear), 1)
        for start in range(0, len(self.nodes), batch):
            nodes = self.nodes[start : start + batch]
            density = self.likelihood.expand([linear[:, None] + reach @ nodes.T, *others], slice(None), keys)
            effects = modes + spread @ nodes.T
            joint = self.by_level @ density[()] - np.square(effects).sum(axis=1) / 2
            weights = _finite(np.exp(self.log_weights[start : start + batch] + joint - at_modes))
            weighted = [_finite(density[key] * weights[groups]) for key in keys[1:]]
            pulls = np.stack([self.by_level @ (weighted[0] * line[:, None]) for line in design.T], axis=1)
            slopes = effects * weights[:, None] - pulls
            mass, scores, centre = (
                mass + weights.sum(axis=1),
                scores + np.sum(weighted, axis=2),
                centre + slopes.sum(axis=2),
            )
            by_node, by_effect = by_node + slopes @ nodes, by_effect - pulls @ effects.mT

        # The derivative of a Cholesky factor takes a lower triangle (Murray 2016).
        lower = np.tril(spread.mT @ by_node / mass[:, None, None])
        precision_slope = spread @ (np.eye(size) - lower - np.tril(lower, -1).mT) @ spread.mT
        slope = by_effect / mass[:, None, None] + np.linalg.solve(covariance, precision_slope) - precision_slope
        return Integral(
            -2 * float(np.log(mass).sum()),
            list(scores / mass[groups]),
            slope.sum(axis=0),
            (centre / mass[:, None]).T.reshape(-1, 1),
            precision_slope.transpose(1, 2, 0).ravel(),
        )


def _finite(values: Floats) -> Floats:
    """A node whose mean the family cannot have adds nothing."""
    return np.where(np.isfinite(values), values, 0.0)
