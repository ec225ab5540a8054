"""Averages a design over a grid of the predictors' values, term by term, so that the whole grid is never built."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np

from tildefit.data.columns import Column
from tildefit.data.table import Table
from tildefit.design.new_rows import frame_new_rows
from tildefit.design.plan import Frame, Plan
from tildefit.errors import Problem, require_within
from tildefit.formula.syntax import Node
from tildefit.numerics import Floats, Ints, blocks
from tildefit.settings import limits

_BLOCK_ROWS = 100_000


@dataclass(frozen=True, eq=False)
class Axis:
    """Points that give one or more columns a value each. The points of a cell are averaged."""

    columns: Mapping[str, Column]
    cells: Ints
    """Each point's cell, numbered from zero with no gaps."""
    weights: Floats | None = None

    @classmethod
    def apart(cls, columns: Mapping[str, Column]) -> "Axis":
        return cls(columns, np.arange(len(next(iter(columns.values())))))

    @classmethod
    def averaged(cls, name: str, values: Column, weights: Floats | None = None) -> "Axis":
        return cls({name: values}, np.zeros(len(values), np.intp), weights)

    @cached_property
    def count(self) -> int:
        return int(self.cells.max()) + 1

    @cached_property
    def shares(self) -> Floats:
        weights = np.ones(len(self.cells)) if self.weights is None else self.weights
        return weights / np.bincount(self.cells, weights)[self.cells]


class _Block(NamedTuple):
    frame: Frame
    cells: Ints
    shares: Floats
    undefined: Ints
    """The cells with a point at which a variable has no value, or a level that was not fitted."""


class Grid:
    """Every combination of the axes' points. In the order of its cells, the first axis varies fastest."""

    def __init__(self, plan: Plan, axes: Sequence[Axis], offsets: bool) -> None:
        self.plan, self.axes, self.offsets = plan, axes, offsets and bool(plan.formula.offsets)
        self.size = prod(axis.count for axis in axes)

    def values(self, name: str) -> Column:
        """Of a column that is not averaged over, in each cell."""
        number, axis = next((number, axis) for number, axis in enumerate(self.axes) if name in axis.columns)
        return axis.columns[name].take(np.unique(axis.cells, return_index=True)[1][self._cells_in((number,))])

    def contrasts(self) -> tuple[Floats, Floats]:
        """Each cell's average row of the design, and its average offset."""
        width = self.plan.fixed.width
        what = "The size of the grid's design"
        require_within(limits(), "dense_block_bytes", 8 * self.size * (width + 1), what, "Ask for fewer values.")
        out = np.zeros((self.size, width + 1))
        for numbers, columns in self._parts().items():
            sums = np.zeros((prod(self.axes[number].count for number in numbers), width + 1))
            for frame, cells, shares, undefined in self._blocks(numbers):
                frame.design.add_by_group(cells.astype(np.int32), shares, sums)
                if frame.offset is not None:
                    sums[:, -1] += np.bincount(cells, shares * frame.offset, len(sums))
                sums[undefined] = np.nan
            out[:, columns] = sums[:, columns][self._cells_in(numbers)]
        return out[:, :-1], out[:, -1]

    def times(self, coefficients: Floats) -> Floats:
        """The same rows times the coefficients, for a grid with too many cells to hold them."""
        out = np.zeros(self.size)
        for numbers, columns in self._parts().items():
            own = np.where(np.isin(np.arange(len(coefficients)), columns), coefficients, 0)
            sums = np.zeros(prod(self.axes[number].count for number in numbers))
            for frame, cells, shares, undefined in self._blocks(numbers):
                np.add.at(sums, cells, shares * frame.design.times(own))
                sums[undefined] = np.nan
            out += sums[self._cells_in(numbers)]
        return out

    def points(self, block_rows: int) -> Iterator[_Block]:
        """Every point, with the designs and offsets of all the formulas, for what is not a sum of terms."""
        return self._blocks(tuple(range(len(self.axes))), block_rows, sides=True)

    def _parts(self) -> dict[tuple[int, ...], list[int]]:
        """The design's columns, and one more for the offset, by the axes along which they vary."""
        layout = self.plan.fixed
        varying = {name: n for n, axis in enumerate(self.axes) if len(axis.cells) > 1 for name in axis.columns}
        if self.plan.formula.curve:  # it is no sum of terms, and its offset is a part of it
            return {tuple(sorted(set(varying.values()))): list(range(layout.width + 1))}
        terms: list[tuple[Sequence[Node], Sequence[int]]] = [((), range(layout.intercept))]
        terms += zip(layout.terms.terms, layout.spans, strict=True)
        terms += [(self.plan.formula.offsets, [layout.width])] * self.offsets
        parts: dict[tuple[int, ...], list[int]] = {}
        for nodes, columns in terms:
            numbers = {varying[name] for node in nodes for name in node.names if name in varying}
            parts.setdefault(tuple(sorted(numbers)), []).extend(columns)
        return parts

    def _cells_in(self, numbers: tuple[int, ...]) -> Ints:
        """Each cell's place in the grid of these axes alone."""
        cells, places, stride, inner = np.arange(self.size), np.zeros(self.size, np.intp), 1, 1
        for number, axis in enumerate(self.axes):
            if number in numbers:
                places += cells // stride % axis.count * inner
                inner *= axis.count
            stride *= axis.count
        return places

    def _blocks(self, numbers: tuple[int, ...], block_rows: int = _BLOCK_ROWS, sides: bool = False) -> Iterator[_Block]:
        """The combinations of these axes' points. The other axes stay at their first."""
        total = prod(len(self.axes[number].cells) for number in numbers)
        require_within(limits(), "table_cells", total, "The number of points to average over", "Fix some with `at`.")
        for block in blocks(total, block_rows):
            columns: dict[str, Column] = {}
            rest, stride = np.arange(block.start, block.stop), 1
            cells, shares = np.zeros_like(rest), np.ones(len(rest))
            for number, axis in enumerate(self.axes):
                points = np.zeros_like(rest)
                if number in numbers:
                    rest, points = np.divmod(rest, len(axis.cells))
                    cells, shares = cells + stride * axis.cells[points], shares * axis.shares[points]
                    stride *= axis.count
                columns |= {name: column.take(points) for name, column in axis.columns.items()}
            try:
                rows = frame_new_rows(
                    self.plan,
                    Table.of(len(cells), columns),
                    sides=sides,
                    offsets=self.offsets or sides,
                    allow_new_levels=True,
                )
            except Problem as problem:
                cause = problem.detail.partition(" Correct the value")[0]
                raise Problem("invalid_model", f"The model is not defined on all the grid. {cause}") from problem
            yield _Block(rows.frame, cells[rows.picked], shares[rows.picked], np.delete(cells, rows.picked))
