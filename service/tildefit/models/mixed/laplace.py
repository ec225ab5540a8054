"""The Laplace approximation to a generalized linear mixed model's deviance, with its exact gradient.

The value is the penalised deviance at the modes plus log |M|, with the observed curvature in M. The modes
move with the parameters, and M with the modes; one more solve, the adjoint, accounts for both (Kristensen,
Nielsen, Berg, Skaug and Bell 2016). The other parameters are the coefficients, then the logarithm of the
family's shape if it has one.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tildefit.models.basis import Basis
from tildefit.models.families import Family
from tildefit.models.mixed.objective import Point, Precision, precision_at
from tildefit.models.mixed.terms import Arrangement
from tildefit.models.outcome import Outcome
from tildefit.numerics import Floats, blocks, inverse_root

_MOST_STEPS, _MOST_HALVINGS = 50, 15
_NOISE = 1e-9


class Rows(NamedTuple):
    """The likelihood's expansion about some effects. Each row's terms have its weight and the dispersion in."""

    family: Family
    effects: Floats
    """u."""
    linear: Floats
    deviance: float
    """Penalised."""
    score: Floats
    curvature: Floats
    curvature_slope: Floats
    pull: Floats
    """Z' score."""
    gram: Floats
    """Z' curvature Z."""


@dataclass(eq=False)
class LaplacePoint(Point):
    rows: Rows


class Integral(NamedTuple):
    """Minus the log-likelihood's slopes with the nodes of the integral held still, and what moving them does."""

    correction: float
    """To the Laplace value."""
    score: Floats
    shape_slope: float
    slope: Floats
    centre_slope: Floats
    """In the modes."""
    precision_slope: Floats
    """Twice the slope in M, on its pattern."""


