"""Mixed models where R is no guide: invariances, boundaries, warnings and refusals."""

import numpy as np
import pandas as pd
import pytest

from r.comparing import differences
from r.tables import table

SCHOOLS = pd.DataFrame(table("schools"))
POISSON, BINOMIAL = {"family": "poisson"}, {"family": "binomial"}


def column(reply, key, rows="coefficients"):
    return [row[key] for row in reply[rows]]


def warning(reply, code):
    return next(row for row in reply["warnings"] if row["code"] == code)


@pytest.mark.parametrize(
    ("response", "model"),
    [
        ("y", {}),
        ("y", {"df_method": "kenward_roger"}),
        ("y", {"df_method": "between_within", "method": "ml"}),
        ("cbind(hits, trials - hits)", BINOMIAL),
        ("count", {"family": "negative_binomial"}),
        ("amount", {"family": "inverse_gaussian", "link": "log"}),
        ("count", POISSON | {"method": "agq", "quadrature_points": 5}),
    ],
)
def test_a_frequency_weight_is_that_many_rows(service, response, model):
    analyses = {"random_effects": {}, "predictions": {"data": {"rows": [{"x": 1, "school": "s12"}]}}}
    formula = f"{response} ~ x + (x | school)"
    repeated = service.fit(SCHOOLS.loc[SCHOOLS.index.repeat(SCHOOLS.repeats)], formula, analyses, **model)
    weighted = service.fit(SCHOOLS, formula, analyses, weights="repeats", weights_kind="frequency", **model)
    keys = ["coefficients", "statistics", "variance_components", "random_correlations", *analyses]
    assert list(differences(weighted, {key: repeated[key] for key in keys}, 1e-3)) == []


@pytest.mark.parametrize(("scale", "origin"), [(1e-8, 0), (86_400, 1.7e9), (1, 1e5)])
@pytest.mark.parametrize(("response", "model"), [("y", {}), ("y", {"df_method": "kenward_roger"}), ("count", POISSON)])
def test_a_slopes_units_and_origin_change_no_test(service, response, model, scale, origin):
    formula, moved = f"{response} ~ x + (x | school)", SCHOOLS.assign(x=SCHOOLS.x * scale + origin)
    one, other = (service.fit(data, formula, {"predictions": {}}, **model) for data in (SCHOOLS, moved))
    assert other["coefficients"][1]["p_value"] == pytest.approx(one["coefficients"][1]["p_value"], rel=1e-3)
    assert other["predictions"]["conf_low"] == pytest.approx(one["predictions"]["conf_low"], rel=1e-5)
    assert other["statistics"]["icc"] == pytest.approx(one["statistics"]["icc"], rel=1e-4)
    assert column(other, "code", "warnings") == column(one, "code", "warnings")


@pytest.mark.parametrize(("scale", "origin"), [(1e-9, 0), (1e9, 0), (1, 1e8)])
def test_a_responses_units_and_origin_change_no_test(service, scale, origin):
    moved = SCHOOLS.assign(y=SCHOOLS.y * scale + origin)
    one, other = (service.fit(data, "y ~ x + (x | school) + (1 | rater)") for data in (SCHOOLS, moved))
    assert column(other, "df") == pytest.approx(column(one, "df"), rel=1e-4)
    assert np.divide(column(other, "std_error"), scale) == pytest.approx(column(one, "std_error"), rel=1e-4)


def test_kenward_roger_with_weights_is_that_of_the_rescaled_rows(service):
    weighted = service.fit(SCHOOLS, "y ~ x + (1 | school)", weights="w", df_method="kenward_roger")
    formula = "I(r * y) ~ 0 + r + r:x + (0 + r | school)"
    rescaled = service.fit(SCHOOLS.assign(r=np.sqrt(SCHOOLS.w)), formula, df_method="kenward_roger")
    for key in ("std_error", "df"):
        assert column(weighted, key) == pytest.approx(column(rescaled, key), rel=1e-5)


def test_between_within_is_not_misled_by_rounding(service):
    reply = service.fit(SCHOOLS, "y ~ poly(size, 2) + x + (1 | school)", df_method="between_within")
    assert column(reply, "df") == [240 - 12 - 1, 12 - 3, 12 - 3, 240 - 12 - 1]


def test_groups_with_equal_means_give_exactly_zero_and_least_squares(service):
    y = np.array([1, 2, 6, 0, 4, 5, 3, 3, 3, 7, 1, 1])
    reply = service.fit({"y": y, "g": np.repeat(list("abcd"), 3)}, "y ~ (1 | g)")
    assert column(reply, "variance", "variance_components") == [0]
    assert reply["convergence"]["singular"]
    assert column(reply, "std_error") + column(reply, "df") == pytest.approx([y.std(ddof=1) / np.sqrt(12), 11])


@pytest.mark.parametrize(
    ("formula", "model", "code"),
    [
        ("y ~ x + size + (w | rater)", {"df_method": "kenward_roger"}, "singular"),
        ("I(x - x^2) ~ w + offset(size / 100) + (1 | room)", {"df_method": "kenward_roger"}, "singular"),
        ("won ~ x + (1 | school) + (1 | rater)", BINOMIAL, "singular"),
        ("won ~ x + (1 | rater)", BINOMIAL | {"method": "agq"}, "singular"),
        ("y ~ a + (1 | school) + (0 + a | school)", {}, "unidentified_variance"),
        ("count ~ x + (1 | school)", POISSON, "overdispersion"),
        ("won ~ x + (1 | school)", {"family": "negative_binomial"}, "no_overdispersion"),
    ],
)
def test_the_model_that_a_warning_offers_is_rid_of_it(service, formula, model, code):
    offered = warning(service.fit(SCHOOLS, formula, **model), code)["try_model"]
    assert code not in column(service.fit(SCHOOLS, **offered), "code", "warnings")


