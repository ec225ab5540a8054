"""The residuals' covariance, as nlme has it: standard deviations that vary, about a correlation matrix."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tildefit.data.columns import Categories, Column, Numbers, as_categories
from tildefit.data.table import Table
from tildefit.design.evaluation import Evaluator
from tildefit.design.groups import find_groups
from tildefit.design.matrix import Design, dense_design
from tildefit.design.plan import Frame
from tildefit.errors import Problem, pointing_at, quote, require_within
from tildefit.formula.parser import parse
from tildefit.formula.syntax import Node
from tildefit.formula.terms import grouping_of
from tildefit.models.correlations import NO_WHITENING, CompoundSymmetry, CorrelationModel, Markov, Whitening, spatial
from tildefit.numerics import Floats, Ints
from tildefit.settings import limits
from tildefit_schemas.model import Correlation, Regression


class Spread(NamedTuple):
    """The logarithm of a row's relative standard deviation is its row of the design, less the mean row, times δ."""

    design: Design
    centre: Floats
    levels: tuple[str, ...]
    """For `by_level`."""

    def logs(self, parameters: Floats) -> Floats:
        return self.design.times(parameters) - self.centre @ parameters


@dataclass(frozen=True, eq=False)
class Dependence:
    """Its parameters are the spread's, and last the correlation's."""

    spread: Spread | None
    correlation: CorrelationModel | None
    groups: Ints | None
    """Those within which rows are correlated."""

    def log_deviations(self, parameters: Floats) -> Floats | float:
        return self.spread.logs(parameters[: len(self.spread.centre)]) if self.spread else 0.0

    def whitening(self, parameters: Floats) -> Whitening | None:
        return self.correlation.whitening(parameters[-1]) if self.correlation else NO_WHITENING


@dataclass(frozen=True, eq=False)
class ResidualFit:
    """The estimates of a Dependence. The family's dispersion is then the variance where the spread is 1."""

    parameters: Floats
    errors: Floats
    """Independent errors of one standard deviation in them, a column each."""
    scale_errors: Floats
    """What each does to the logarithm of the variance."""


@dataclass(frozen=True)
class DependenceColumns:
    """What a specification's residual structure reads, in every row of a table."""

    by: list[tuple[Node, Column]]
    groups: list[tuple[Node, Categories]]
    positions: list[tuple[Node, Numbers]]

    @classmethod
    def read(cls, evaluator: Evaluator, spec: Regression) -> "DependenceColumns":
        columns = cls([], [], [])
        if spec.variance:
            with pointing_at("/model/variance/by"):
                node, by_level = parse(spec.variance.by), spec.variance.kind == "by_level"
                columns.by.append(
                    (node, as_categories(evaluator.column(node)) if by_level else evaluator.numbers(node))
                )
        if spec.correlation:
            with pointing_at("/model/correlation"):
                nodes = grouping_of(parse(spec.correlation.group)) if spec.correlation.group else ()
                columns.groups.extend((node, as_categories(evaluator.column(node))) for node in nodes)
                columns.positions.extend(
                    (node, evaluator.numbers(node)) for node in map(parse, spec.correlation.position)
                )
        return columns

    def dependence(self, spec: Regression, frame: Frame, table: Table, picked: Ints | None) -> Dependence:
        """`table` has the frame's rows."""
        spread = correlation = groups = None
        if spec.variance:
            with pointing_at("/model/variance/by"):
                spread = _spread(spec.variance.kind, self.by[0][0], self.by[0][1].take(picked), frame.design, table)
        if spec.correlation:
            factors = [column.take(picked) for _, column in self.groups]
            groups = find_groups(factors)[1] if factors else np.zeros(frame.rows, np.int32)
            points = np.array([column.take(picked).values for _, column in self.positions]).T
            with pointing_at("/model/correlation"):
                _require_nested(spec.correlation, groups, frame)
                correlation = _correlation(spec.correlation.kind, groups, points, table)
        return Dependence(spread, correlation, groups)


