"""The random effects' design Z, and the sparse matrices that have the pattern of Z'Z.

Effects are numbered across terms, the largest grouping's first. A vector has each effect's levels in turn. A
matrix is flat: for each pair of effects, a segment with one number for each pair of levels that share a row.
"""

from collections.abc import Sequence
from copy import copy
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tildefit.design.groups import cross
from tildefit.design.matrix import Design
from tildefit.errors import require_within
from tildefit.models.mixed.cholesky import plan_elimination
from tildefit.numerics import Floats, Ints, frozen, kernel
from tildefit.settings import limits

_START, _SIZE, _CELLS = range(3)


class Blocks(NamedTuple):
    """The terms' blocks of a covariance matrix, and its parameters: their lower triangles."""

    bounds: Ints
    rows: Ints
    columns: Ints
    lengths: Floats
    """1 on the diagonal and √2 off it: times these, a symmetric matrix's parameters keep its norm."""

    def matrices(self, parameters: Floats) -> Floats:
        """One symmetric matrix for each column."""
        out = np.zeros((parameters.shape[1], self.bounds[-1], self.bounds[-1]))
        out[:, self.rows, self.columns] = out[:, self.columns, self.rows] = parameters.T / self.lengths
        return out

    def parameters(self, matrix: Floats) -> Floats:
        return matrix[self.rows, self.columns] * self.lengths


@lru_cache(maxsize=64)
def _blocks(sizes: tuple[int, ...]) -> Blocks:
    terms = np.repeat(np.arange(len(sizes)), np.array(sizes, int))
    columns, rows = (index.copy() for index in np.nonzero(np.triu(terms == terms[:, None])))
    return Blocks(np.cumsum([0, *sizes]), rows, columns, np.where(rows == columns, 1, np.sqrt(2)))


class Term(NamedTuple):
    values: Floats
    """One line for each effect."""
    groups: Ints
    grouping: str
    levels: int


