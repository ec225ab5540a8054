"""Firth's method: maximum likelihood penalised by half the log-determinant of the information (Firth 1993).

Its estimates are finite under separation (Kosmidis and Firth 2021).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tildefit.design.plan import Frame
from tildefit.errors import Problem
from tildefit.models.basis import find_basis
from tildefit.models.families import Family
from tildefit.models.glm import Solution
from tildefit.models.newton import Likelihood
from tildefit.models.outcome import Outcome
from tildefit.numerics import Floats, inverse_root

_MOST_STEPS, _MOST_HALVINGS = 2000, 40


class Point(NamedTuple):
    coefficients: Floats
    linear: Floats
    deviance: float
    penalised: float
    root: Floats
    gradient: Floats
    weights: Floats
    """The working weights of data with the penalty's share of a row added to each."""


@dataclass(frozen=True, eq=False)
class Firth:
    likelihood: Likelihood

    @classmethod
    def of(cls, frame: Frame, outcome: Outcome, family: Family) -> "Firth":
        return cls(Likelihood(find_basis(frame.design, outcome.weights), frame.offset, outcome, family))

    def solve(self) -> Solution:
        basis, (point, steps) = self.likelihood.basis, self.peak()
        coefficients, root = basis.to_model(point.coefficients), basis.to_model(point.root)
        family, none = self.likelihood.family, basis.null[:, :0]
        return Solution(family, coefficients, root, point.linear, point.deviance, steps, basis.kept, basis.null, none)

    def peak(self, start: Floats | None = None, held: Floats | None = None) -> tuple[Point, int]:
        """Also gives the steps. `held` is a combination of the basis's coefficients that stays as it starts."""
        point = next(filter(None, map(self._at, self.likelihood.starts() if start is None else [start])), None)
        for steps in range(_MOST_STEPS):
            if not point or (root := inverse_root(self.likelihood.basis.design.gram(point.weights))) is None:
                break
            pull = point.gradient @ root
            if held is not None:
                across = held @ root
                pull -= across * (pull @ across) / (across @ across)
            if (gain := float(pull @ pull)) < 1e-17 * max(len(point.linear), 10):
                return point, steps
            point = self._step(point, root @ pull, gain)
        raise Problem("not_converged", "Firth's method found no maximum. Try the family's usual link.")

    def _step(self, point: Point, step: Floats, gain: float) -> Point | None:
        for halvings in range(_MOST_HALVINGS):
            trial = self._at(point.coefficients + step / 2**halvings)
            # Near the top, rounding hides the gain, but the slope keeps its digits.
            enough = point.penalised - gain / 2 ** (halvings + 1)
            if trial and (trial.gradient @ step > -gain / 2 if gain < 1e-4 else trial.penalised < enough):
                return trial
        return None

    def _at(self, coefficients: Floats) -> Point | None:
        likelihood = self.likelihood
        design, outcome, family = likelihood.basis.design, likelihood.outcome, likelihood.family
        linear = Frame(design, likelihood.offset).linear(coefficients)
        mean, weights = family.link.inverse(linear), likelihood.information(linear)
        deviance = outcome.total(family.deviances(outcome.y, mean))
        if not np.isfinite(deviance) or (root := inverse_root(design.gram(weights))) is None:
            return None
        spread = design.row_norms(root) ** 2
        growth = 2 * family.link.bend(mean) - mean.slope * family.variance_slopes(mean)[0] / family.variance(mean)
        score = outcome.weighted(family.derivatives(outcome.y, mean).score) + weights * spread * growth / 2
        penalised = deviance + 2 * float(np.log(root.diagonal()).sum())
        weights *= 1 + spread * family.information(mean)
        return Point(coefficients, linear, deviance, penalised, root, design.transposed_times(score), weights)
