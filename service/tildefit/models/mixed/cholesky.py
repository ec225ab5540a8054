"""Cholesky factorisation of a sparse matrix whose last columns fill in.

Leading columns are eliminated one at a time, as L D L'. The rest, the tail, is one dense block for LAPACK.
Nested groupings have no tail; crossed ones have all but their largest grouping in it.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from tildefit.cores import idle_cores_for
from tildefit.errors import require_within
from tildefit.numerics import Floats, Ints, kernel
from tildefit.settings import limits


class Elimination(NamedTuple):
    """Where a factor's numbers lie: each leading column with its diagonal first, and then the tail."""

    starts: Ints
    rows: Ints
    tail: int
    places: Ints
    """Of each entry of the matrix."""

    def tail_of(self, values: Floats) -> Floats:
        return values[len(self.rows) :].reshape(self.tail, self.tail).T


def plan_elimination(size: int, rows: Ints, columns: Ints) -> Elimination:
    """For a symmetric matrix with these entries, among them all the diagonal ones."""
    most = limits().dense_block_bytes // 8
    below, beside = np.maximum(rows, columns), np.minimum(rows, columns)
    order, row_starts = _by_row(size, below)
    parents, counts = _fill(order, row_starts, beside, most)
    leading = _cheapest_split(counts)
    numbers = max(int(counts[:leading].sum()) + (size - leading) ** 2, int(counts.sum()))
    what = "The least size in bytes of the block that the crossed random effects fill"
    mend = "Drop a random slope, or a grouping that is crossed with a larger one."
    require_within(limits(), "dense_block_bytes", 8 * numbers, what, mend)
    starts, filled, places = _lay_out(order, row_starts, beside, parents, counts[:leading])
    return Elimination(starts, filled, size - leading, places)


class Factor(NamedTuple):
    plan: Elimination
    values: Floats
    log_determinant: float

    def solve(self, right: Floats) -> Floats:
        """`right` has a row for each of the matrix's, and is overwritten."""
        plan, leading = self.plan, len(self.plan.starts) - 1
        _forward(plan.starts, plan.rows, self.values, right)
        if plan.tail:
            right[leading:] = lapack.dpotrs(plan.tail_of(self.values), right[leading:], lower=True)[0]
        _backward(plan.starts, plan.rows, self.values, right)
        return right

    def inverse(self) -> Floats:
        """The inverse wherever the factor has a number (Takahashi, Fagan and Chen 1973)."""
        plan, inverse = self.plan, self.values.copy()
        if plan.tail:
            with idle_cores_for(plan.tail):
                lapack.dpotri(plan.tail_of(inverse), lower=True, overwrite_c=True)
        _invert(plan.starts, plan.rows, plan.tail, self.values, inverse)
        return inverse

    def quadratic_forms(self, inverse: Floats, places: Ints, values: Floats) -> Floats:
        """v' M⁻¹ v for sparse vectors v: each column of `values` stands at that column of `places`."""
        return _quadratic_forms(self.plan.starts, self.plan.rows, self.plan.tail, self.values, inverse, places, values)


def factorise(plan: Elimination, entries: Floats) -> Factor | None:
    """Of the identity plus a matrix with these entries. None where that is not positive definite."""
    values = np.zeros(len(plan.rows) + plan.tail**2)
    log_determinant = _eliminate(plan.starts, plan.rows, plan.tail, plan.places, entries, values)
    if plan.tail:
        with idle_cores_for(plan.tail):
            tail, failed = lapack.dpotrf(plan.tail_of(values), lower=True, clean=False, overwrite_a=True)
        log_determinant += np.nan if failed else 2 * np.log(tail.diagonal()).sum()
    return Factor(plan, values, log_determinant) if abs(log_determinant) < np.inf else None


@kernel
def _by_row(size: int, rows: Ints) -> tuple[Ints, Ints]:
    starts = np.zeros(size + 2, np.int64)
    for row in rows:
        starts[row + 2] += 1
    for row in range(size):
        starts[row + 2] += starts[row + 1]
    order = np.empty(len(rows), np.int64)
    for entry, row in enumerate(rows):
        order[starts[row + 1]] = entry
        starts[row + 1] += 1
    return order, starts[:-1]


@kernel
def _fill(order: Ints, row_starts: Ints, columns: Ints, most: int) -> tuple[Ints, Ints]:
    """The elimination tree and each column's length (Liu 1990). Gives up past `most` numbers."""
    size, total = len(row_starts) - 1, 0
    parents, counts, seen = np.full(size, -1, np.int32), np.ones(size, np.int64), np.empty(size, np.int32)
    for row in range(size):
        seen[row] = row
        for entry in order[row_starts[row] : row_starts[row + 1]]:
            column = columns[entry]
            while seen[column] != row:
                if parents[column] < 0:
                    parents[column] = row
                seen[column] = row
                counts[column] += 1
                total += 1
                column = parents[column]
        if total > most:
            break
    return parents, counts


@kernel
def _cheapest_split(counts: Ints) -> int:
    """How many columns to eliminate singly. The costs are in nanoseconds, for a factor and its inverse."""
    best, least, sparse = 0, np.inf, 0.0
    for leading in range(len(counts) + 1):
        tail = float(len(counts) - leading)
        cost = sparse + (0.03 * tail**3 + 8 * tail**2 + 20_000 if tail else 0)
        if cost < least:
            best, least = leading, cost
        if tail:
            sparse += 1.5 * float(counts[leading]) ** 2
    return best


