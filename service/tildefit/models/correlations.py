"""Correlation matrices of the residuals within groups, each as the inverse of its lower Cholesky factor.

Each has one parameter, which may be any number. Where a residual can be foretold from the one before, or from the
sum of those before, the work is one pass over the rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from scipy import special
from scipy.linalg import lapack

from tildefit.errors import require_within
from tildefit.numerics import Floats, Ints, kernel
from tildefit.settings import limits


class Whitening(NamedTuple):
    """Its functions take vectors over the rows, one a line."""

    apply: Callable[[Floats], Floats]
    transposed: Callable[[Floats], Floats]
    log_determinant: float
    """Of the correlation matrix."""
    undo: Callable[[Floats], Floats]
    """Gives independent values the correlation."""


NO_WHITENING = Whitening(np.asarray, np.asarray, 0.0, np.asarray)


class CorrelationModel(Protocol):
    def whitening(self, parameter: float) -> Whitening | None: ...

    def between_neighbours(self, parameter: float) -> float:
        """The correlation of the two nearest rows, which is the strongest."""

    def typically(self, parameter: float) -> float:
        """The correlation of a row with a typical nearest other."""

    def headroom(self, parameter: float) -> float:
        """How far the correlation is from a value at which the matrix is singular."""

    def reported(self, parameter: float) -> float: ...

    def starts(self) -> list[float]: ...


@dataclass(frozen=True, eq=False)
class CompoundSymmetry:
    order: Ints
    before: Floats
    """How many rows of its group come before each, in that order."""

    def whitening(self, parameter: float) -> Whitening | None:
        rho = self.reported(parameter)
        carry = np.where(self.before > 0, rho / (1 + (self.before - 1) * rho), 0.0)
        return _recurrence(self.order, carry, (self.before > 1).astype(float), 1 - self.before * rho * carry)

    def reported(self, parameter: float) -> float:
        least = -1 / self.before.max()
        return float(least + (1 - least) * special.expit(parameter))

    between_neighbours = typically = reported

    def headroom(self, parameter: float) -> float:
        return float(special.expit(-abs(parameter)))

    def starts(self) -> list[float]:
        least = -1 / self.before.max()
        return [special.logit((rho - least) / (1 - least)) for rho in (0, 0.1, 0.5)]


@dataclass(frozen=True, eq=False)
class _ByDistance:
    """The parameter is the logarithm of the range, but for `ar1` the inverse tanh of the coefficient."""

    kind: str
    closest: float
    typical: float
    """The least and the median distance to the nearest other row."""

    def at(self, parameter: float, distances: Floats) -> Floats:
        if self.kind == "ar1":
            return np.tanh(parameter) ** distances
        scaled = distances * np.exp(-parameter)
        return np.exp(-scaled * scaled if self.kind == "gaussian" else -scaled)

    def between_neighbours(self, parameter: float) -> float:
        return float(self.at(parameter, np.array(self.closest)))

    def typically(self, parameter: float) -> float:
        return float(self.at(parameter, np.array(self.typical)))

    def headroom(self, parameter: float) -> float:
        return 1 - abs(self.typically(parameter))

    def reported(self, parameter: float) -> float:
        return float(self.at(parameter, np.array(1.0)) if self.kind in ("ar1", "car1") else np.exp(parameter))

    def starts(self) -> list[float]:
        ranges = self.typical * np.array([0.4, 0.8, 1.5, 4, 12, 40])
        if self.kind != "ar1":
            return list(np.log(ranges))
        positive = np.arctanh(np.exp(-1 / ranges))
        return [*positive, -positive[1]]  # where every gap is even the sign is unknown, and the first of a tie wins


@dataclass(frozen=True, eq=False)
class Markov(_ByDistance):
    order: Ints
    gaps: Floats
    """From each row back to the one before, in that order. Zero where a group starts."""

    def whitening(self, parameter: float) -> Whitening | None:
        carry = np.where(self.gaps > 0, self.at(parameter, self.gaps), 0.0)
        return _recurrence(self.order, carry, 0 * carry, (1 - carry) * (1 + carry))


@dataclass(frozen=True, eq=False)
class Spatial(_ByDistance):
    members: list[Ints]
    """For each size of group, the rows of the groups of that size."""
    distances: list[Floats]

    def whitening(self, parameter: float) -> Whitening | None:
        try:
            inverses = [_inverse_factors(self.at(parameter, distances)) for distances in self.distances]
        except np.linalg.LinAlgError:
            return None

        def times(matrices: list[Floats], vectors: Floats) -> Floats:
            out = np.empty_like(vectors)
            for rows, matrix in zip(self.members, matrices, strict=True):
                out.T[rows] = matrix @ vectors.T[rows]
            return out

        def undo(vectors: Floats) -> Floats:
            return times([np.asarray(np.linalg.cholesky(self.at(parameter, each))) for each in self.distances], vectors)

        logs = sum(np.log(inverse.diagonal(axis1=1, axis2=2)).sum() for inverse in inverses)
        return Whitening(lambda x: times(inverses, x), lambda x: times([m.mT for m in inverses], x), -2 * logs, undo)


def spatial(kind: str, order: Ints, sizes: Ints, points: Floats) -> Spatial:
    """`order` has the rows of each group in turn, and `points` a row's coordinates a line."""
    what, mend = "The size in bytes of the groups' correlation matrices", "Give a `group`, or use fewer rows."
    require_within(limits(), "dense_block_bytes", 8 * 5 * np.square(sizes.astype(float)).sum(), what, mend)
    starts = np.cumsum(sizes) - sizes
    members = [order[starts[sizes == size, None] + np.arange(size)] for size in np.unique(sizes)]
    distances = [np.sqrt(sum(np.square(x[rows][:, None] - x[rows][:, :, None]) for x in points.T)) for rows in members]
    nearest = np.concatenate([np.partition(each, 1)[:, :, 1].ravel() for each in distances if each.shape[1] > 1])
    return Spatial(kind, float(nearest.min()), float(np.median(nearest)), members, distances)


