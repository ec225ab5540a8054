"""Comparisons, intervals and margins of models with several predictors or a residual structure, beyond R's cases."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pytest import approx
from scipy import stats
from statsmodels.discrete.count_model import ZeroInflatedPoisson

from r.tables import table
from serving import as_data, problem

SCHOOLS = pd.DataFrame(table("schools")).assign(
    some=lambda rows: rows["count"] * rows.won,
    more=lambda rows: rows["count"] + 1,
    grade=lambda rows: np.digitize(rows.y, [9.5, 11.5]),
)
TRIALS = "cbind(hits, trials - hits) ~ x"


def model(formula, family="gaussian", zeros=None, shape=None, **fields):
    sides = {"zero_inflation_formula": zeros, "dispersion_formula": shape}
    return {"formula": formula, "family": family, **sides, **fields}


def correlated(kind, formula="y ~ x", group="school"):
    return model(formula, correlation={"kind": kind, "group": group})


def spread(by, formula="y ~ x", kind="by_level"):
    return model(formula, variance={"kind": kind, "by": by})


def compare(service, *models, data=SCHOOLS, **options):
    return service.send_json("/v1/compare", {"data": as_data(data), "models": models, **options})


def column(rows, key):
    return [row[key] for row in rows]


@pytest.mark.parametrize(
    ("small", "large", "df", "boundary"),
    [
        (model("some ~ x", "poisson"), model("some ~ x", "poisson", "~ 1"), 1, True),
        (model("some ~ x", "poisson", "~ 1"), model("some ~ x", "poisson", "~ a"), 2, False),
        (model("some ~ x", "poisson", "~ 1"), model("some ~ x", "negative_binomial", "~ 1"), 1, True),
        (model("more ~ x", "truncated_poisson"), model("more ~ x", "truncated_negative_binomial"), 1, True),
        (model(TRIALS, "binomial"), model(TRIALS, "beta_binomial"), 1, True),
        (model("count ~ x", "negative_binomial"), model("count ~ x", "negative_binomial", shape="~ a"), 2, False),
        (model("y ~ x"), model("y ~ x", shape="~ x"), 1, False),
        (model("grade ~ x", "ordinal"), model("grade ~ x + (1 | school)", "ordinal"), 1, True),
        (model("grade ~ x", "multinomial"), model("grade ~ x + a", "multinomial"), 4, False),
        (model("y ~ x"), correlated("ar1"), 1, False),
        (model("y ~ x"), correlated("car1"), 1, True),
        (correlated("ar1"), correlated("ar1", "y ~ x + a"), 2, False),
        (spread("a"), spread("a", "y ~ x + size"), 1, False),
        (spread("a"), model("y ~ x", shape="~ a + x"), 1, False),
    ],
)
def test_a_special_case_gets_a_likelihood_ratio_test(service, small, large, df, boundary):
    first, row = compare(service, small, large).json()["rows"]
    assert (row["test"], row["df"], row["boundary"]) == ("likelihood_ratio", df, boundary)
    assert row["statistic"] == approx(2 * (row["log_likelihood"] - first["log_likelihood"]), abs=1e-6)


@pytest.mark.parametrize(
    ("small", "large"),
    [
        (model("some ~ x", "poisson", "~ 1"), model("some ~ x + a", "poisson")),
        (model("some ~ x", "poisson", "~ x"), model("some ~ x", "poisson", "~ a")),
        (model("some ~ x", "poisson"), model("some ~ x", "poisson", "~ 0 + size")),
        (model("some ~ x", "poisson"), model("some ~ x", "truncated_poisson", "~ 1")),
        (model("y ~ x", shape="~ x"), model("y ~ x + a")),
        (model("grade ~ x", "ordinal"), model("grade ~ x", "multinomial")),
        (correlated("ar1"), model("y ~ x + a")),
        (correlated("ar1"), correlated("compound_symmetry", "y ~ x + a")),
        (correlated("ar1"), correlated("ar1", "y ~ x + a", "rater")),
        (spread("x", kind="power"), spread("x", "y ~ x + a", "exponential")),
    ],
)
def test_what_is_no_special_case_gets_no_test(service, small, large):
    first, row = compare(service, small, large).json()["rows"]
    assert row["parameters"] > first["parameters"]
    assert row["p_value"] is None


def test_zero_inflation_is_tested_as_in_statsmodels(service):
    plain = smf.poisson("some ~ x", SCHOOLS).fit(disp=0)
    inflated = ZeroInflatedPoisson(plain.model.endog, plain.model.exog).fit(disp=0, maxiter=500)
    row = compare(service, model("some ~ x", "poisson"), model("some ~ x", "poisson", "~ 1")).json()["rows"][1]
    assert row["statistic"] == approx(2 * (inflated.llf - plain.llf))


def test_a_gamma_glm_is_tested_at_its_likeliest_dispersion(service):
    """The halves are the same, so their own dispersions gain nothing."""
    twice = {"y": np.tile(np.random.RandomState(1).gamma(0.7, size=500), 2), "half": np.repeat(["a", "b"], 500)}
    row = compare(service, model("y ~ 1", "gamma"), model("y ~ 1", "gamma", shape="~ half"), data=twice).json()["rows"][
        1
    ]
    assert row["statistic"] == approx(0, abs=1e-6)


@pytest.mark.parametrize(
    "models",
    [
        [model("count ~ x", "poisson"), model("count ~ x + (1 | school)", "poisson", method="pql")],
        [model("some ~ x"), model("some ~ x", "gamma", "~ 1")],
    ],
)
def test_likelihoods_that_are_absent_or_differ_in_kind_are_not_compared(service, models):
    assert problem(compare(service, *models), 422, "not_comparable")["pointer"] == "/models/1"


def test_a_bootstrap_finds_extra_zeros(service):
    models = model("some ~ x", "poisson"), model("some ~ x", "poisson", "~ 1")
    assert compare(service, *models, test="bootstrap", count=20).json()["rows"][1]["p_value"] == approx(1 / 21)


@pytest.mark.parametrize(
    "spec",
    [
        model("some ~ x", "poisson", "~ x"),
        model("grade ~ x", "ordinal"),
        model("grade ~ x", "multinomial", weights="repeats"),
        spread("a") | {"correlation": {"kind": "ar1", "group": "school"}},
        spread("a") | {"weights": "repeats", "weights_kind": "frequency"},
    ],
)
def test_bootstrap_limits_are_near_walds_where_the_rows_are_many(service, spec):
    def limits(**options):
        found = service.fit(SCHOOLS, analyses={"intervals": options}, confidence_level=0.6, **spec)["intervals"]
        rows = [*found["coefficients"], *found["residual_structure"], *filter(None, [found["sigma"]])]
        return np.array([column(rows, "conf_low"), column(rows, "conf_high")])

    wald = limits(method="wald")
    assert np.abs((limits(method="bootstrap", count=100) - wald) / (wald[1] - wald[0])).max() < 0.35


def test_a_multinomial_profile_of_shares_is_that_of_two_counts(service):
    """With no predictors, a level's log odds against the first depend on those two counts alone."""
    rows = service.fit(SCHOOLS, "grade ~ 1", {"intervals": {}}, family="multinomial")["intervals"]["coefficients"]
    first, *counts = np.bincount(SCHOOLS.grade)
    assert column(rows, "outcome") == ["1", "2"]
    for row, count in zip(rows, counts, strict=True):
        odds = np.exp([row["estimate"], row["conf_low"], row["conf_high"]])
        peak, *ends = stats.binom.logpmf(count, count + first, odds / (1 + odds))
        assert 2 * (peak - np.array(ends)) == approx(stats.chi2.ppf(0.95, 1), 1e-4)


