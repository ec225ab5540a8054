"""Findings, simulations and refusals. R's own values are in r/cases."""

import numpy as np
import pytest
from scipy import signal, stats

from r.tables import table

TRIAL, SCHOOLS, ROWS = table("trial"), table("schools"), 300
_RANDOM = np.random.RandomState(3)
X, Z, NOISE, EFFECTS = _RANDOM.normal(size=(4, ROWS))
GROUP, TIME = _RANDOM.permutation(ROWS) // 10, _RANDOM.permutation(ROWS)
COLUMNS = {"the x": X, "z": Z, "plot `no`": GROUP, "day": TIME, "twin": X + Z / 10}
COUNTS = _RANDOM.poisson(np.exp(1 + X / 2) * _RANDOM.gamma(1, size=ROWS))
STRUCTURAL = _RANDOM.poisson(np.exp(2 + X / 2)) * _RANDOM.binomial(1, 0.7, ROWS)
HITS, GROUPED_HITS = _RANDOM.binomial(20, _RANDOM.beta(2, 2, ROWS)), "cbind(y, 20 - y) ~ z + (1 | floor(day / 30))"
AMOUNTS = _RANDOM.gamma(20 * np.exp(X), np.exp(Z - X))
SLIP = np.append(-40, X[1:])


def diagnose(service, data, formula, options=None, **model):
    return service.fit(data, formula, {"diagnostics": options or {}}, **model)["diagnostics"]


def findings(service, data, **model):
    found = diagnose(service, data, options={"checks": [], "time": "day"}, **model)["findings"]
    return {row["code"]: row for row in found}


@pytest.mark.parametrize(
    ("code", "columns", "model", "mend"),
    [
        ("overdispersion", {"y": COUNTS}, {"family": "poisson"}, "negative_binomial"),
        ("zero_inflation", {"y": COUNTS}, {"family": "poisson"}, "negative_binomial"),
        ("zero_inflation", {"y": STRUCTURAL}, {"family": "poisson"}, "'zero_inflation_formula': '~ 1'"),
        ("overdispersion", {"y": COUNTS}, {"family": "poisson", "zero_inflation_formula": "~ 1"}, "negative_binomial"),
        ("overdispersion", {"y": HITS}, {"formula": GROUPED_HITS, "family": "binomial"}, "beta_binomial"),
        ("heteroscedasticity", {"y": AMOUNTS}, {"family": "gamma", "link": "log"}, "'~ `the x`'"),
        ("nonlinearity", {"y": np.digitize(X**2 + NOISE, [0, 1, 2])}, {"family": "ordinal"}, "ns(`the x`"),
        ("nonlinearity", {"y": X**2 + NOISE}, {"correlation": {"kind": "ar1", "position": ["day"]}}, "ns(`the x`"),
        ("counts_as_gaussian", {"y": COUNTS}, {}, "negative_binomial"),
        ("nonlinearity", {"y": X**2 + NOISE}, {}, "ns(`the x`"),
        ("clustering", {"y": X + EFFECTS[GROUP] + NOISE}, {}, "(1 | `plot"),
        ("heteroscedasticity", {"y": X + np.exp(X / 2) * NOISE}, {}, "exponential"),
        ("autocorrelation", {"y": X + signal.lfilter([1], [1, -0.6], NOISE)[TIME]}, {}, "ar1"),
        ("influential_rows", {"y": X + NOISE, "the x": SLIP}, {}, "`the x` == -40"),
        ("collinearity", {"y": X + NOISE}, {"formula": "y ~ `the x` + twin"}, "'y ~ `the x`'"),
    ],
)
def test_a_fault_is_found_and_its_remedy_clears_it(service, code, columns, model, mend):
    data = COLUMNS | columns
    found = findings(service, data, **({"formula": "y ~ `the x` + z"} | model))[code]
    assert found["clears"]
    assert mend in str(found["try_model"])
    assert code not in findings(service, data, **found["try_model"])


def test_a_sound_model_has_no_findings(service):
    assert findings(service, COLUMNS | {"y": X + NOISE}, formula="y ~ `the x` * z + I(z^2)") == {}


def test_a_departure_too_small_to_matter_is_no_finding(service):
    x, noise = np.random.RandomState(1).normal(size=(2, 60_000))
    result = diagnose(service, {"x": x, "y": x + 0.04 * x**2 + np.exp(0.04 * x) * noise}, "y ~ x")
    assert max(result["checks"][name]["p_value"] for name in ("reset", "breusch_pagan")) < 1e-9
    assert result["findings"] == []
    assert result["checks"]["shapiro_wilk"]["sampled_rows"] == 5000


