"""Specifications to try next. Each can be posted as it is."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tildefit.formula.terms import RandomTerm
from tildefit.models.fit import Fit
from tildefit_schemas.model import Regression


def changed(fit: Fit, **changes: Any) -> Regression:
    return fit.spec.model_copy(update=changes)


def with_random_terms(fit: Fit, terms: Sequence[RandomTerm]) -> Regression:
    formula = replace(fit.plan.formula, random=tuple({term.text: term for term in terms}.values())).text
    if terms and fit.random:
        return changed(fit, formula=formula)
    return changed(fit, formula=formula, method=None, df_method=None, quadrature_points=None)


def for_overdispersion(fit: Fit) -> Regression | None:
    if fit.family.measures == "counts":
        return changed(fit, family="negative_binomial")
    return None if fit.random else changed(fit, family="quasibinomial")