def test_with_no_extra_zeros_the_slopes_are_the_plain_models(service):
    expected = smf.poisson("more ~ x", SCHOOLS).fit(disp=0).get_margeff()
    reply = service.fit(SCHOOLS, analyses={"slopes": {}}, **model("more ~ x", "poisson", "~ 1"))
    (row,) = reply["slopes"]["rows"]
    assert [row["estimate"], row["std_error"]] == approx([*expected.margeff, *expected.margeff_se], 1e-4)


def test_an_overall_mean_takes_the_offset_that_is_asked_for(service):
    """Under a hurdle with one factor in both formulas, it is each level's plain mean."""
    spec, rows = model("some ~ a + offset(log(two))", "truncated_poisson", "~ a"), SCHOOLS.assign(two=2)
    asked = {"by": ["a"], "component": "overall"}
    same, halved = (
        column(service.fit(rows, analyses={"means": asked | offset}, **spec)["means"]["rows"], "estimate")
        for offset in ({}, {"offset": 0})
    )
    expected = SCHOOLS.groupby("a").some.mean().to_numpy()
    assert (same, halved) == (approx(expected, 1e-5), approx(expected / 2, 1e-2))


@pytest.mark.parametrize("family", ["ordinal", "multinomial"])
def test_probabilities_that_need_an_empty_cell_are_unknown(service, family):
    asked = {"means": {"by": ["a"], "component": "overall"}, "slopes": {"variables": ["a"]}, "effects": {}}
    reply = service.fit(SCHOOLS, "grade ~ a * room", asked, family=family, subset='a != "r" | room != "r2"')
    assert column(reply["means"]["rows"], "status") == ["ok", "ok", "not_estimable"] * 3
    assert column(reply["slopes"]["rows"], "status") == ["ok"] * 3 + ["not_estimable"] * 3
    assert [row["estimate"].count(None) for row in reply["effects"]["rows"]] == [1, 1, 1]