class LaplaceObjective:
    def __init__(
        self, arrangement: Arrangement, basis: Basis, offset: Floats | None, outcome: Outcome, family: Family
    ) -> None:
        self.arrangement, self.structure = arrangement, arrangement.structure
        self.basis, self.offset, self.outcome, self.family = basis, offset, outcome, family
        self.runs = list(blocks(len(outcome)))
        self._saturated = None if family.shape_kind else family.saturated(outcome)

    def at(self, root: Floats, others: Floats, near: LaplacePoint | None, gain: float) -> LaplacePoint | None:
        family = self.family.with_shape(float(np.exp(others[-1]))) if self.family.shape_kind else self.family
        if not (1e-9 < family.shape < 1e30 if family.shape_kind == "theta" else 0 < family.shape < np.inf):
            return None
        fixed = self.basis.design.times(others[: self.basis.rank])
        if self.offset is not None:
            fixed += self.offset
        start = self._foreseen_modes(root, fixed, near.rows) if near else None
        found = self._find_modes(family, root, fixed, start, min(1e-8 * gain, 1e-4) + 10 * _NOISE**2)
        if not found:
            return None
        point = self._point(root, others, *found)
        return point if np.isfinite(point.value + point.slope.sum() + point.others_slope.sum()) else None

    def _foreseen_modes(self, root: Floats, fixed: Floats, old: Rows) -> Floats | None:
        """The modes under the last expansion, which are right to first order."""
        if not (precision := precision_at(self.structure, root, old.gram)):
            return None
        pull = old.pull.copy()
        for run in self.runs:
            self.structure.add_transposed(old.curvature[run] * (old.linear[run] - fixed[run]), run, pull)
        return precision.factor.solve(self.structure.mix(root.T, pull))

    def _find_modes(
        self, family: Family, root: Floats, fixed: Floats, start: Floats | None, tolerance: float
    ) -> tuple[Rows, Precision, Floats] | None:
        """Newton's method. Also gives the last step, which is not taken."""
        structure = self.structure
        effects, deviance, gain = np.zeros((structure.size, 1)), np.inf, np.inf
        step = effects if start is None else start
        for _ in range(_MOST_STEPS):
            for halvings in range(_MOST_HALVINGS):
                rows = self._expand(family, root, fixed, effects + step / 2**halvings)
                if rows.deviance < deviance + 1e-10 * abs(deviance) * (gain < 1) + 1e-12 or rows.deviance < deviance:
                    break
            else:
                return None
            exact = precision_at(structure, root, rows.gram)
            if not (precision := exact or precision_at(structure, root, self._positive_gram(rows))):
                return None
            ascent = structure.mix(root.T, rows.pull) - rows.effects
            step = precision.factor.solve(ascent.copy())
            before, gain = gain, float(np.vdot(step, ascent))
            if exact and (gain < tolerance or before / 2 < gain < 1e-13):
                return rows, exact, step
            effects, deviance = rows.effects, rows.deviance
        return None

    def _expand(self, family: Family, root: Floats, fixed: Floats, effects: Floats) -> Rows:
        structure, outcome = self.structure, self.outcome
        linear, *terms = np.empty((4, len(fixed)))
        pull, gram, deviance = np.zeros_like(effects), np.zeros(structure.entries), 0.0
        shifts = structure.mix(root, effects)
        for run in self.runs:
            y, mean = (
                outcome.y[run],
                family.link.inverse(np.add(fixed[run], structure.times(shifts, run), out=linear[run])),
            )
            deviance += outcome.total(family.deviances(y, mean), run)
            weights = (1 if outcome.weights is None else outcome.weights[run]) / family.dispersion
            for out, values in zip(terms, family.derivatives(y, mean, third=True), strict=True):
                np.multiply(values, weights, out=out[run])  # type: ignore[arg-type]
            structure.add_transposed(terms[0][run], run, pull)
            structure.add_gram(terms[1][run], run, gram)
        deviance = deviance / family.dispersion + float(np.vdot(effects, effects))
        return Rows(family, effects, linear, deviance, terms[0], terms[1], terms[2], pull, gram)

    def _positive_gram(self, rows: Rows) -> Floats:
        gram = np.zeros(self.structure.entries)
        self.structure.add_gram(np.abs(rows.curvature), slice(0, len(rows.linear)), gram)
        return gram

    def integral(self, root: Floats, rows: Rows, precision: Precision, step: Floats) -> Integral:
        """With one node, at the modes."""
        modes = rows.effects + step
        slope = precision.explained - self.structure.outer_sums(modes, modes)
        return Integral(0.0, rows.score, np.nan, slope, np.zeros_like(modes), precision.covariance())

    def _point(self, root: Floats, others: Floats, rows: Rows, precision: Precision, step: Floats) -> LaplacePoint:
        structure, outcome, family = self.structure, self.outcome, rows.family
        integral, modes = self.integral(root, rows, precision, step), rows.effects + step
        spread = structure.congruent(root.T, integral.precision_slope)
        leverage, bias = np.empty(len(outcome)), np.zeros_like(modes)
        for run in self.runs:
            leverage[run] = structure.row_forms(spread, run)
            structure.add_transposed(leverage[run] * rows.curvature_slope[run], run, bias)
        bias = structure.mix(root.T, bias / 2)
        adjoint = precision.factor.solve(bias + integral.centre_slope)
        slope = integral.slope + structure.outer_sums(adjoint - integral.centre_slope, modes)
        slope += structure.outer_sums(modes, adjoint)

        shifts, by_row, shape_slope = structure.mix(root, adjoint - step), np.empty(len(outcome)), 0.0
        for run in self.runs:
            moved, half = structure.times(shifts, run), leverage[run] / 2
            by_row[run] = half * rows.curvature_slope[run] - rows.curvature[run] * moved - integral.score[run]
            if family.shape_kind:
                direct, growth, bend = family.shape_derivatives(outcome.y[run], family.link.inverse(rows.linear[run]))
                through = (
                    half * (rows.curvature[run] * growth - rows.score[run] * bend) + moved * rows.score[run] * growth
                )
                shape_slope += through.sum() - (outcome.total(direct, run) if np.isnan(integral.shape_slope) else 0)
        others_slope = self.basis.design.transposed_times(by_row)
        if family.shape_kind:
            shape_slope += np.nan_to_num(integral.shape_slope) - family.saturated_slope(outcome)
            others_slope = np.append(others_slope, shape_slope)

        saturated = family.saturated(outcome) if self._saturated is None else self._saturated
        ascent = structure.mix(root.T, rows.pull) - rows.effects
        value = rows.deviance + precision.factor.log_determinant - 2 * saturated + integral.correction
        value += float(np.vdot(step, 2 * bias - ascent))  # what the last step would have done
        return LaplacePoint(root, others, value, slope, 2 * others_slope, _NOISE, precision, rows)

    def information(self, point: LaplacePoint) -> Floats:
        return point.precision.information()

    def others_root(self, point: LaplacePoint) -> Floats:
        rank, rows, family = self.basis.rank, point.rows, point.rows.family
        gram = self.basis.design.gram(np.abs(rows.curvature))
        right, solved = self.coupling(point)
        root = np.zeros((len(point.others), len(point.others)))
        for hessian in (gram - right.T @ solved, gram, self.basis.gram):
            if (inverse := inverse_root(2 * hessian)) is not None:
                root[:rank, :rank] = inverse
                break
        if family.shape_kind:
            growth = family.shape_derivatives(self.outcome.y, family.link.inverse(rows.linear))[1]
            curvature = self.outcome.total(np.square(growth) + np.zeros(len(rows.linear)))
            root[-1, -1] = max(curvature, abs(point.others_slope[-1]) / 2, 1e-12) ** -0.5
        return root

    def coupling(self, point: LaplacePoint) -> tuple[Floats, Floats]:
        """Λ'Z'WX, and M⁻¹ times that: minus the slope of the modes in the coefficients."""
        right = self.structure.mix(point.root.T, self.structure.cross_products(self.basis.design, point.rows.curvature))
        return right, point.precision.factor.solve(right.copy())
