"""Describes the columns that a model reads: what a request for predictions has to send."""

from collections.abc import Iterable, Sequence
from typing import Literal

from tildefit.data.columns import Categories
from tildefit.design.source import Source
from tildefit.formula.syntax import Call, Name, Node, walk
from tildefit.formula.terms import Formula
from tildefit.numerics import Ints
from tildefit_schemas.summary import Variable

_FACTOR_MAKERS = {"factor", "as.factor", "ordered", "as.ordered", "relevel", "as.character", "interaction"}


def made_factors(nodes: Iterable[Node]) -> set[str]:
    """The columns that these variables turn into factors, as `factor(dose)` does."""
    calls = (part for node in nodes for part in walk(node) if isinstance(part, Call))
    arguments = (node for call in calls if call.function in _FACTOR_MAKERS for _, node in call.arguments)
    return {node.name for node in arguments if isinstance(node, Name)}


def describe_variables(
    source: Source, formula: Formula, names: Sequence[str], rows: Ints | None
) -> tuple[Variable, ...]:
    roles: dict[str, Literal["response", "predictor", "offset", "grouping", "other"]] = {}
    for role, nodes in (
        ("response", [formula.response]),
        ("grouping", formula.grouping_factors),
        ("offset", formula.every_offset),
        ("predictor", formula.predictors),
    ):
        roles |= dict.fromkeys(source.needed_for(name for node in nodes for name in node.names)[0], role)  # type: ignore[arg-type]
    factors, variables = made_factors(formula.predictors), []
    for name in names:
        column = source.raw[name]
        variable = Variable(name=name, role=roles.get(name, "other"), type=column.type)
        if variable.role in ("response", "predictor", "offset"):
            column = column.take(rows)
            if isinstance(column, Categories) or name in factors:
                variable.levels = list(column.categories().without_unused().levels)
            elif column.type != "boolean":
                variable.range = column.extent.low, column.extent.high
        variables.append(variable)
    return tuple(variables)