def _spread(kind: str, node: Node, by: Column, design: Design, table: Table) -> Spread:
    if isinstance(by, Categories):
        by = by.without_unused()
        require_within(limits(), "covariance_parameters", len(by.levels), "The number of levels with a variance")
        if (counts := by.counts()).min() < 2:
            raise Problem("invalid_data", f"{quote(by.levels[counts.argmin()])} has one row, which has no variance.")
        spread = Spread(design.indicators(by.codes - 1, len(counts) - 1), counts[1:] / len(by), by.levels)
    else:
        if kind == "power" and (by.values == 0).any():
            place = table.place_of(node.label, by, int((by.values == 0).argmax()))
            detail = f"{quote(node.label)} is 0 in row {place['row']}, and a power of 0 is no variance."
            raise Problem("invalid_data", f"{detail} Use `exponential`.", **place)
        values = np.log(np.abs(by.values)) if kind == "power" else by.values
        spread = Spread(dense_design(values[:, None]), values.mean(keepdims=True), ())
    if not len(spread.centre) or not np.ptp(spread.design.column(0)):
        raise Problem("invalid_data", f"{quote(node.label)} is the same in every row, so no variance can vary with it.")
    return spread


def _require_nested(correlation: Correlation, groups: Ints, frame: Frame) -> None:
    for part in frame.random:
        holder = np.empty(groups.max() + 1, np.int32)
        holder[groups] = part.groups
        if (holder[groups] != part.groups).any():
            raise Problem(
                "invalid_model",
                f"Rows that are correlated must share their random effects, but those of {quote(correlation.group)} "
                "do not. Set `group` to the innermost grouping, or to one inside it, such as `a/b`.",
            )
        is_intercept = part.effects.width > 0 and not np.ptp(part.effects.column(0))
        if correlation.kind == "compound_symmetry" and is_intercept and part.groups.max() == groups.max():
            raise Problem("invalid_model", "A random intercept is compound symmetry already. Keep one of the two.")


def _correlation(kind: str, groups: Ints, points: Floats, table: Table) -> CorrelationModel:
    sizes = np.bincount(groups)
    if sizes.max() < 2 or (kind == "compound_symmetry" and len(sizes) < 2):
        need = "several groups" if sizes.max() > 1 else "groups with several rows"
        raise Problem("invalid_model", f"The correlation `{kind}` needs {need}. Look at `group`.")
    return correlation_within(kind, groups, points, table)


def correlation_within(kind: str, groups: Ints, points: Floats, table: Table) -> CorrelationModel:
    sizes = np.bincount(groups)
    by_place = points.size and kind != "compound_symmetry"
    order = np.lexsort([*points.T, groups] if by_place else [groups])
    before = np.arange(len(groups), dtype=float) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    if kind == "compound_symmetry":
        return CompoundSymmetry(order, before)
    steps = np.diff(points[order], axis=0, prepend=0) if by_place else np.ones((len(order), 1))
    faults = {
        "have the same position, so they would be perfectly correlated": ~steps.any(axis=1),
        "are not a whole number of steps apart, as `ar1` needs. Use `car1`": (kind == "ar1") & (steps[:, 0] % 1 != 0),
    }
    for fault, found in faults.items():
        if len(places := np.flatnonzero(found & (before > 0))):
            one, other = (table.row_number(row) for row in order[places[0] - 1 : places[0] + 1])
            raise Problem("invalid_data", f"Rows {one} and {other} of one group {fault}.", row=other)
    if kind == "gaussian" or steps.shape[1] > 1:
        return spatial(
            kind, groups.argsort(kind="stable"), sizes, points if by_place else before[order.argsort(), None]
        )
    gaps = np.where(before > 0, steps[:, 0], 0.0)
    closest, typical = np.quantile(gaps[before > 0], [0, 0.5], method="lower")
    return Markov(kind, closest, typical, order, gaps)