class Structure:
    def __init__(self, terms: Sequence[Term], rows: int) -> None:
        sizes = {term.grouping: 0 for term in terms}
        for term in terms:
            sizes[term.grouping] += term.levels * len(term.values)
        order = sorted(sizes, key=lambda grouping: -sizes[grouping])
        ranked = sorted(range(len(terms)), key=lambda i: order.index(terms[i].grouping))
        self.blocks = _blocks(tuple(len(terms[i].values) for i in ranked))
        bounds = self.blocks.bounds.tolist()
        self.spans = [slice(*bounds[ranked.index(i) :][:2]) for i in range(len(terms))]
        """Each term's effects, in the order given."""
        self.values = np.concatenate([np.zeros((0, rows)), *(terms[i].values for i in ranked)])
        self._index([terms[i] for i in ranked for _ in terms[i].values], order)

    def _index(self, owners: Sequence[Term], order: Sequence[str]) -> None:
        self.levels = np.array([term.levels for term in owners], np.int64)
        self.starts = np.cumsum([0, *self.levels])
        self.size = int(self.starts[-1])
        pairs: dict[tuple[str, str], tuple[int, Ints, Ints]] = {}
        cells: list[Ints] = []
        rows: list[Ints] = [np.zeros(0, np.int32)]
        columns, total = rows.copy(), 0
        self.segments = np.zeros((len(owners), len(owners), 3), np.int64)
        for e, one in enumerate(owners):
            for f, other in enumerate(owners):
                if order.index(one.grouping) > order.index(other.grouping):
                    continue
                if (key := (one.grouping, other.grouping)) not in pairs:
                    if one.grouping == other.grouping:
                        found = one.groups, *[np.arange(one.levels, dtype=np.int32)] * 2
                    else:
                        found = cross(one.groups, one.levels, other.groups, other.levels)
                    pairs[key] = len(cells), found[1], found[2]
                    cells.append(found[0])
                line, firsts, seconds = pairs[key]
                self.segments[e, f] = total, len(firsts), line
                total += len(firsts)
                require_within(limits(), "dense_block_bytes", 8 * total, "The size in bytes of the random effects")
                columns.append(firsts + int(self.starts[e]))
                rows.append(seconds + int(self.starts[f]))
        self.cells, self.entries = np.array(cells, np.int32).reshape(len(cells), self.values.shape[1]), total
        self.elimination = plan_elimination(self.size, np.concatenate(rows), np.concatenate(columns))

    def with_values(self, values: Floats) -> "Structure":
        """The same groups, with other columns for the effects."""
        other = copy(self)
        other.values = values
        return other

    def groups(self, effect: int) -> Ints:
        return self.cells[self.segments[effect, effect, _CELLS]]

    def of_effect(self, effect: int) -> slice:
        return slice(self.starts[effect], self.starts[effect + 1])

    def times(self, vector: Floats, rows: slice) -> Floats:
        """Z b, in a run of rows."""
        return _times(self.values, self.cells, self.segments, self.starts, rows.start, rows.stop, vector.ravel())

    def add_transposed(self, values: Floats, rows: slice, out: Floats) -> None:
        """Adds a run of rows' part of Z' v."""
        _add_transposed(self.values, self.cells, self.segments, self.starts, rows.start, frozen(values), out.ravel())

    def add_gram(self, weights: Floats, rows: slice, out: Floats) -> None:
        """Adds a run of rows' part of Z' W Z."""
        _add_gram(self.values, self.cells, self.segments, rows.start, frozen(weights), out)

    def row_forms(self, matrix: Floats, rows: slice) -> Floats:
        """The diagonal of Z A Z', in a run of rows."""
        return _row_forms(self.values, self.cells, self.segments, rows.start, rows.stop, matrix)

    def cross_products(self, design: Design, weights: Floats | None) -> Floats:
        """Z' W X."""
        what = "The size in bytes of the random effects by the fixed ones"
        require_within(limits(), "dense_block_bytes", 8 * self.size * design.width, what)
        out = np.zeros((self.size, design.width))
        for effect, values in enumerate(self.values):
            weighted = values if weights is None else values * weights
            design.add_by_group(self.groups(effect), weighted, out[self.of_effect(effect)])
        return out

    def mix(self, small: Floats, vectors: Floats) -> Floats:
        """Applies a matrix over the effects, such as Λ, to every level."""
        return _mix(self.starts, np.ascontiguousarray(small), vectors)

    def congruent(self, small: Floats, matrix: Floats) -> Floats:
        """Λ' A Λ."""
        return _congruent(self.segments, np.ascontiguousarray(small), matrix)

    def outer_sums(self, left: Floats, right: Floats) -> Floats:
        """Each term's block of `left right'`, summed over its levels."""
        return _outer_sums(self.starts, self.blocks.bounds, left, right)

    def complement(self, inverse: Floats) -> tuple[Floats, Floats]:
        """I - M⁻¹ from a factor's inverse, and each term's block of it summed over its levels."""
        return _complement(self.segments, self.blocks.bounds, self.elimination.places, inverse)

    def level_blocks(self, matrix: Floats, span: slice) -> Floats:
        """One term's blocks, as effect × effect × level."""
        return np.array([[matrix[s[_START] :][: s[_SIZE]] for s in line[span]] for line in self.segments[span]])

    def information(self, complement: Floats) -> Floats:
        """tr(D B D̃ B) for each pair of parameters, with B = I - M⁻¹ taken as zero off the pattern."""
        return _information(self.segments, self.blocks.rows, self.blocks.columns, self.blocks.lengths, complement)


@kernel
def _times(values: Floats, cells: Ints, segments: Ints, starts: Ints, first: int, last: int, vector: Floats) -> Floats:
    out = np.zeros(last - first)
    for e in range(len(values)):
        z, groups, own = values[e, first:], cells[segments[e, e, _CELLS], first:], vector[starts[e] :]
        for i in range(len(out)):
            out[i] += z[i] * own[np.uint32(groups[i])]
    return out


@kernel
def _add_transposed(
    values: Floats, cells: Ints, segments: Ints, starts: Ints, first: int, vector: Floats, out: Floats
) -> None:
    for e in range(len(values)):
        z, groups, own = values[e, first:], cells[segments[e, e, _CELLS], first:], out[starts[e] :]
        for i in range(len(vector)):
            own[np.uint32(groups[i])] += z[i] * vector[i]


@kernel
def _add_gram(values: Floats, cells: Ints, segments: Ints, first: int, weights: Floats, out: Floats) -> None:
    """Fills the segments with e ≤ f, which are all that `_congruent` reads."""
    for e in range(len(values)):
        for f in range(e, len(values)):
            one, other, cell = values[e, first:], values[f, first:], cells[segments[e, f, _CELLS], first:]
            segment = out[segments[e, f, _START] :]
            for i in range(len(weights)):
                segment[np.uint32(cell[i])] += weights[i] * one[i] * other[i]


