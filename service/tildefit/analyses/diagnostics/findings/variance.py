"""A spread that changes where the family says that it does not."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from tildefit.analyses.diagnostics.evidence import Evidence
from tildefit.analyses.diagnostics.findings.editing import with_family, with_side, with_structure
from tildefit.analyses.diagnostics.findings.fault import CHANCE, SEARCHED_ROWS, Fault, Remedy
from tildefit.analyses.diagnostics.findings.trend import nonlinearity, numeric_predictors
from tildefit.analyses.remedies import changed
from tildefit.errors import listing, quote
from tildefit.formula.syntax import Node
from tildefit.models.fit import Fit
from tildefit.numerics import Floats, Ints
from tildefit_schemas.model import StandardErrors, Variance

_VARIATION = 0.15
"""The coefficient of variation of the standard deviation that matters. Two halves have it at a ratio of 1.35."""


class Change(NamedTuple):
    p_value: float
    ratio: float
    """Of the largest standard deviation to the smallest."""
    rises: bool


def heteroscedasticity(whole: Evidence) -> Fault | None:
    errors = whole.fit.spec.standard_errors
    if whole.family.shape_kind != "dispersion" or whole.outcome.classes or (errors and errors.kind != "model"):
        return None
    evidence = whole.thinned(SEARCHED_ROWS)
    plan = evidence.fit.plan
    numbers = [(one.base, _quarters(one.values)) for one in evidence.shared(numeric_predictors)]
    factors = [node for node in plan.formula.fixed.variables if plan.codings[node.text].contrast]
    cuts: list[tuple[Node | None, Ints]] = [*numbers, *((node, evidence.levels(node).codes) for node in factors)]
    cuts.append((None, _quarters(evidence.fixed_linear)))
    changes = [(node, found) for node, codes in cuts if (found := _change(evidence, codes, CHANCE / len(cuts)))]
    if not changes:
        return None
    changes.sort(key=lambda pair: pair[1].p_value)
    (first, change), causes = changes[0], [node for node, _ in changes if node]
    name = quote(first.label) if first else "the fitted mean"
    by_mean = spread_by_mean(evidence)
    return Fault(
        f"The residuals' spread changes with {name}, by a factor of {change.ratio:.2g}, so model-based standard "
        "errors and prediction intervals are too narrow in some places and too wide in others.",
        list(_remedies(whole, causes, grows=bool(by_mean and by_mean.rises))),
        sampled_rows=evidence.sampled_rows,
    )


def spread_by_mean(evidence: Evidence) -> Change | None:
    direction = np.sign(evidence.mean.slope[0])
    return _change(evidence, _quarters(direction * evidence.fixed_linear), CHANCE)


def _quarters(values: Floats) -> Ints:
    edges = np.quantile(values, [0.25, 0.5, 0.75], method="lower")
    # Where the largest value is an edge, its rows would share a quarter with all that are below them.
    return np.searchsorted(edges, values) + (values == edges[-1]) * (edges[-1] == values.max())


def _change(evidence: Evidence, codes: Ints, chance: float) -> Change | None:
    """Levene's test. Where the residuals' shape changes with the mean, only their squares keep the same mean."""
    family = evidence.family
    power = 1 if family.name == "gaussian" or (family.name == "gamma" and family.is_glm) else 2
    sizes = np.abs(evidence.pearson / np.sqrt(evidence.room)) ** power
    usable = np.isfinite(sizes)
    if not evidence.fit.random:  # a pair of rows with a mean to itself has one residual between them, not two
        usable &= evidence.leverage < 0.49
    sizes, codes = sizes[usable], codes[usable]
    counts = np.bincount(codes)
    means, df = np.bincount(codes, sizes) / np.maximum(counts, 1), np.count_nonzero(counts) - 1
    if df < 1 or (room := len(sizes) - df - 1) < 5:
        return None
    between, within = counts @ np.square(means - sizes.mean()), np.sum(np.square(sizes - means[codes])) / room
    p_value = special.fdtrc(df, room, between / df / within)
    if not p_value < chance or between - df * within < len(sizes) * (power * _VARIATION * sizes.mean()) ** 2:
        return None
    means = means[counts >= min(5, np.sort(counts)[-2])] ** (1 / power)
    return Change(p_value, means.max() / max(means.min(), 1e-3 * means.max()), bool(means[-1] > 1.2 * means[0]))


def _remedies(evidence: Evidence, causes: list[Node], grows: bool) -> Iterator[Remedy]:
    fit, positive = evidence.fit, evidence.outcome.y.min() > 0
    if grows and positive and fit.family.name == "gaussian" and not fit.spec.weights:
        for link in dict.fromkeys([fit.spec.link, *([] if fit.plan.formula.offsets else ["log"])]):
            advice = f"A gamma family (with the {link} link) has a spread that grows with the mean."
            yield Remedy(with_family(fit, "gamma", link), advice, unless=[nonlinearity, heteroscedasticity])  # type: ignore[arg-type]
    yield from _spread_models(fit, causes)
    if not fit.random:
        kind = StandardErrors(kind="HC3" if np.isfinite(evidence.room).all() else "HC1")
        yield Remedy(changed(fit, standard_errors=kind), "Robust errors make the coefficients' tests valid.")


def _spread_models(fit: Fit, causes: list[Node]) -> Iterator[Remedy]:
    if not causes:
        return
    if fit.family.is_linear or fit.spec.method == "pql":
        first, coding = causes[0], fit.plan.codings.get(causes[0].text)
        variance = Variance(kind="by_level" if coding and coding.contrast else "exponential", by=first.text)
        yield Remedy(with_structure(fit, variance=variance), f"A variance function follows {quote(first.label)}.")
    terms = [fit.spec.dispersion_formula or "~ 1", *(node.text for node in causes)]
    model = with_side(fit.spec, dispersion_formula=" + ".join(terms).replace("~ 1 + ", "~ "))
    advice = f"A dispersion formula lets the spread follow {listing(node.label for node in causes)}."
    yield Remedy(model.model_copy(update={"variance": None}), advice)