def test_each_check_is_done_or_skipped_with_a_reason(service):
    result = diagnose(service, TRIAL, "count ~ x", family="quasipoisson")
    reasons = {row["check"]: row["reason"] for row in result["skipped"]}
    assert result["checks"].keys() == {"durbin_watson", "pearson_dispersion", "influence"}
    assert len(reasons) == 12
    assert "quasi" in reasons["simulated_dispersion"]


@pytest.mark.parametrize(("formula", "family"), [("x ~ I(2 * x)", "gaussian"), ("I(x > 3) ~ x", "binomial")])
def test_a_perfect_fit_has_no_residuals_to_test(service, formula, family):
    result = diagnose(service, TRIAL, formula, family=family)
    assert result["checks"].keys().isdisjoint({"shapiro_wilk", "durbin_watson", "influence"})
    assert result["findings"] == []


def test_neighbours_in_time_are_within_groups(service):
    reply = service.fit(SCHOOLS, "y ~ a + (1 | school)", {"residuals": {}, "diagnostics": {"time": "x"}})
    order = np.lexsort([SCHOOLS["x"], SCHOOLS["school"]])
    residuals, schools = np.array(reply["residuals"]["response"])[order], np.array(SCHOOLS["school"])[order]
    steps = np.diff(residuals)[schools[1:] == schools[:-1]]
    expected = np.mean(steps**2) * (len(order) - 1) / np.sum(residuals**2)
    assert reply["diagnostics"]["checks"]["durbin_watson"]["statistic"] == pytest.approx(expected)


def test_simulated_checks_approach_their_closed_forms(service):
    asked = {"residuals": {}, "diagnostics": {"simulations": 2000}}
    reply = service.fit(COLUMNS | {"y": COUNTS}, "y ~ `the x`", asked, family="poisson")
    mean, checks = np.array(reply["residuals"]["fitted"]), reply["diagnostics"]["checks"]
    assert checks["simulated_dispersion"]["statistic"] == pytest.approx(np.var(COUNTS - mean) / mean.mean(), rel=0.02)
    zeros = np.sum(COUNTS == 0) / np.exp(-mean).sum()
    assert checks["simulated_zero_inflation"]["statistic"] == pytest.approx(zeros, rel=0.02)
    quantiles = np.array(reply["residuals"]["quantile"])
    assert (stats.poisson.cdf(COUNTS - 1, mean) <= quantiles + 1e-12).all()
    assert (quantiles <= stats.poisson.cdf(COUNTS, mean) + 1e-12).all()
    distance = stats.kstest(quantiles, "uniform").statistic
    assert checks["simulated_uniformity"]["statistic"] == pytest.approx(distance, abs=0.03)
    assert checks["simulated_outliers"]["p_value"] < 0.01


def test_new_groups_share_their_drawn_effects(service):
    new = {"columns": {"school": ["new", "new", "other", None]}}
    reply = service.fit(SCHOOLS, "y ~ (1 | school)", {"simulations": {"count": 20_000, "data": new}})
    between, within = reply["variance_components"][0]["variance"], reply["statistics"]["sigma"] ** 2
    expected = within * np.eye(3) + between * np.array([[1, 1, 0], [1, 1, 0], [0, 0, 1]])
    draws = np.array(reply["simulations"]["draws"], float)
    assert np.cov(draws[:, :3].T) == pytest.approx(expected, abs=0.04 * (between + within))
    assert reply["simulations"]["status"] == ["ok", "ok", "ok", "missing"]


def test_held_effects_give_draws_around_the_fitted_values(service):
    asked = {"simulations": {"count": 400, "conditional": True}, "residuals": {}}
    reply = service.fit(SCHOOLS, "y ~ (1 | school)", asked)
    error = reply["statistics"]["sigma"] / 20
    assert np.mean(reply["simulations"]["draws"], axis=0) == pytest.approx(reply["residuals"]["fitted"], abs=5 * error)


def test_a_seed_repeats_its_draws(service):
    replies = [service.fit(TRIAL, "y ~ gappy", {"simulations": {"seed": seed}})["simulations"] for seed in (1, 1, 2)]
    assert replies[0]["draws"] == replies[1]["draws"] != replies[2]["draws"]
    assert [value is None for value in replies[0]["draws"][0]] == [value is None for value in TRIAL["gappy"]]


@pytest.mark.parametrize(
    ("family", "analyses", "code"),
    [
        ("quasibinomial", {"simulations": {}}, "invalid_model"),
        ("binomial", {"simulations": {"count": 10**12}}, "limit_exceeded"),
        ("binomial", {"simulations": {"data": {"rows": [{"x": 1}]}}}, "invalid_model"),
        ("binomial", {"diagnostics": {"time": "dya"}}, "unknown_column"),
        ("binomial", {"diagnostics": {"time": "a"}}, "invalid_data"),
    ],
)
def test_refusals(service, family, analyses, code):
    assert service.refusal(TRIAL, "cbind(hits, trials - hits) ~ x", analyses, family=family)["code"] == code
