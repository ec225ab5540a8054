"""What an analysis of variance tests: for each term, the combinations of the coefficients that would be zero."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg

from tildefit.analyses.combinations import difference, triangular_root
from tildefit.analyses.views import of_formula
from tildefit.design.layout import INTERCEPT, Layout
from tildefit.design.new_rows import frame_new_rows
from tildefit.design.plan import Frame, Plan
from tildefit.design.recoding import recoded, translation
from tildefit.formula.syntax import Call, Node
from tildefit.formula.terms import term_label
from tildefit.models.basis import find_basis
from tildefit.models.fit import Fit
from tildefit.models.fitting import fit_sample
from tildefit.models.sample import Sample
from tildefit.numerics import Floats
from tildefit_schemas.matrices import FormulaName
from tildefit_schemas.model import ContrastName


class Question(NamedTuple):
    """Whether the columns `own` add anything to a model that has all the others but those `left_out`."""

    term: str
    own: range
    left_out: list[int]


def questions(layout: Layout, kind: int, numbers: frozenset[str] = frozenset()) -> Iterator[Question]:
    """The intercept's comes first. A term is not contained in one that has more of the variables in `numbers`."""
    variables = [{node.text for node in term} for term in layout.terms.terms]
    if layout.intercept and kind != 2:
        yield Question(INTERCEPT, range(1), list(range(1, layout.width)) if kind == 1 else [])
    for term, own, span in zip(layout.terms.terms, variables, layout.spans, strict=True):
        left_out = list(range(span.stop, layout.width)) if kind == 1 else []
        for other, columns in zip(variables, layout.spans, strict=True):
            if kind == 2 and own < other and not (other - own) & numbers:
                left_out += columns
        yield Question(term_label(term), span, left_out)


@dataclass(frozen=True, eq=False)
class Coded:
    """A fit, seen through a coding of its factors."""

    fit: Fit
    plan: Plan
    mix: Floats
    """This coding's coefficients are `mix` times the fit's."""
    whole: Fit
    """The model that `fit` is one formula of."""

    @classmethod
    def of(cls, whole: Fit, contrast: ContrastName | None = None, component: FormulaName = "mean") -> "Coded":
        fit = of_formula(whole, component)
        plan = recoded(fit.plan, contrast) if contrast else fit.plan
        mix, exact = translation(fit.plan, plan)
        if exact:
            return cls(fit, plan, mix, whole)
        # Where a formula lacks an interaction's margins, another coding can be another model.
        plan = replace(whole.plan, codings=plan.codings)
        sample = replace(whole.sample, plan=plan, frame=_recoded_frame(whole.sample, plan))
        return cls.of(fit_sample(sample), None, component)

    @cached_property
    def frame(self) -> Frame:
        sample = self.fit.sample
        if self.plan.codings == sample.plan.codings:
            return sample.frame
        return replace(sample.frame, design=_recoded_frame(sample, self.plan).design)

    @cached_property
    def aliased(self) -> Floats:
        if self.frame is self.fit.sample.frame or not self.fit.aliased.size:
            return self.fit.aliased
        return find_basis(self.frame.design, None).null

    @cached_property
    def separated(self) -> Floats:
        return difference(self.mix.clip(0) @ self.fit.separated, (-self.mix).clip(0) @ self.fit.separated, 1e-9)

    def coefficients(self, columns: list[int], free: Floats) -> tuple[list[int], Floats]:
        """Passes over the columns that `free` ties to the model's others or to earlier ones.

        Gives those that stay, and their coefficients as estimable combinations of the fit's.
        """
        functions, free, staying = self.mix[columns], free[columns], np.ones(len(columns), bool)
        for row in reversed(range(len(columns))):
            if free[row].any():
                pivot = np.abs(free[row]).argmax()
                moved = np.flatnonzero(free[:, pivot])
                shares = free[moved, pivot, None] / free[row, pivot]
                functions[moved] = difference(functions[moved], shares * functions[row], 1e-9)
                free[moved], staying[row] = difference(free[moved], shares * free[row], 1e-8), False
        return [column for column, stays in zip(columns, staying, strict=True) if stays], functions[staying]