def _inverse_factors(matrices: Floats) -> Floats:
    factors = np.linalg.cholesky(matrices)
    if matrices.shape[1] < 40:
        return np.linalg.inv(factors)
    return np.array([lapack.dtrtri(factor.T)[0].T for factor in factors])


def _recurrence(order: Ints, carry: Floats, keep: Floats, variances: Floats) -> Whitening | None:
    """A row is foretold by `carry` times a state: the row before, plus `keep` times that row's state."""
    if not variances.min() > 1e-14:
        return None
    steps = order, carry, keep, 1 / np.sqrt(variances)
    return Whitening(
        lambda x: _forward(*steps, x),
        lambda x: _backward(*steps, x),
        float(np.log(variances).sum()),
        lambda x: _undo(*steps, x),
    )


@kernel
def _forward(order: Ints, carry: Floats, keep: Floats, scales: Floats, vectors: Floats) -> Floats:
    out = np.empty_like(vectors)
    for line in range(len(vectors)):
        state = last = 0.0
        for k, row in enumerate(order):
            state, last = keep[k] * state + last, vectors[line, row]
            out[line, row] = (last - carry[k] * state) * scales[k]
    return out


@kernel
def _undo(order: Ints, carry: Floats, keep: Floats, scales: Floats, vectors: Floats) -> Floats:
    out = np.empty_like(vectors)
    for line in range(len(vectors)):
        state = last = 0.0
        for k, row in enumerate(order):
            state = keep[k] * state + last
            last = vectors[line, row] / scales[k] + carry[k] * state
            out[line, row] = last
    return out


@kernel
def _backward(order: Ints, carry: Floats, keep: Floats, scales: Floats, vectors: Floats) -> Floats:
    out = np.empty_like(vectors)
    for line in range(len(vectors)):
        later = kept = 0.0
        for k in range(len(order) - 1, -1, -1):
            scaled = vectors[line, order[k]] * scales[k]
            out[line, order[k]] = scaled - later
            later, kept = carry[k] * scaled + kept * later, keep[k]
    return out