@kernel
def _lay_out(order: Ints, row_starts: Ints, columns: Ints, parents: Ints, counts: Ints) -> tuple[Ints, Ints, Ints]:
    size, leading = len(parents), len(counts)
    starts = np.zeros(leading + 1, np.int64)
    for column in range(leading):
        starts[column + 1] = starts[column] + counts[column]
    rows, places, ends = np.empty(starts[-1], np.int32), np.empty(len(order), np.int64), starts.copy()
    for row in range(size):
        if row < leading:
            rows[ends[row]] = row
            ends[row] += 1
        for entry in order[row_starts[row] : row_starts[row + 1]]:
            first = column = columns[entry]
            while column < leading and rows[ends[column] - 1] != row:
                rows[ends[column]] = row
                ends[column] += 1
                column = parents[column]
            in_tail = len(rows) + (first - leading) * (size - leading) + row - leading
            places[entry] = ends[first] - 1 if first < leading else in_tail
    return starts, rows, places


@kernel
def _eliminate(starts: Ints, rows: Ints, tail: int, places: Ints, entries: Floats, values: Floats) -> float:
    leading, log_determinant, product = len(starts) - 1, 0.0, 1.0
    for entry in range(len(entries)):
        values[np.uint64(places[entry])] = entries[entry]
    for column in range(tail):
        values[len(rows) + column * (tail + 1)] += 1
    for column in range(leading):
        start, end = starts[column], starts[column + 1]
        values[start] += 1
        if not values[start] > 0:
            return np.nan
        product *= values[start]
        if not 1e-100 < product < 1e100:
            log_determinant, product = log_determinant + np.log(product), 1.0
        for a in range(start + 1, end):
            multiplier, target = values[a] / values[start], rows[a]
            if target >= leading:
                base = len(rows) + (target - leading) * tail - leading
                for b in range(np.uint64(a), np.uint64(end)):
                    values[np.uint64(base + rows[b])] -= multiplier * values[b]
            else:
                at = starts[target]
                for c in range(a, end):
                    while rows[at] != rows[c]:
                        at += 1
                    values[at] -= multiplier * values[c]
            values[a] = multiplier
    return log_determinant + np.log(product)


@kernel
def _forward(starts: Ints, rows: Ints, values: Floats, right: Floats) -> None:
    for column in range(len(starts) - 1):
        for a in range(np.uint64(starts[column] + 1), np.uint64(starts[column + 1])):
            for k in range(right.shape[1]):
                right[np.uint32(rows[a]), k] -= values[a] * right[column, k]


@kernel
def _backward(starts: Ints, rows: Ints, values: Floats, right: Floats) -> None:
    for column in range(len(starts) - 2, -1, -1):
        reciprocal = 1 / values[starts[column]]
        for k in range(right.shape[1]):
            total = right[column, k] * reciprocal
            for a in range(np.uint64(starts[column] + 1), np.uint64(starts[column + 1])):
                total -= values[a] * right[np.uint32(rows[a]), k]
            right[column, k] = total


@kernel
def _invert(starts: Ints, rows: Ints, tail: int, values: Floats, inverse: Floats) -> None:
    leading = len(starts) - 1
    for column in range(leading - 1, -1, -1):
        start, end = starts[column], starts[column + 1]
        for a in range(start, end):
            inverse[a] = 0.0
        diagonal = 1 / values[start]
        for a in range(start + 1, end):
            target, own = rows[a], values[a]
            if target >= leading:
                base = len(rows) + (target - leading) * tail - leading
                total = inverse[base + target] * own
                for b in range(np.uint64(a + 1), np.uint64(end)):
                    shared = inverse[np.uint64(base + rows[b])]
                    total += shared * values[b]
                    inverse[b] -= shared * own
            else:
                at = starts[target]
                total = inverse[at] * own
                for c in range(a + 1, end):
                    while rows[at] != rows[c]:
                        at += 1
                    total += inverse[at] * values[c]
                    inverse[c] -= inverse[at] * own
            inverse[a] -= total
            diagonal -= inverse[a] * own
        inverse[start] = diagonal


@kernel
def _quadratic_forms(
    starts: Ints, rows: Ints, tail: int, values: Floats, inverse: Floats, places: Ints, vectors: Floats
) -> Floats:
    """A forward solve over the columns that each vector reaches; what arrives in the tail meets its inverse."""
    leading, forms = len(starts) - 1, np.zeros(places.shape[1])
    work, seen = np.zeros(leading + tail), np.full(leading + tail, -1, np.int64)
    reached = np.empty(leading + tail, np.int64)
    for i in range(len(forms)):
        count, done = len(places), 0
        for effect in range(count):
            place = places[effect, i]
            work[place], seen[place], reached[effect] = vectors[effect, i], i, place
        while done < count:
            first = done + reached[done:count].argmin()
            column = reached[first]
            if column >= leading:
                break
            reached[first] = reached[done]
            done += 1
            forms[i] += work[column] ** 2 / values[starts[column]]
            for a in range(starts[column] + 1, starts[column + 1]):
                if seen[rows[a]] != i:
                    work[rows[a]], seen[rows[a]], reached[count] = 0.0, i, rows[a]
                    count += 1
                work[rows[a]] -= values[a] * work[column]
        for one in reached[done:count]:
            base = len(rows) + (one - leading) * tail - leading
            for other in reached[done:count]:
                if other >= one:
                    forms[i] += (1 if other == one else 2) * work[one] * work[other] * inverse[base + other]
    return forms
