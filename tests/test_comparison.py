import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pytest import approx
from scipy import stats
from statsmodels.genmod import families
from statsmodels.stats.anova import anova_lm

from r.tables import table
from serving import as_data

TRIAL, SCHOOLS = pd.DataFrame(table("trial")), pd.DataFrame(table("schools"))


def request(data, *models, **options):
    specs = [model if isinstance(model, dict) else {"formula": model} for model in models]
    return {"data": as_data(data), "models": specs, **options}


def compare(service, *arguments, **options):
    return service.ask("/v1/compare", request(*arguments, **options))


def codes(reply):
    return {warning["code"] for warning in reply["warnings"]}


@pytest.mark.parametrize("order", [1, -1])
def test_linear_models_get_f_tests_on_the_rows_they_share(service, order):
    formulas, shared = ["y ~ x", "y ~ x * a + gappy"], TRIAL.dropna()
    reply = compare(service, TRIAL, *formulas[::order])
    fits = [smf.ols(formula, shared).fit() for formula in formulas]
    expected, row = anova_lm(*fits).iloc[1], reply["rows"][1]
    assert (reply["observations"]["used"], row["test"], codes(reply)) == (len(shared), "f", {"rows_dropped"})
    assert [row["statistic"], row["df"], row["p_value"]] == approx(list(expected[["F", "df_diff", "Pr(>F)"]]))
    aic = np.array([fit.aic + 2 for fit in fits[::order]])  # statsmodels does not count the variance
    assert [row["akaike_weight"] for row in reply["rows"]] == approx(np.exp(-aic / 2) / np.exp(-aic / 2).sum())
    count = row["parameters"]
    assert row["aicc"] == approx(aic[1] + 2 * count * (count + 1) / (len(shared) - count - 1))


def test_quasi_models_get_an_f_test_and_no_criteria(service):
    formulas = ["count ~ x", "count ~ x + a"]
    row = compare(service, TRIAL, *({"formula": f, "family": "quasipoisson"} for f in formulas))["rows"][1]
    small, large = (smf.glm(formula, TRIAL, family=families.Poisson()).fit(scale="X2") for formula in formulas)
    f = (small.deviance - large.deviance) / 2 / large.scale
    assert (row["statistic"], row["p_value"], row["aic"]) == (approx(f), approx(stats.f.sf(f, 2, 68)), None)


@pytest.mark.parametrize(
    ("small", "large", "df", "boundary"),
    [
        ("y ~ x", "y ~ poly(x, 3)", 2, False),
        ("y ~ offset(x)", "y ~ x", 1, False),
        ("y ~ I(x + size)", "y ~ x + size", 1, False),
        ("y ~ x + (x || school)", "y ~ x + (x | school)", 1, False),
        ("y ~ x + (1 | school)", "y ~ x + (1 | school/room)", 1, True),
        ("y ~ x + (1 | school)", "y ~ x + (0 + a | school)", 5, True),
        (
            {"formula": "count ~ x", "family": "poisson"},
            {"formula": "count ~ x", "family": "negative_binomial"},
            1,
            True,
        ),
        ("y ~ x", "y ~ size + a", None, False),
        ("y ~ offset(x)", "y ~ a", None, False),
        ("y ~ x + (1 | school)", "y ~ x + a + (1 | rater)", None, False),
        ("y ~ x", {"formula": "y ~ x + a", "link": "log"}, None, False),
        ("y ~ x", {"formula": "y ~ x + a", "weights": "w"}, None, False),
    ],
)
def test_only_nested_models_are_tested(service, small, large, df, boundary):
    reply = compare(service, SCHOOLS, small, large)
    assert (reply["rows"][1]["df"], reply["rows"][1]["boundary"]) == (df, boundary)
    assert ("not_nested" in codes(reply)) == (df is None)


def test_reml_is_refitted_by_ml(service):
    reply = compare(service, SCHOOLS, "y ~ x", "y ~ x + (1 | school)")
    expected = smf.mixedlm("y ~ x", SCHOOLS, groups="school").fit(reml=False).llf
    assert (reply["rows"][1]["log_likelihood"], reply["rows"][1]["model"]["method"]) == (approx(expected), "ml")
    assert "refitted_by_ml" in codes(reply)


def test_the_bootstrap_test_finds_the_exact_f_test(service):
    row = compare(service, TRIAL[:16], "y ~ x", "y ~ x + w + b", test="bootstrap", count=2000)["rows"][1]
    exact = anova_lm(*(smf.ols(formula, TRIAL[:16]).fit() for formula in ("y ~ x", "y ~ x + w + b")))["Pr(>F)"][1]
    assert row["p_value"] == approx(exact, abs=3 * np.sqrt(exact * (1 - exact) / 2000))


def test_the_bootstrap_test_of_a_variance_finds_the_exact_one_way_test(service):
    data = pd.DataFrame(table("lme4/Dyestuff"))
    row = compare(service, data, "Yield ~ 1", "Yield ~ (1 | Batch)", test="bootstrap", count=2000)["rows"][1]
    exact = smf.ols("Yield ~ Batch", data).fit().f_pvalue
    assert row["p_value"] == approx(exact, abs=3 * np.sqrt(exact / 2000))


@pytest.mark.parametrize(
    ("other", "code", "pointer"),
    [
        ("log(y) ~ x", "not_comparable", "/models/1"),
        ({"formula": "y ~ x", "weights": "repeats", "weights_kind": "frequency"}, "not_comparable", "/models/1"),
        ({"formula": "y ~ x", "standard_errors": {"kind": "HC3"}}, "not_comparable", "/models/1"),
        ("y ~ nothing", "unknown_column", "/models/1/formula"),
    ],
)
def test_a_refusal_points_at_its_model(service, other, code, pointer):
    problem = service.send_json("/v1/compare", request(TRIAL, "y ~ x", other)).json()
    assert (problem["code"], problem["pointer"]) == (code, pointer)
