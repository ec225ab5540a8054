"""Compares models of one response, on the rows that all of them can use."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from scipy import special

from tildefit.analyses.components import is_singular
from tildefit.analyses.views import as_reported
from tildefit.design.source import Source
from tildefit.errors import Problem, quote
from tildefit.models.bootstrap import bootstrap
from tildefit.models.fit import Fit
from tildefit.models.fitting import fit_sample
from tildefit.models.nesting import are_same, is_nested, is_on_boundary, parameter_count
from tildefit.models.refits import greatest_log_likelihood, is_plain_glm
from tildefit.models.sample import Sample, take_sample
from tildefit_schemas.comparison import ComparedModel, CompareRequest, Comparison
from tildefit_schemas.model import Regression
from tildefit_schemas.summary import Notice, Observations

Item = TypeVar("Item")
Result = TypeVar("Result")

_MESSAGES = {
    "rows_dropped": "Rows that any model cannot use were left out of all of them.",
    "refitted_by_ml": "Model {} was fitted by ML, since REML likelihoods depend on the fixed effects.",
    "not_nested": "Model {} has no test: neither it nor the one before is a special case of the other. Use AIC.",
    "boundary": "Model {} tests a parameter at the end of its range, such as a variance or a share of extra zeros at "
    "zero, where the χ² p-value is rough and usually too large. Set `test` to `bootstrap`.",
    "singular": "Model {} has a variance at its boundary.",
    "separation": "Model {} fits some rows perfectly, which makes a χ² p-value rough.",
    "density_against_probability": "Of model {} and the first, one has a density and the other probabilities, so "
    "their AICs compare only roughly, and only for counts that are not small.",
}


def compare(source: Source, request: CompareRequest) -> Comparison:
    specs = [_by_maximum_likelihood(spec) for spec in request.models]
    samples = _each(lambda spec: take_sample(source, spec), specs)
    shared = reduce(np.intersect1d, (sample.positions for sample in samples))
    if not len(shared):
        raise Problem("not_comparable", "No row can be used by every model.", pointer="/models")
    seen = _observations(samples, len(shared))
    if len(shared) < samples[0].table.rows:
        samples = _each(
            lambda spec: take_sample(replace(source, part=shared), spec.model_copy(update={"subset": None})), specs
        )
    _each(lambda sample: _require_comparable(samples[0], sample), samples)
    fits = _each(fit_sample, samples)
    seen.groups = {name: size for sample in samples for name, size in sample.observations.groups.items()}

    aic = np.array([fit.statistics.aic for fit in fits], float)
    weights = np.exp((np.fmin.reduce(aic) - aic) / 2)
    tests = [{}, *(_test(one, other, request) for one, other in pairwise(fits))]
    rows = [
        _row(fit, spec, weight, test)
        for fit, spec, weight, test in zip(fits, specs, weights / np.nansum(weights), tests, strict=True)
    ]
    echo = {"count": request.count, "seed": request.seed} if request.test == "bootstrap" else {}
    return Comparison(observations=seen, rows=rows, warnings=_notices(fits, rows, request, seen), **echo)


def _each(action: Callable[[Item], Result], items: list[Item]) -> list[Result]:
    """Points a problem at the model that has it."""
    results = []
    for index, item in enumerate(items):
        try:
            results.append(action(item))
        except Problem as problem:
            pointer = problem.facts.get("pointer", "/model")
            if pointer.startswith("/model"):
                problem.facts["pointer"] = f"/models/{index}{pointer.removeprefix('/model')}"
            raise
    return results


def _by_maximum_likelihood(spec: Regression) -> Regression:
    return spec.model_copy(update={"method": "ml" if spec.method in (None, "reml") else spec.method, "df_method": None})


def _observations(samples: list[Sample], used: int) -> Observations:
    excluded = max(sample.observations.excluded for sample in samples)
    missing = {name: count for sample in samples for name, count in sample.observations.missing.items()}
    dropped = samples[0].table.rows - excluded - used
    return Observations(used=used, dropped=dropped, excluded=excluded, missing=missing, groups={})


def _require_comparable(first: Sample, sample: Sample) -> None:
    assert sample.spec.standard_errors
    if sample.spec.method == "pql":
        raise Problem("not_comparable", "A fit by `pql` has no likelihood. Use `anova` or `hypothesis`.")
    if sample.spec.method == "firth" or sample.spec.standard_errors.kind != "model":
        what = (
            "Firth's penalty differs from model to model"
            if sample.spec.method == "firth"
            else "Robust errors distrust it"
        )
        raise Problem(
            "not_comparable", f"A comparison rests on the plain likelihood. {what}: use `anova` or `hypothesis`."
        )
    one, other = first.outcome, sample.outcome
    names = [quote(each.plan.formula.response.text) for each in (first, sample)]
    flipped = one.classes and other.classes and np.array_equal(one.y, 1 - other.y)
    if not flipped and not are_same(one.y, other.y):
        detail = f"The responses {names[0]} and {names[1]} differ, so their likelihoods cannot be compared."
        raise Problem("not_comparable", f"{detail} In place of a transformation, try a link.")
    has_mass = [each.family.measures != "amounts" or "zero_inflation" in each.plan.sides for each in (first, sample)]
    if first.family.measures == sample.family.measures and has_mass[0] != has_mass[1] and (one.y == 0).any():
        detail = "One model gives the zeros a probability and the other a density, so their likelihoods differ in kind."
        raise Problem("not_comparable", detail)
    # A Gaussian row's precision is part of its model. Any other weight multiplies the row's log-likelihood.
    counts = [
        each.outcome.repeats if each.family.name == "gaussian" else each.outcome.weights for each in (first, sample)
    ]
    if not are_same(*counts):
        raise Problem("not_comparable", "The models count their rows differently. Give them the same `weights`.")


def _row(fit: Fit, spec: Regression, weight: float, test: dict[str, Any]) -> ComparedModel:
    found, count = fit.statistics, parameter_count(fit)
    room = fit.sample.outcome.count - count - 1
    return ComparedModel(
        model=fit.spec.model_copy(update={"subset": spec.subset}),
        parameters=count,
        aicc=found.aic + 2 * count * (count + 1) / room if found.aic is not None and room > 0 else None,
        akaike_weight=weight,
        **found.model_dump(include={"df_residual", "deviance", "log_likelihood", "aic", "bic"}),
        **test,
    )


def _test(one: Fit, other: Fit, request: CompareRequest) -> dict[str, Any]:
    small, large = sorted((one, other), key=parameter_count)
    if not (df := parameter_count(large) - parameter_count(small)) or not is_nested(small, large):
        return {}
    less, more = small.statistics, large.statistics
    if request.test == "auto" and large.family.shape_kind == "dispersion" and is_plain_glm(large):
        f = (
            np.maximum(np.subtract(less.deviance or 0, more.deviance or 0), 0)
            / df
            / (large.family.dispersion or np.nan)
        )
        return {
            "test": "f",
            "statistic": f,
            "df": df,
            "den_df": more.df_residual,
            "p_value": special.fdtrc(df, more.df_residual, f),
        }
    if less.log_likelihood is None or more.log_likelihood is None:
        raise Problem("invalid_model", "A quasi family has no distribution to draw responses from.", pointer="/test")
    if request.test == "auto":
        statistic = max(2 * (more.log_likelihood - (greatest_log_likelihood(small) or 0)), 0)
        return {
            "test": "likelihood_ratio",
            "statistic": statistic,
            "df": df,
            "p_value": special.chdtrc(df, statistic),
            "boundary": is_on_boundary(small, large),
        }
    statistic = max(2 * (more.log_likelihood - less.log_likelihood), 0)
    drawn = np.array([null.value - full.value for null, full in bootstrap([small, large], request.count, request.seed)])
    # A draw with no maximum counts against the larger model.
    below = np.count_nonzero(np.maximum(drawn, 0) < statistic - 1e-3)
    return {"test": "bootstrap", "statistic": statistic, "df": df, "p_value": 1 - below / (request.count + 1)}


def _notices(fits: list[Fit], rows: list[ComparedModel], request: CompareRequest, seen: Observations) -> list[Notice]:
    pairs = zip(fits, request.models, strict=True)
    kinds = [fit.family.measures == "amounts" for fit in fits]
    cases = {
        "rows_dropped": [bool(seen.dropped)],
        "refitted_by_ml": [
            fit.family.is_linear and not is_plain_glm(fit) and spec.method != "ml" for fit, spec in pairs
        ],
        "not_nested": [False, *(row.test is None for row in rows[1:])],
        "boundary": [row.boundary for row in rows],
        "singular": [is_singular(fit) for fit in fits],
        "separation": [bool(as_reported(fit).separated.size) for fit in fits],
        "density_against_probability": [kind != kinds[0] for kind in kinds],
    }
    places = {code: ", ".join(str(place + 1) for place in np.flatnonzero(holds)) for code, holds in cases.items()}
    return [Notice(code=code, message=_MESSAGES[code].format(where)) for code, where in places.items() if where]
