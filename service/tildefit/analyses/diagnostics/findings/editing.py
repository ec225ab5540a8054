"""Changes to a specification. Formulas are written from their syntax trees, which quote names."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from tildefit.analyses.diagnostics.evidence import Evidence
from tildefit.analyses.remedies import changed
from tildefit.data.columns import Column
from tildefit.errors import Problem
from tildefit.formula.parser import parse
from tildefit.formula.syntax import Node
from tildefit.formula.terms import Term
from tildefit.models.fit import Fit
from tildefit.models.links import LINKS
from tildefit.numerics import Floats
from tildefit_schemas.model import Correlation, FamilyName, LinkName, Regression, StandardErrors, Variance

_WITH_LIKELIHOOD: dict[FamilyName, FamilyName] = {"quasipoisson": "negative_binomial", "quasibinomial": "binomial"}
_MOST_COLUMNS = 100


def with_family(fit: Fit, family: FamilyName, link: LinkName | None = None) -> Regression:
    """Options that the new family may not take go back to their defaults."""
    spec, variance = fit.spec, fit.spec.variance if family == fit.spec.family else None
    needs_pql = (spec.correlation or variance) and (family != "gaussian" or link not in (None, "identity"))
    method = "pql" if needs_pql else "agq" if spec.method == "agq" and family != "gaussian" else None
    points = spec.quadrature_points if method == "agq" else None
    return changed(
        fit, family=family, link=link, method=method, df_method=None, quadrature_points=points, variance=variance
    )


def with_side(model: Regression, **formulas: str) -> Regression:
    """With a formula for extra zeros or for the dispersion, and without what such a model cannot have."""
    method = model.method if model.method == "agq" else None
    return model.model_copy(update={**formulas, "method": method, "df_method": None, "standard_errors": None})


def with_structure(fit: Fit, **structure: Correlation | Variance) -> Regression:
    """Beyond linear models, it takes penalized quasi-likelihood."""
    method = "pql" if not fit.family.is_linear else fit.spec.method if fit.random or fit.residual else None
    return changed(
        fit,
        **structure,
        family="quasipoisson" if fit.spec.family == "negative_binomial" else fit.spec.family,
        method=method,
        df_method=None if fit.spec.df_method == "kenward_roger" else fit.spec.df_method,
        quadrature_points=None,
        standard_errors=None,
    )


def with_link(fit: Fit, link: LinkName) -> Regression:
    if fit.family.is_linear == replace(fit.family, link=LINKS[link]).is_linear:
        return changed(fit, link=link)
    return with_family(fit, fit.spec.family, link)


def with_terms(fit: Fit, terms: Iterable[Term]) -> Regression:
    """These fixed terms in place of the fit's."""
    formula = replace(fit.plan.formula, fixed=replace(fit.plan.formula.fixed, terms=tuple(terms)))
    staying = {key for node in formula.predictors for key in (node.text, node.label, *node.names)}
    contrasts = {key: contrast for key, contrast in fit.spec.contrasts.items() if key in staying}
    return changed(fit, formula=formula.text, contrasts=contrasts)


def with_variables(fit: Fit, swaps: Mapping[str, Node]) -> Regression:
    """Each variable that `swaps` names is replaced in every fixed term."""
    swapped = ([swaps.get(node.text, node) for node in term] for term in fit.plan.formula.fixed.terms)
    terms = (tuple({node.text: node for node in term}.values()) for term in swapped)
    return with_terms(fit, {frozenset(node.text for node in term): term for term in terms}.values())


def with_added(fit: Fit, text: str) -> Regression:
    return changed(fit, formula=f"{fit.plan.formula.text} + {text}")


def with_intercepts(fit: Fit, *groupings: str) -> Regression:
    """With a random intercept for each grouping, and without what a mixed model cannot have."""
    keeps_method = (fit.random or fit.residual) and fit.spec.method != "agq"
    return changed(
        fit,
        formula=" + ".join([fit.plan.formula.text, *(f"(1 | {grouping})" for grouping in groupings)]),
        family=fit.spec.family if keeps_method else _WITH_LIKELIHOOD.get(fit.spec.family, fit.spec.family),
        method=fit.spec.method if keeps_method else None,
        df_method=None if fit.spec.df_method == "between_within" else fit.spec.df_method,
        quadrature_points=None,
        standard_errors=None,
    )


def with_clusters(fit: Fit, name: str) -> Regression:
    return changed(fit, standard_errors=StandardErrors(kind="cluster", by=name))


def other_columns(evidence: Evidence) -> Iterator[tuple[str, Column]]:
    """The table's readable columns, in the fitted rows, but for those that the response or the weights come from."""
    sample = evidence.fit.sample
    names = [*sample.plan.formula.response.names, *(parse(sample.spec.weights).names if sample.spec.weights else ())]
    barred = set(sample.source.needed_for(names)[0])
    for name in list(sample.table.loaders)[:_MOST_COLUMNS]:
        if barred.isdisjoint(sample.source.needed_for([name])[0]):
            with suppress(Problem):  # a column that the model does not use need not be readable
                yield name, evidence.column(name)


def is_whole(values: Floats) -> bool:
    """Missing values aside. The first few settle it for most measurements."""
    return not any((np.abs(part - np.rint(part)) > 0).any() for part in (values[:100], values))
