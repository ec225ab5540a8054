"""The weighted least squares step that a fit ends on: its leverages, and what it leaves of any other column."""

from dataclasses import replace

import numpy as np

from tildefit.design.matrix import Design, dense_design
from tildefit.errors import Problem
from tildefit.models.basis import find_basis
from tildefit.models.correlations import NO_WHITENING
from tildefit.models.fit import Fit
from tildefit.models.mixed.effects import RandomEffects
from tildefit.models.mixed.objective import precision_at
from tildefit.models.residual_structure import fitted_whitening
from tildefit.numerics import Floats, inverse_root


class Projection:
    """Over the rows that are not separated, at dispersion 1. Random effects are penalised as they were fitted.

    Under a correlation it is of the decorrelated rows.
    """

    def __init__(self, fit: Fit, weights: Floats, dispersion: float) -> None:
        self.frame, self.weights, self.root = fit.sample.frame, weights, fit.information_root
        self.random: RandomEffects | None = None
        if np.isinf(fit.linear).any():
            live = np.flatnonzero(np.isfinite(fit.linear))
            self.frame, self.weights = self.frame.take(live), weights[live]
        self._rows, self._whitening = slice(0, self.frame.rows), fitted_whitening(fit)
        random = self._decorrelate(fit.random) if fit.spec.correlation else fit.random
        if random:
            self._absorb(random, random.root / np.sqrt(dispersion))
        elif not fit.family.is_glm:  # its own covariance also allows for the other predictors
            basis = find_basis(self.frame.design, self.weights)
            self.frame, self.root = replace(self.frame, design=basis.design), basis.root

    def decorrelated(self, columns: Floats) -> Floats:
        """One a line."""
        if self._whitening is NO_WHITENING:
            return columns
        roots = np.sqrt(self.weights)
        return self._whitening.apply(np.ascontiguousarray(columns * roots)) / roots

    def _decorrelate(self, random: RandomEffects | None) -> RandomEffects | None:
        def anew(design: Design) -> Design:
            return dense_design(self.decorrelated(design.dense().T).T)

        parts = tuple(part._replace(effects=anew(part.effects)) for part in self.frame.random)
        self.frame = replace(self.frame, design=anew(self.frame.design), random=parts)
        if not random:
            return None
        structure = random.arrangement.structure
        structure = structure.with_values(self.decorrelated(structure.values))
        return replace(random, arrangement=random.arrangement._replace(structure=structure))

    def _absorb(self, random: RandomEffects, spread: Floats) -> None:
        """Solves Henderson's equations anew, since a fit's own covariance also allows for its variances' errors."""
        structure, basis = random.arrangement.structure, find_basis(self.frame.design, self.weights)
        gram = np.zeros(structure.entries)
        structure.add_gram(self.weights, self._rows, gram)
        right = structure.mix(spread.T, structure.cross_products(basis.design, self.weights) @ basis.root)
        precision = precision_at(structure, spread, gram)
        solved = precision.factor.solve(right.copy()) if precision else right
        if not precision or (whitening := inverse_root(np.eye(basis.rank) - right.T @ solved)) is None:
            raise Problem("invalid_model", "The random effects are too large beside the residuals to find leverages.")
        self.frame, self.root = replace(self.frame, design=basis.design), basis.root @ whitening
        self.random = replace(random, root=spread, precision=precision, drag=structure.mix(spread, solved @ whitening))

    def variances(self) -> Floats:
        """Of each row's linear predictor."""
        if self.random:
            return self.random.prediction_errors(self.frame, self.root, fitted=True) ** 2
        return self.frame.design.row_norms(self.root) ** 2

    def remainder(self, column: Floats) -> Floats:
        """The residuals, were this column the working response."""
        design, weighted = self.frame.design, self.weights * column
        pull = design.transposed_times(weighted) @ self.root
        if not (random := self.random):
            return column - design.times(self.root @ pull)
        structure = random.arrangement.structure
        structure.add_transposed(weighted, self._rows, by_effect := np.zeros((structure.size, 1)))
        pull -= by_effect[:, 0] @ random.drag
        effects = structure.mix(random.root, random.precision.factor.solve(structure.mix(random.root.T, by_effect)))
        effects -= (random.drag @ pull)[:, None]
        return column - design.times(self.root @ pull) - structure.times(effects, self._rows)

    def draw_residuals(self, rng: np.random.Generator) -> Floats:
        """Pearson residuals as they would be under the model, to its normal approximation."""
        working = rng.standard_normal(self.frame.rows) / np.sqrt(self.weights)
        if self.random:
            structure = self.random.arrangement.structure
            effects = structure.mix(self.random.root, rng.standard_normal((structure.size, 1)))
            working += structure.times(effects, self._rows)
        return self.remainder(working) * np.sqrt(self.weights)
