"""Predictions, draws and checks beyond GLMs, against closed forms. R's own values are in r/cases/rows.jsonl."""

import numpy as np
import pytest
from scipy import integrate, special, stats

from r.tables import table

VISITS = {name: np.array(cells) for name, cells in table("visits").items() if name != "gappy"}
ZEROS, SERIES = {"zero_inflation_formula": "~ z"}, {"kind": "ar1", "group": "subject", "position": ["day"]}
ROW = {"rows": [{"x": 2, "z": 0.5, "a": "q", "trials": 10}]}
MODELS = {
    "zero-inflated": {"formula": "sparse ~ x + a", "family": "negative_binomial", **ZEROS},
    "zero-inflated mixed": {"formula": "sparse ~ x + (1 | subject)", "family": "poisson", **ZEROS},
    "zero-inflated binomial": {
        "formula": "hits * present / trials ~ x",
        "family": "binomial",
        "weights": "trials",
        **ZEROS,
    },
    "truncated": {"formula": "count + 1 ~ x", "family": "truncated_poisson"},
    "hurdle": {"formula": "sparse ~ x", "family": "truncated_negative_binomial", "dispersion_formula": "~ a", **ZEROS},
    "gamma hurdle": {"formula": "amount * present ~ x", "family": "gamma", "link": "log", **ZEROS},
    "beta hurdle": {"formula": "share * present ~ x", "family": "beta", **ZEROS},
    "beta-binomial": {"formula": "cbind(hits, trials - hits) ~ x", "family": "beta_binomial"},
    "Gaussian dispersion": {"formula": "y ~ x + a", "dispersion_formula": "~ x", "weights": "w"},
    "variance": {"formula": "y ~ x", "variance": {"kind": "power", "by": "x"}},
    "series": {"formula": "y ~ x + (1 | subject)", "correlation": SERIES, "variance": {"kind": "by_level", "by": "a"}},
    "field": {"formula": "height ~ x", "correlation": {"kind": "exponential", "position": ["east", "north"]}},
}
LEVELS = {
    "ordinal": {"formula": "grade ~ x + a + (1 | subject)", "family": "ordinal"},
    "multinomial": {"formula": "grade ~ x + a", "family": "multinomial", "weights": "repeats"},
}
PQL = {"formula": "count ~ x + a + (1 | subject)", "family": "poisson", "method": "pql"}
REPEATED = MODELS["variance"] | {"weights": "repeats", "weights_kind": "frequency"}


def estimates(reply, component):
    return np.array([row["estimate"] for row in reply["coefficients"] if row["component"] == component])


@pytest.mark.parametrize("name", MODELS)
def test_draws_have_the_mean_and_variance_that_residuals_use(service, name):
    asked = {"simulations": {"count": 600, "conditional": True}, "residuals": {}, "predictions": {}}
    reply = service.fit(VISITS, analyses=asked, **MODELS[name])
    draws = np.array(reply["simulations"]["draws"]) / reply["simulations"].get("trials", 1)
    fitted, response, pearson = (np.array(reply["residuals"][key]) for key in ("fitted", "response", "pearson"))
    scores = (draws - fitted) * pearson / response
    assert (scores.mean(), scores.var()) == pytest.approx((0, 1), abs=0.03)
    assert reply["predictions"]["estimate"] == pytest.approx(fitted)


@pytest.mark.parametrize("name", LEVELS)
def test_levels_are_drawn_with_their_probabilities(service, name):
    asked = {"simulations": {"count": 400}, "predictions": {"random": "marginal"}}
    reply = service.fit(VISITS, analyses=asked, **LEVELS[name])
    draws = np.array(reply["simulations"]["draws"])
    for number, level in enumerate(reply["simulations"]["levels"]):
        assert np.mean(draws == number, axis=0) == pytest.approx(reply["predictions"]["probabilities"][level], abs=0.11)


def test_accuracy_is_the_weighted_share_of_right_classes(service):
    reply = service.fit(VISITS, analyses={"predictions": {}}, **LEVELS["multinomial"])
    right = np.array(reply["predictions"]["class"]) == VISITS["grade"].astype(str)
    assert reply["statistics"]["accuracy"] == pytest.approx(np.average(right, weights=VISITS["repeats"]))


def test_an_ordinal_link_is_the_one_that_the_thresholds_go_with(service):
    reply = service.fit(VISITS, "grade ~ x", {"predictions": {"data": ROW, "scale": "link"}}, family="ordinal")
    slope = reply["coefficients"][-1]
    assert reply["predictions"]["estimate"] == pytest.approx([2 * slope["estimate"]])
    assert reply["predictions"]["std_error"] == pytest.approx([2 * slope["std_error"]])


def test_a_hurdles_marginal_mean_is_an_integral_over_the_groups(service):
    asked = {"predictions": {"data": ROW, "random": "marginal"}}
    reply = service.fit(VISITS, "sparse ~ x + (1 | subject)", asked, family="truncated_poisson", **ZEROS)
    rates = stats.lognorm(reply["variance_components"][0]["std_dev"], scale=np.exp(estimates(reply, "mean") @ [1, 2]))
    above_zero = integrate.quad(lambda rate: rates.pdf(rate) * rate / -np.expm1(-rate), 0, np.inf)[0]
    expected = above_zero * special.expit(-estimates(reply, "zero_inflation") @ [1, 0.5])
    assert reply["predictions"]["estimate"] == pytest.approx([expected])