def _recoded_frame(sample: Sample, plan: Plan) -> Frame:
    old, new = sample.frame, frame_new_rows(plan, sample.table.take(sample.positions), sides=True, offsets=False).frame
    sides = {name: replace(side, design=new.sides[name].design) for name, side in old.sides.items()}
    return replace(old, design=new.design, sides=sides)


class Contrasts(NamedTuple):
    df: int
    rows: Floats | None
    """None where separation leaves a part of the hypothesis with no finite estimate."""


class Adjuster:
    """Makes a term's contrasts uncorrelated with the coefficients left out, under the covariance root root'.

    With `kept_only`, the aliased columns are no part of the model. Otherwise one may stand in for another.
    """

    def __init__(self, coded: Coded, root: Floats, kept_only: bool) -> None:
        self.coded, self.root = coded, root
        self.aliased = coded.aliased[:, :0] if kept_only else coded.aliased
        self.columns = set(coded.fit.kept.tolist() if kept_only else range(len(coded.mix)))
        self._last: tuple[list[int], list[int], list[int], Floats] = ([], [], [], np.zeros((0, len(root))))

    def contrasts(self, question: Question) -> Contrasts:
        columns = [column for column in (*question.own, *question.left_out) if column in self.columns]
        if columns != self._last[0][len(self._last[0]) - len(columns) :]:  # type 1 asks for tails of one sequence
            self._last = (columns, *self._in_sequence(columns))
        _, distinct, finite, rows = self._last
        df, own = sum(column in question.own for column in distinct), [column in question.own for column in finite]
        return Contrasts(df, rows[own] if sum(own) == df else None)

    def _in_sequence(self, columns: list[int]) -> tuple[list[int], list[int], Floats]:
        """Each row is a coefficient in the model that ends at its column: Doolittle's factor of the information."""
        distinct, _ = self.coded.coefficients(columns, self.aliased)
        finite, functions = self.coded.coefficients(columns, np.hstack([self.aliased, self.coded.separated]))
        triangle = triangular_root(functions @ self.root)
        if triangle is None:
            return distinct, finite, functions * np.nan
        return distinct, finite, linalg.solve_triangular(triangle / triangle.diagonal(), functions, unit_diagonal=True)


def plain_numbers(plan: Plan) -> frozenset[str]:
    """The variables that SAS and lmerTest take for covariates. To them, a matrix such as a spline is none."""

    def is_matrix(node: Node) -> bool:
        return isinstance(node, Call) and node.function.rpartition("::")[2] in ("poly", "ns", "bs", "scale")

    nodes = plan.formula.fixed.variables
    return frozenset(node.text for node in nodes if not plan.codings[node.text].contrast and not is_matrix(node))


def yates_contrasts(coded: Coded) -> Iterator[tuple[Question, Contrasts]]:
    """Type 3 as SAS and lmerTest define it, which empty cells do not upset (Goodnight 1980).

    Written with an indicator for every level, a term's contrasts are orthogonal to those of the terms that
    contain it. `coded` has treatment contrasts.
    """
    layout, columns = coded.plan.fixed, list(range(coded.plan.fixed.width))
    kept, functions = coded.coefficients(columns, coded.aliased)
    in_coding = replace(coded, mix=np.eye(layout.width)).coefficients(columns, coded.aliased)[1]
    general = in_coding @ translation(coded.plan, coded.plan, every_level=True)[0]
    for question in questions(layout, 2, plain_numbers(coded.plan)):
        own, containing = np.isin(kept, question.own), np.isin(kept, question.left_out)
        shares = np.linalg.lstsq(general[containing].T, general[own].T)[0].T
        yield question, Contrasts(int(own.sum()), functions[own] - shares @ functions[containing])