def test_an_aliased_column_leaves_a_multinomial_terms_test_as_it_was(service):
    plain, aliased = (
        service.fit(SCHOOLS, formula, {"anova": {"test": "wald", "type": 1}}, family="multinomial")["anova"]["rows"]
        for formula in ("grade ~ x + a", "grade ~ x + I(2 * x) + a")
    )
    assert column(aliased, "status") == ["ok", "aliased", "ok"]
    assert column(aliased[::2], "statistic") == approx(column(plain, "statistic"))


def test_a_level_that_a_group_never_has_is_separated(service):
    asked = {"anova": {"test": "wald"}, "intervals": {}, "means": {"by": ["a"]}}
    reply = service.fit(SCHOOLS, "grade ~ x + a", asked, family="multinomial", subset='a != "r" | grade < 2')
    assert column(reply["anova"]["rows"], "status") == ["ok", "separated"]
    assert [row["conf_low"] is None for row in reply["intervals"]["coefficients"]] == [False] * 7 + [True]
    assert reply["means"]["rows"][-1]["status"] == "separated"


def test_another_formula_has_its_own_matrix_and_effects(service):
    asked = {name: {"component": "zero_inflation"} for name in ("matrix", "effects")}
    reply = service.fit(SCHOOLS, analyses=asked, **model("some ~ x", "truncated_poisson", "~ a"))
    assert reply["matrix"]["columns"] == ["(Intercept)", "aq", "ar"]
    assert reply["effects"]["rows"][0]["estimate"] == approx(list((SCHOOLS.some == 0).groupby(SCHOOLS.a).mean()), 1e-5)


def test_type_3_refits_a_formula_that_lacks_its_margins(service):
    asked = {"anova": {"type": 3, "component": "dispersion"}}
    spec = model("y ~ 1", shape="~ x:a + x:a:room + room:size")
    treatment, summed = (
        service.fit(SCHOOLS, analyses=asked, contrasts=contrasts, **spec)["anova"]["rows"]
        for contrasts in ({}, {"a": "sum", "room": "sum"})
    )
    assert column(treatment, "statistic") == approx(column(summed, "statistic"), 1e-4)


@pytest.mark.parametrize(
    ("spec", "asked"),
    [
        (model("count ~ x", "poisson"), {"anova": {"component": "zero_inflation"}}),
        (model("count ~ x + (1 | school)", "poisson", method="pql"), {"anova": {"test": "likelihood_ratio"}}),
        (model("count ~ x + (1 | school)", "poisson", method="pql"), {"intervals": {"method": "bootstrap"}}),
        (model("some ~ x", "poisson", "~ 1"), {"means": {"component": "overall", "scale": "link"}}),
    ],
)
def test_what_has_no_meaning_is_refused(service, spec, asked):
    assert service.refusal(SCHOOLS, analyses=asked, **spec)["code"] == "invalid_model"
