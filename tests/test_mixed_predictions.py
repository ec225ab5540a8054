"""Predictions and shares of variance of mixed models, against closed forms at the reported estimates."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, linalg, special, stats

from r.tables import table

SCHOOLS = pd.DataFrame(table("schools"))


def variances(reply):
    return np.array([row["variance"] for row in reply["variance_components"]])


def line(reply, x):
    return reply["coefficients"][0]["estimate"] + reply["coefficients"][1]["estimate"] * np.asarray(x)


def predicting(columns, **options):
    return {"predictions": {"data": {"columns": columns}, **options}}


@pytest.mark.parametrize("fitted", [True, False])
def test_crossed_predictions_solve_hendersons_equations(service, fitted):
    data = SCHOOLS[(SCHOOLS.school != "s10") | (SCHOOLS.rater != "j1")]
    new = pd.DataFrame({"x": [1, 2, 3, 1], "school": ["s10", "s12", "new", None], "rater": ["j1", "j3", "j2", "new"]})
    columns = new.astype(object).where(new.notna(), None).to_dict("list")
    options = predicting(columns, new_groups="population", interval="prediction")
    formula = "y ~ x + (1 | rater) + (x || school)"
    reply = service.fit(data, formula, {"predictions": {}} if fitted else options, weights="w")

    def design(rows):
        rater, school = (rows[name].to_numpy()[:, None] == np.unique(data[name]) for name in ("rater", "school"))
        return np.column_stack([np.ones(len(rows)), rows.x, rater, school, school * rows.x.to_numpy()[:, None]])

    residual, rows = reply["statistics"]["sigma"] ** 2, design(data if fitted else new)
    weighted = design(data).T * data.w.to_numpy() / residual
    covariance = linalg.inv(weighted @ design(data) + np.diag([0, 0, *np.repeat(1 / variances(reply), [9, 12, 12])]))
    found, errors = reply["predictions"], np.sqrt(np.diag(rows @ covariance @ rows.T))
    assert found["estimate"] == pytest.approx(rows @ covariance @ weighted @ data.y.to_numpy())
    assert found["std_error"] == pytest.approx(errors)
    if not fitted:
        assert found["status"] == ["ok", "ok", "new_group", "new_group"]
        unknown = np.array([[0, 0, 0], [0, 0, 0], [0, 1, 9], [1, 1, 1]]) @ variances(reply)
        ratio = np.subtract(found["pred_high"], found["estimate"]) / np.subtract(found["conf_high"], found["estimate"])
        assert ratio == pytest.approx(np.sqrt(errors**2 + unknown + residual) / errors)


@pytest.mark.parametrize(
    ("response", "family", "link", "inverse"),
    [
        ("won", "binomial", "logit", special.expit),
        ("won", "binomial", "cloglog", stats.gumbel_l.cdf),
        ("count", "poisson", "log", np.exp),
        ("count", "poisson", "sqrt", np.square),
    ],
)
def test_a_marginal_prediction_is_the_mean_over_groups(service, response, family, link, inverse):
    options = predicting({"x": [0.5, 3]}, random="marginal")
    reply = service.fit(SCHOOLS, f"{response} ~ x + (x || school)", options, family=family, link=link)
    x = np.array([0.5, 3])
    spread = np.sqrt(variances(reply)[0] + variances(reply)[1] * x**2)
    means = integrate.quad_vec(lambda z: inverse(line(reply, x) + spread * z) * stats.norm.pdf(z), -10, 10)[0]
    assert reply["predictions"]["estimate"] == pytest.approx(means)


def test_a_missing_group_has_no_prediction_and_an_unseen_one_is_refused(service):
    formula = "y ~ x + (1 | school)"
    found = service.fit(SCHOOLS, formula, predicting({"x": [1, 1], "school": [None, "s10"]}))["predictions"]
    assert (found["status"], found["estimate"][0]) == (["missing", "ok"], None)
    problem = service.refusal(SCHOOLS, formula, predicting({"x": [1, 1], "school": ["s10", "s99"]}))
    assert [problem[key] for key in ("code", "row", "value")] == ["unknown_level", 2, "s99"]


@pytest.mark.parametrize(
    ("response", "model", "residual"),
    [
        ("y", {}, lambda found: found["sigma"] ** 2),
        ("y", {"weights": "w"}, lambda found: found["sigma"] ** 2 * np.mean(1 / SCHOOLS.w)),
        ("won", {"family": "binomial"}, lambda _: np.pi**2 / 3),
        ("won", {"family": "binomial", "link": "probit"}, lambda _: 1),
        ("count", {"family": "poisson"}, lambda _: np.log1p(1 / SCHOOLS["count"].mean())),
        (
            "count",
            {"family": "negative_binomial"},
            lambda found: np.log1p(1 / SCHOOLS["count"].mean() + 1 / found["theta"]),
        ),
        ("amount", {"family": "gamma", "link": "log"}, lambda found: np.log1p(found["dispersion"])),
        ("amount", {"family": "gamma", "link": "log", "weights": "w"}, lambda found: np.log1p(found["dispersion"])),
    ],
)
def test_how_the_variance_divides(service, response, model, residual):
    reply = service.fit(SCHOOLS, f"{response} ~ x + (x || school)", **model)
    found, parts = reply["statistics"], variances(reply) * [1, np.mean(SCHOOLS.x**2)]
    unexplained, explained = parts.sum() + residual(found), line(reply, SCHOOLS.x).var(ddof=1)
    assert [row["share"] for row in reply["variance_components"]] == pytest.approx(parts / unexplained)
    assert found["icc"] == pytest.approx(parts.sum() / unexplained)
    assert found["marginal_r_squared"] == pytest.approx(explained / (explained + unexplained))
    assert found["conditional_r_squared"] == pytest.approx((explained + parts.sum()) / (explained + unexplained))


@pytest.mark.parametrize("df_method", ["satterthwaite", "kenward_roger", "between_within"])
def test_a_row_with_no_fixed_part_has_limits(service, df_method):
    options = predicting({"x": [0, 1, 0], "school": ["s10", "s10", "new"]}, new_groups="population")
    found = service.fit(SCHOOLS, "y ~ 0 + x + (1 | school)", options, df_method=df_method)["predictions"]
    reach = np.subtract(found["conf_high"], found["estimate"])
    assert reach == pytest.approx(stats.t.ppf(0.975, 240 - 13) * np.array(found["std_error"]), rel=1e-4)


@pytest.mark.parametrize(
    ("response", "model"),
    [
        ("y", {}),
        ("count", {"family": "negative_binomial"}),
        ("amount", {"family": "gamma", "link": "log"}),
        ("amount", {"family": "gamma", "link": "log", "weights": "10 * w"}),
    ],
)
@pytest.mark.parametrize("random", ["include", "exclude"])
def test_prediction_intervals_cover_about_their_share_of_the_rows(service, response, model, random):
    options = {"predictions": {"interval": "prediction", "random": random}}
    found = service.fit(SCHOOLS, f"{response} ~ x + (x | school)", options, **model)["predictions"]
    assert 0.92 < SCHOOLS[response].between(found["pred_low"], found["pred_high"]).mean() < 0.99
