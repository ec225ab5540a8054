"""Estimates that rest on too little: on a few rows, or on the small part of a predictor that is its own."""

import json

import numpy as np
from scipy import special

from tildefit.analyses.diagnostics.evidence import Evidence
from tildefit.analyses.diagnostics.findings.editing import with_terms
from tildefit.analyses.diagnostics.findings.fault import CHANCE, Fault, Remedy
from tildefit.analyses.diagnostics.layout import (
    cooks_threshold,
    estimated_terms,
    largest,
    log_inflations,
    model_based_root,
)
from tildefit.analyses.remedies import changed
from tildefit.data.columns import Categories
from tildefit.errors import listing
from tildefit.formula.syntax import quote_name
from tildefit.formula.terms import Term, term_label

_MOST_ROWS = 5
_INFLATION = 10
"""Of a variance, for each of a term's coefficients."""
_MOST_DROPPED = 20


def influential_rows(evidence: Evidence) -> Fault | None:
    fit = evidence.fit
    if not (len(fit.kept) and evidence.has_influence):
        return None
    distances = evidence.cooks_distance
    if fit.random:  # lme4's distance also counts a row's pull on its own group's effect
        own = evidence.weights * fit.random.conditional_variance() / evidence.dispersion
        distances = distances * (1 - own / evidence.leverage)
    # A row that is far out but on the trend moves the estimates by chance alone, so it must move them further.
    is_off_trend = np.abs(np.nan_to_num(evidence.studentized)) > -special.ndtri(CHANCE / 2)
    if not (flagged := distances > cooks_threshold(evidence) * np.where(is_off_trend, 1, 5)).any():
        return None
    rows = [row for row in largest(evidence, np.where(flagged, distances, 0), _MOST_ROWS) if flagged[row]]
    numbers = ", ".join(str(fit.sample.row_number(row)) for row in rows)
    subject = f"Row {numbers} alone moves" if len(rows) == 1 else f"Rows {numbers} each move"
    conditions = [f"({fit.spec.subset})"] * bool(fit.spec.subset) + [f"!({_values_of(evidence, row)})" for row in rows]
    advice = "Check the data for errors, and compare the fit that leaves such rows out."
    return Fault(
        f"{subject} the estimates by more than their usual error (Cook's distance {distances[rows[0]]:.3g}), so "
        "conclusions may rest on very few rows.",
        [Remedy(changed(fit, subset=" & ".join(conditions)), advice)],
    )


def _values_of(evidence: Evidence, row: int) -> str:
    """A condition that only this row meets, and rows that the model cannot tell from it."""
    formula, tests = evidence.fit.plan.formula, []
    for name in dict.fromkeys([*formula.response.names, *formula.names]):
        column, text = evidence.column(name), quote_name(name)
        if isinstance(column, Categories) and column.codes[row] >= 0:
            tests.append(f"{text} == {json.dumps(column.label(row), ensure_ascii=False)}")
        elif not isinstance(column, Categories) and np.isfinite(value := float(column.values[row])):
            tests.append(f"{text} == {value!r}".removesuffix(".0"))
    return " & ".join(tests)


def collinearity(evidence: Evidence) -> Fault | None:
    """Among main effects. Powers and products of a predictor go with it, and mislead no one who reads them together."""
    fit, terms = evidence.fit, evidence.fit.plan.formula.fixed.terms
    if not fit.plan.fixed.intercept or not (inflated := _inflated(evidence, set())):
        return None
    dropped: set[str] = set()
    while len(dropped) < _MOST_DROPPED and (still := _inflated(evidence, dropped)):
        dropped.add(max(reversed(still), key=lambda name: round(still[name], 6)))
    staying = [term for term in terms if not any(_source((node,)) in dropped for node in term)]
    return Fault(
        f"The other predictors nearly determine {listing(inflated)}, which makes standard errors up to "
        f"{np.sqrt(max(inflated.values())):.3g} times as large, so these effects cannot be told apart. Predictions "
        "are not harmed.",
        [
            Remedy(
                with_terms(fit, staying), f"Without {listing(sorted(dropped))}, the others also stand for its effect."
            )
        ],
    )


def _source(term: Term) -> str:
    return ", ".join(term[0].names)


def _inflated(evidence: Evidence, dropped: set[str]) -> dict[str, float]:
    terms, columns = evidence.fit.plan.formula.fixed.terms, estimated_terms(evidence.fit)
    singles = {term[0].names for term in terms if len(term) == 1}
    sets: dict[str, list[int]] = {}
    without = []
    for term in terms:
        is_product = len(term) > 1 or (len(term[0].names) > 1 and all((name,) in singles for name in term[0].names))
        if is_product or _source(term) in dropped:
            without += columns[term_label(term)]
        elif columns[term_label(term)]:
            sets.setdefault(_source(term), []).extend(columns[term_label(term)])
    if len(sets) < 2:
        return {}
    logs = log_inflations(model_based_root(evidence.fit), list(sets.values()), without)
    factors = {name: float(np.exp(log / len(sets[name]))) for name, log in zip(sets, logs, strict=True)}
    return {name: factor for name, factor in factors.items() if factor >= _INFLATION}