@kernel
def _row_forms(values: Floats, cells: Ints, segments: Ints, first: int, last: int, matrix: Floats) -> Floats:
    out = np.zeros(last - first)
    for e in range(len(values)):
        for f in range(e, len(values)):
            one, other, cell = values[e, first:], values[f, first:], cells[segments[e, f, _CELLS], first:]
            segment, times = matrix[segments[e, f, _START] :], 1.0 if e == f else 2.0
            for i in range(len(out)):
                out[i] += times * one[i] * other[i] * segment[np.uint32(cell[i])]
    return out


@kernel
def _add_multiple(out: Floats, at: int, multiple: float, source: Floats, start: int, size: int) -> None:
    if multiple != 0:
        target, part = out[at : at + size], source[start : start + size]
        for i in range(size):
            target[i] += multiple * part[i]


@kernel
def _mix(starts: Ints, small: Floats, vectors: Floats) -> Floats:
    out, width = np.zeros_like(vectors), vectors.shape[1]
    for e in range(len(small)):
        size = (starts[e + 1] - starts[e]) * width
        for f in range(len(small)):
            _add_multiple(out.ravel(), starts[e] * width, small[e, f], vectors.ravel(), starts[f] * width, size)
    return out


@kernel
def _congruent(segments: Ints, small: Floats, matrix: Floats) -> Floats:
    half, out = np.zeros_like(matrix), np.zeros_like(matrix)
    for e in range(len(small)):
        for f in range(len(small)):
            at, size = segments[e, f, _START], segments[e, f, _SIZE]
            for a in range(len(small)):
                _add_multiple(half, at, small[a, e], matrix, segments[min(a, f), max(a, f), _START], size)
        for f in range(len(small)):
            at, size = segments[e, f, _START], segments[e, f, _SIZE]
            for b in range(len(small)):
                _add_multiple(out, at, small[b, f], half, segments[e, b, _START], size)
    return out


@kernel
def _dot(left: Floats, left_start: int, right: Floats, right_start: int, size: int) -> float:
    one, other, total = left[left_start:], right[right_start:], 0.0
    for i in range(size):
        total += one[i] * other[i]
    return total


@kernel
def _outer_sums(starts: Ints, bounds: Ints, left: Floats, right: Floats) -> Floats:
    out, width = np.zeros((bounds[-1], bounds[-1])), left.shape[1]
    for term in range(len(bounds) - 1):
        for e in range(bounds[term], bounds[term + 1]):
            size = (starts[e + 1] - starts[e]) * width
            for f in range(bounds[term], bounds[term + 1]):
                out[e, f] = _dot(left.ravel(), starts[e] * width, right.ravel(), starts[f] * width, size)
    return out


@kernel
def _complement(segments: Ints, bounds: Ints, places: Ints, inverse: Floats) -> tuple[Floats, Floats]:
    out, sums = np.empty(len(places)), np.zeros((bounds[-1], bounds[-1]))
    for entry in range(len(places)):
        out[entry] = -inverse[np.uint64(places[entry])]
    for term in range(len(bounds) - 1):
        for e in range(bounds[term], bounds[term + 1]):
            for f in range(bounds[term], bounds[term + 1]):
                segment, total = out[segments[e, f, _START] :][: segments[e, f, _SIZE]], 0.0
                for i in range(len(segment)):
                    segment[i] += e == f
                    total += segment[i]
                sums[e, f] = total
    return out, sums


@kernel
def _information(segments: Ints, rows: Ints, columns: Ints, lengths: Floats, matrix: Floats) -> Floats:
    out, at = np.empty((len(rows), len(rows))), segments[:, :, _START]
    for a in range(len(rows)):
        for b in range(a, len(rows)):
            i, j, k, m = rows[a], columns[a], rows[b], columns[b]
            size = segments[i, k, _SIZE]
            total = _dot(matrix, at[i, k], matrix, at[j, m], size) + _dot(matrix, at[i, m], matrix, at[j, k], size)
            out[a, b] = out[b, a] = total * lengths[a] * lengths[b] / 2
    return out
