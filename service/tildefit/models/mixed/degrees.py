"""Denominator degrees of freedom for linear mixed models."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from tildefit.errors import Problem
from tildefit.models.mixed.linear import NO_OTHERS, LinearObjective, LinearPoint
from tildefit.models.mixed.search import Minimum
from tildefit.models.sample import Sample
from tildefit.numerics import Floats, Ints


@dataclass(frozen=True, eq=False)
class Satterthwaite:
    """A variance has 2 / var(log of it) degrees of freedom, here with the observed information, as in lmerTest."""

    root: Floats
    """Of the coefficients' covariance."""
    errors: Floats
    """Independent errors of one standard deviation in that covariance, each being root × a matrix × root'."""

    def each(self, contrasts: Floats) -> Floats:
        whitened = contrasts @ self.root
        relative = np.vecdot(whitened @ self.errors, whitened) / np.vecdot(whitened, whitened)
        return np.where(whitened.any(axis=1), 2 / np.square(relative).sum(axis=0), np.inf)  # zero is known exactly

    def joint(self, contrasts: Floats) -> tuple[float, float]:
        """Matches the mean of the F statistic, over independent contrasts (Fai and Cornelius 1996)."""
        df = self.each(np.linalg.svd(contrasts @ self.root, full_matrices=False)[0].T @ contrasts)
        if np.ptp(df) < 1e-6 * df.min():
            return float(df.mean()), 1.0
        mean = np.sum(df / (df - 2))
        return 2.0 if df.min() <= 2 else float(2 * mean / (mean - len(df))), 1.0


class KenwardRoger(Satterthwaite):
    """Kenward and Roger (1997), as in pbkrtest. The errors come from the expected information."""

    def joint(self, contrasts: Floats) -> tuple[float, float]:
        axes, q = np.linalg.qr((contrasts @ self.root).T)[0], len(contrasts)
        errors = axes.T @ self.errors @ axes
        a1, a2 = np.square(np.linalg.trace(errors)).sum(), np.square(errors).sum()
        b, g = (a1 + 6 * a2) / (2 * q), ((q + 1) * a1 - (q + 4) * a2) / ((q + 2) * a2)
        c1, c2, c3 = np.array([g, q - g, q + 2 - g]) / (3 * q + 2 * (1 - g))
        if abs(1 - a2 / q) < 1e-6 and abs(1 - c2 * b) < 1e-6:
            return 2.0, 1.0
        rho = ((1 - a2 / q) / (1 - c2 * b)) ** 2 * (1 + c1 * b) / (1 - c3 * b) / q
        df = float(4 + (q + 2) / (q * rho - 1))
        return df, 1.0 if abs(df - 2) < 0.01 else float(df * (1 - a2 / q) / (df - 2))


def satterthwaite_errors(objective: LinearObjective, minimum: Minimum[LinearPoint]) -> tuple[Floats, Floats]:
    """The errors of the coefficients' covariance, and of the logarithm of the residual variance.

    The last error is the residual variance's own, which is independent of those of the relative covariance.
    """
    modes, rank = minimum.point.modes, objective.basis.rank
    errors = np.zeros((len(minimum.changes) + 1, rank + 1, rank + 1))
    for out, change in zip(errors, minimum.changes, strict=False):
        out[:] = modes.T @ objective.structure.mix(change, modes)
    if minimum.others_root.size:
        errors[:-1] += [_by_the_structure(objective, minimum.point, change) for change in minimum.others_root.T]
    scale = -errors[:, -1, -1] / objective.df
    scale[-1] = np.sqrt(2 / objective.df)
    return errors[:, :-1, :-1] + scale[:, None, None] * np.eye(rank), scale


def _by_the_structure(objective: LinearObjective, point: LinearPoint, change: Floats) -> Floats:
    """Minus what a change in the residual structure does to the cross-products of the whitened columns."""
    step = 1e-4 / max(np.abs(change).max(), 1)
    if not (moved := objective.at(point.root, point.others + step * change)):
        return np.full_like(point.whitening, np.nan)
    turn = np.linalg.solve(moved.whitening, point.whitening)
    slope = (np.eye(len(turn)) - turn.T @ turn) / step
    slope[-1, -1] *= objective.df
    return slope


def kenward_roger_errors(objective: LinearObjective, minimum: Minimum[LinearPoint]) -> tuple[Floats, Floats]:
    """The errors of the coefficients' covariance, and the factor that inflates its root for their sake."""
    structure, rank = objective.structure, objective.basis.rank
    point = objective.at(minimum.point.root * _lift(objective, minimum.point), NO_OTHERS)
    assert point
    information = _expected_information(objective, point)
    scale = information.diagonal() ** -0.5
    values, vectors = np.linalg.eigh(information * scale * scale[:, None])
    root = scale[:, None] * vectors[:, values > 1e-5] * np.sqrt(2 / values[values > 1e-5])
    modes, errors, inflation = point.modes[:, :-1].copy(), [], np.eye(rank)
    for change, overall in zip(structure.blocks.matrices(root[:-1]), root[-1], strict=True):
        moved = structure.mix(change, modes)
        error = modes.T @ moved
        inflation += 2 * (moved.T @ (moved - point.precision.factor.solve(moved.copy())) - error @ error)
        errors.append(error + overall * np.eye(rank))
    return np.array(errors), np.linalg.cholesky(inflation).astype(float)