def test_groups_that_nearly_all_agree_within_are_flagged(service):
    g = np.repeat(np.arange(40), 5)
    y = np.where(np.arange(200) == 0, 1, g % 2)
    assert "extreme_variance" in column(service.fit({"y": y, "g": g}, "y ~ (1 | g)", **BINOMIAL), "code", "warnings")


def test_counts_with_no_extra_spread_give_the_poisson_fit(service):
    formula = "hits %/% 3 ~ x + (1 | school)"
    found, poisson = (service.fit(SCHOOLS, formula, family=name) for name in ("negative_binomial", "poisson"))
    assert found["statistics"]["theta"] is None
    assert found["statistics"]["log_likelihood"] == pytest.approx(poisson["statistics"]["log_likelihood"], abs=1e-4)
    assert column(found, "std_error") == pytest.approx(column(poisson, "std_error"), rel=1e-3)


@pytest.mark.parametrize(("response", "model"), [("won", BINOMIAL), ("count", {"family": "negative_binomial"})])
def test_a_separated_level_leaves_the_fit_of_the_other_rows(service, response, model):
    data, formula = SCHOOLS.assign(v=SCHOOLS[response] * (SCHOOLS.a != "r")), "v ~ x + a + (1 | school)"
    whole = service.fit(data, formula, {"predictions": {}}, **model)
    rest = service.fit(data[data.a != "r"], formula, {"predictions": {}}, **model)
    assert column(whole, "status") == ["estimated"] * 3 + ["separated"]
    for key in ("estimate", "std_error"):
        assert column(whole, key)[:3] == pytest.approx(column(rest, key), rel=1e-4)
        kept = [value for value in whole["predictions"][key] if value is not None]
        assert kept == pytest.approx(rest["predictions"][key], rel=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_a_model_of_the_truth_raises_no_warning(service, seed):
    random, g, h = np.random.RandomState(seed), np.repeat(np.arange(40), 15), np.tile(np.arange(15), 40)
    x, effects = random.normal(size=600), random.normal(0, 0.6, (3, 40))
    linear = effects[0, g] + effects[1, g] * x + effects[2, h]
    data = {"x": x, "g": g, "h": h, "y": random.normal(linear), "count": random.poisson(np.exp(linear))}
    data["hits"] = random.binomial(8, 1 / (1 + np.exp(-linear)))
    for response, model in (("y", {}), ("count", POISSON), ("cbind(hits, 8 - hits)", BINOMIAL)):
        assert service.fit(data, f"{response} ~ x + (x | g) + (1 | h)", **model)["warnings"] == []


@pytest.mark.parametrize(
    ("formula", "model", "words"),
    [
        ("y ~ (1 | school)", {"subset": "school == 's10'"}, "one level"),
        ("y ~ (1 | row)", {}, "as many levels as there are rows"),
        ("y ~ (x | pair)", {}, "240 random effects for 240 rows"),
        ("y ~ (x + I(2 * x) | school)", {}, "combination of the effects"),
        ("y ~ school + (1 | school)", {}, "not both"),
        ("size ~ x + (1 | school)", {}, "no residual variance"),
        ("exp(size) ~ x + (1 | school)", {"family": "gamma", "link": "log"}, "no residual variance"),
        ("amount ~ (1 | row)", {"family": "gamma", "weights": "repeats", "weights_kind": "frequency"}, "never varies"),
        ("amount ~ (1 | row)", {"family": "gamma", "weights": "repeats"}, "never varies"),
        ("size > 0 ~ x + (1 | school)", BINOMIAL, "never varies"),
        ("x > 2 ~ x + (1 | school)", BINOMIAL, "every row perfectly"),
        ("y ~ (1 | school) + (1 | rater)", {"df_method": "between_within"}, "crossed"),
        ("y ~ (1 | school)", {"df_method": "kenward_roger", "method": "ml"}, "`reml`"),
        ("y ~ (1 | school)", {"method": "agq"}, "is exact"),
        ("y ~ (1 | school)", {"standard_errors": {"kind": "HC1"}}, "robust errors"),
        ("y ~ (1 | school)", {"weights": "w", "weights_kind": "sampling"}, "Sampling weights"),
        ("count ~ (1 | school)", {"family": "quasipoisson"}, "no likelihood"),
        ("count ~ (1 | school)", POISSON | {"method": "reml"}, "Use `ml`"),
        ("count ~ (1 | school)", POISSON | {"df_method": "satterthwaite"}, "Leave it out"),
        ("count ~ (1 | school)", POISSON | {"quadrature_points": 5}, "goes with"),
        ("count ~ (1 | school/room)", POISSON | {"method": "agq"}, "one grouping"),
        ("count ~ (a + x | school)", POISSON | {"method": "agq"}, "three effects"),
    ],
)
def test_a_model_that_cannot_be_fitted_is_refused_with_the_reason(service, formula, model, words):
    problem = service.refusal(SCHOOLS.assign(row=range(240), pair=np.arange(240) // 2), formula, **model)
    assert problem["code"] == "invalid_model"
    assert words in problem["detail"]


def test_too_many_covariance_parameters_are_refused(service):
    problem = service.refusal(SCHOOLS, "y ~ (rater * room | a)")
    assert problem["code"] == "limit_exceeded"
    assert "covariance_parameters" in problem["detail"]
