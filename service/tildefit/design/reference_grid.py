"""The axes of emmeans' reference grid: factors at all their levels, and covariates at their means."""

from collections.abc import Mapping, Sequence
from itertools import permutations

import numpy as np

from tildefit.data.columns import Column
from tildefit.design.grid import Axis
from tildefit.design.groups import cross
from tildefit.design.plan import Plan
from tildefit.design.predictors import Predictor, is_coded
from tildefit.errors import Problem, listing
from tildefit.formula.syntax import Call
from tildefit.numerics import Floats, Ints
from tildefit_schemas.base import Level


def is_factor(plan: Plan, predictor: Predictor) -> bool:
    """A number is one in `factor(x)` or `cut(x, 3)`, but not in a condition such as `x > 3`."""
    made = (node for node in predictor.variables if isinstance(node, Call) and is_coded(plan, node))
    return predictor.has_levels or any(
        node.function != "ifelse" and plan.codings[node.text].labels != ("FALSE", "TRUE") for node in made
    )


class ReferenceGrid:
    def __init__(
        self,
        plan: Plan,
        predictors: Mapping[str, Predictor],
        at: Mapping[str, Sequence[Level]],
        repeats: Floats | None,
    ) -> None:
        self.plan, self.predictors = plan, predictors
        self.values: dict[str, Column] = {}
        self._places: dict[str, Ints] = {}
        """Of the levels in use among the distinct ones, for the predictors that are taken at their levels."""
        for name, predictor in predictors.items():
            if is_factor(plan, predictor) or (predictor.has_two_values and name not in at):
                levels = predictor.distinct[0]
                self._places[name] = predictor.places_of(at[name]) if name in at else np.arange(len(levels))
                self.values[name] = levels.take(self._places[name])
            else:
                self.values[name] = predictor.numbers_of(at[name]) if name in at else predictor.mean(repeats)

    def nesting(self) -> dict[str, list[str]]:
        """For each factor, those that it is nested in: by its levels, or by the formula, as in `a / b`."""
        terms = [{name for node in term for name in node.names} for term in self.plan.formula.fixed.terms]
        nested: dict[str, list[str]] = {}
        for inner, outer in permutations(self._places, 2):
            (levels, places), (outer_levels, outer_places) = (self.predictors[n].distinct for n in (inner, outer))
            if inner in nested.get(outer, ()) or len(outer_levels) < 2 or min(places.min(), outer_places.min()) < 0:
                continue
            with_inner, with_outer = ([term for term in terms if name in term] for name in (inner, outer))
            by_formula = 0 < len(with_inner) < len(with_outer) and all(outer in term for term in with_inner)
            if by_formula or len(cross(places, len(levels), outer_places, len(outer_levels))[1]) == len(levels):
                nested.setdefault(inner, []).append(outer)
        return nested

    def axes(self, apart: Sequence[str], nesting: Mapping[str, list[str]]) -> list[Axis]:
        """The columns `apart` come first, in order. All others are averaged over."""
        families = {name: [name] for name in dict.fromkeys([*apart, *self.values])}
        for inner, outers in nesting.items():
            joined = [name for name in families if any(name in families[other] for other in (inner, *outers))]
            families |= dict.fromkeys(joined, joined)
        axes = []
        for name, family in families.items():
            if len(family) == 1:
                values = self.values[name]
                axes.append(Axis.apart({name: values}) if name in apart else Axis.averaged(name, values))
            elif name == family[0]:
                axes.append(self._nested_axis(family, apart, nesting))
        return axes

    def _nested_axis(self, family: list[str], apart: Sequence[str], nesting: Mapping[str, list[str]]) -> Axis:
        """Only the combinations that occur, each factor's levels weighing the same within those that hold them."""
        places = []
        for name in family:
            levels, codes = self.predictors[name].distinct
            in_use = np.full(len(levels), -1)
            in_use[self._places[name]] = np.arange(len(self._places[name]))
            places.append(in_use[codes])
        rows = np.array(places)[:, np.min(places, axis=0) >= 0]
        if not rows.size:
            raise Problem("invalid_model", f"No fitted row has the levels of {listing(family)} that `at` gives.")
        points = dict(zip(family, rows[:, np.unique(_combined(list(rows)), return_index=True)[1]], strict=True))
        weights = np.ones(len(points[family[0]]))
        for name, outers in nesting.items():
            if name in points:
                holders = _combined([points[outer] for outer in outers])
                firsts = np.unique(_combined([holders, points[name]]), return_index=True)[1]
                weights /= np.bincount(holders[firsts])[holders]
        cells = _combined([0 * points[family[0]], *(points[name] for name in family if name in apart)])
        return Axis({name: self.values[name].take(points[name]) for name in family}, cells, weights)


def _combined(codes: list[Ints]) -> Ints:
    """Numbers the combinations that occur, the first code varying fastest."""
    combined = np.zeros(len(codes[0]), np.intp)
    for code in reversed(codes):
        combined = np.unique(combined * (code.max() + 1) + code, return_inverse=True)[1]
    return combined