def _reliability(objective: LinearObjective, point: LinearPoint) -> Floats:
    return point.precision.explained.diagonal() / objective.structure.levels


def _lift(objective: LinearObjective, point: LinearPoint) -> Floats:
    """Moves a zero variance just far enough from zero to take differences on both sides."""
    return np.sqrt(np.maximum(1e-5 / _reliability(objective, point), 1))


def _expected_information(objective: LinearObjective, point: LinearPoint) -> Floats:
    """Of the restricted deviance, in the covariance's parameters and last an overall scale.

    It is minus the Hessian of the two log-determinants, since the marginal covariance is linear in them.
    """
    blocks = objective.structure.blocks

    def slopes(change: Floats) -> Floats:
        turn = np.linalg.cholesky(np.eye(len(change)) + change)
        moved, back = objective.at(point.root @ turn, NO_OTHERS), np.linalg.inv(turn)
        assert moved
        return blocks.parameters(back.T @ objective.determinant_slope(moved) @ back)

    reach = np.sqrt(np.minimum(1e-4 / _reliability(objective, point), 0.3))
    sizes = reach[blocks.rows] * reach[blocks.columns]
    changes = blocks.matrices(np.diag(sizes))
    inner = np.array([(slopes(-change) - slopes(change)) / 2 for change in changes]) / sizes[:, None]
    # Of two entries that should be equal, the one from the longer step has less rounding in it.
    inner = np.where(sizes[:, None] >= sizes, inner, inner.T)
    edge = slopes(0 * changes[0])
    return np.block([[(inner + inner.T) / 2, edge[:, None]], [edge, objective.df]])


@dataclass(frozen=True, eq=False)
class BetweenWithin:
    """nlme's rule: a column is tested at the outermost level within whose groups it is constant."""

    columns: Floats
    """Each coefficient's degrees of freedom."""
    intercept_with_others: float | None
    """A combination with the intercept in it, such as a mean, varies between the outermost groups."""

    def each(self, contrasts: Floats) -> Floats:
        used = np.abs(contrasts) > 1e-12 * np.abs(contrasts).max(axis=1, keepdims=True, initial=0)
        df = np.where(used, self.columns, np.inf).min(axis=1, initial=np.inf)
        if self.intercept_with_others is not None:
            df = np.where(used[:, 0] & used[:, 1:].any(axis=1), np.minimum(df, self.intercept_with_others), df)
        return np.where(df > 0, df, np.nan)

    def joint(self, contrasts: Floats) -> tuple[float, float]:
        return float(self.each(contrasts).min()), 1.0


def between_within(sample: Sample, kept: Ints) -> BetweenWithin:
    plan, design = sample.plan, sample.frame.design
    by_name = {term.group: part.groups for term, part in zip(plan.formula.random, sample.frame.random, strict=True)}
    names = sorted(by_name, key=lambda name: len(plan.groupings[name]))
    peers = [_a_row_of_each_rows_group(by_name[name]) for name in names]
    for (outer, inner), inner_peers in zip(pairwise(names), peers[1:], strict=True):
        if (by_name[outer][inner_peers] != by_name[outer]).any():
            detail = f"`between_within` needs nested groupings, but {inner} is crossed with {outer}."
            raise Problem("invalid_model", f"{detail} Use `satterthwaite`.", pointer="/model/df_method")
    strata, identity = np.zeros(design.width, int), np.eye(design.width)
    for rows in peers:
        pairs = zip(design.times_matrix(identity), design.take(rows).times_matrix(identity), strict=True)
        strata += np.any([(one != other).any(axis=0) for (_, one), (_, other) in pairs], axis=0)
    sizes, intercept = [len(plan.groupings[name]) for name in names], plan.fixed.intercept
    df = np.diff([0, *sizes, sample.outcome.count]) - np.bincount(strata[kept], minlength=len(names) + 1)
    df[1:] += not intercept
    columns = df[strata].astype(float)
    columns[:intercept] = df.max()
    return BetweenWithin(columns, sizes[0] - 1 if intercept else None)


def _a_row_of_each_rows_group(groups: Ints) -> Ints:
    rows = np.empty(groups.max() + 1, np.intp)
    rows[groups] = np.arange(len(groups))
    return rows[groups]