def test_a_zero_inflated_quantile_lies_in_its_counts_step(service):
    reply = service.fit(VISITS, "sparse ~ 1", {"residuals": {}}, family="poisson", zero_inflation_formula="~ 1")
    own, extra = stats.poisson(np.exp(estimates(reply, "mean"))), special.expit(estimates(reply, "zero_inflation"))
    y, quantiles = VISITS["sparse"], np.array(reply["residuals"]["quantile"])
    assert (extra * (y > 0) + (1 - extra) * own.cdf(y - 1) <= quantiles + 1e-12).all()
    assert (quantiles <= extra + (1 - extra) * own.cdf(y) + 1e-12).all()


def test_a_hurdles_zeros_are_spread_over_their_probability(service):
    reply = service.fit(VISITS, "amount * present ~ 1", {"residuals": {}}, family="gamma", zero_inflation_formula="~ 1")
    zeros = VISITS["present"] == 0
    assert stats.kstest(np.array(reply["residuals"]["quantile"])[zeros] / zeros.mean(), "uniform").pvalue > 0.001


@pytest.mark.parametrize("name", ["zero-inflated", "truncated", "hurdle", "gamma hurdle", "beta hurdle", "series"])
def test_prediction_limits_hold_the_draws(service, name):
    asked = {"simulations": {"count": 200, "conditional": True}, "predictions": {"interval": "prediction"}}
    reply = service.fit(VISITS, analyses=asked, **MODELS[name])
    draws, limits = np.array(reply["simulations"]["draws"]), reply["predictions"]
    assert (
        0.95 <= np.mean((draws >= limits["pred_low"]) & (draws <= limits["pred_high"])) < 0.995
    )  # counts step past 0.95
    assert min(limits["pred_low"]) >= (name == "truncated")


@pytest.mark.parametrize("kind", ["ar1", "compound_symmetry", "gaussian"])
def test_new_rows_are_drawn_with_the_fitted_covariance(service, kind):
    days, x, subjects = np.array([3, 0, 1, 1]), np.array([1, 2, 4, 3]), np.array(["u", "u", "u", "v"])
    new = {"columns": {"day": days.tolist(), "x": x.tolist(), "subject": subjects.tolist()}}
    model = MODELS["variance"] | {"correlation": SERIES | {"kind": kind}}
    reply = service.fit(VISITS, analyses={"simulations": {"count": 20_000, "data": new}}, **model)
    structure, gaps = reply["residual_structure"], np.abs(days - days[:, None])
    value = structure["correlation"]
    within = {"ar1": value**gaps, "compound_symmetry": value ** (gaps > 0), "gaussian": np.exp(-((gaps / value) ** 2))}
    scaled = reply["simulations"]["draws"] / (reply["statistics"]["sigma"] * x ** structure["variance"])
    assert np.cov(scaled.T) == pytest.approx(within[kind] * (subjects == subjects[:, None]), abs=0.04)


def test_a_row_without_a_variance_has_an_estimate_but_no_limits(service):
    asked = {"predictions": {"data": {"columns": {"x": [2, 0]}}, "interval": "prediction"}}
    found = service.fit(VISITS, analyses=asked, **MODELS["variance"])["predictions"]
    assert found["status"] == ["ok", "no_variance"]
    assert found["pred_low"][1] is None
    assert found["estimate"][1] is not None


@pytest.mark.parametrize("model", [*MODELS.values(), *LEVELS.values(), PQL, PQL | {"correlation": SERIES}, REPEATED])
def test_each_check_gives_numbers_or_a_reason(service, model):
    asked = {"diagnostics": {"simulations": 50, "coordinates": ["east", "north"]}, "residuals": {}}
    result = service.fit(VISITS, analyses=asked, **model)["diagnostics"]
    assert len(result["checks"]) + len(result["skipped"]) == 15
    assert all(check["statistic"] is not None for check in result["checks"].values() if "statistic" in check)
    assert ("simulated_uniformity" in result["checks"]) == (model.get("method") != "pql")


def test_neighbours_are_tested_on_normalized_residuals(service):
    reply = service.fit(VISITS, analyses={"diagnostics": {"findings": False}, "residuals": {}}, **MODELS["series"])
    order = np.lexsort([VISITS["day"], VISITS["subject"]])
    residuals, subjects = np.array(reply["residuals"]["normalized"])[order], VISITS["subject"][order]
    steps = np.diff(residuals)[subjects[1:] == subjects[:-1]]
    expected = np.mean(steps**2) * (len(order) - 1) / np.sum(residuals**2)
    assert reply["diagnostics"]["checks"]["durbin_watson"]["statistic"] == pytest.approx(expected)


def test_one_event_at_a_tiny_mean_is_no_overdispersion(service):
    y, exposure = np.append(np.tile([1, 2, 3], 20), 1), np.append(np.ones(60), 1e-3)
    reply = service.fit({"y": y, "t": exposure}, "y ~ offset(log(t))", {"diagnostics": {}}, family="poisson")
    assert reply["diagnostics"]["checks"]["pearson_dispersion"]["statistic"] > 5
    assert reply["warnings"] == []


@pytest.mark.parametrize(
    ("model", "analyses"),
    [
        (PQL, {"simulations": {}}),
        (PQL, {"predictions": {"interval": "prediction"}}),
        (LEVELS["multinomial"], {"predictions": {"scale": "link"}}),
        (LEVELS["multinomial"], {"predictions": {"interval": "prediction"}}),
        (MODELS["truncated"], {"predictions": {"component": "zero_inflation"}}),
        (MODELS["truncated"], {"predictions": {"component": "mean", "interval": "prediction"}}),
    ],
)
def test_what_has_no_meaning_is_refused(service, model, analyses):
    assert service.refusal(VISITS, analyses=analyses, **model)["code"] == "invalid_model"
