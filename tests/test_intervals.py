"""Where R's own intervals are rough or wrong, against the dense multivariate normal likelihood."""

import numpy as np
import pytest
from pytest import approx
from scipy import optimize, stats
from statsmodels.tools.numdiff import approx_hess

from r.tables import schools

SCHOOLS = schools(seed=4)
"""With the usual seed, the correlation of intercepts and slopes is on its boundary."""
DESIGN, TOGETHER = np.vander(SCHOOLS["x"], 2, increasing=True), SCHOOLS["school"] == SCHOOLS["school"][:, None]


def deviance(coefficients, covariance, variances):
    marginal = TOGETHER * (DESIGN @ covariance @ DESIGN.T) + np.diag(variances * np.ones(len(DESIGN)))
    residuals = SCHOOLS["y"] - DESIGN @ coefficients
    return np.linalg.slogdet(marginal)[1] + residuals @ np.linalg.solve(marginal, residuals)


def test_a_weighted_profile_ends_where_the_deviance_has_risen_by_the_cutoff(service):
    def weighted(values):
        return deviance(values[:2], np.diag([values[2] ** 2, 0]), values[3] ** 2 / SCHOOLS["w"])

    found = service.fit(SCHOOLS, "y ~ x + (1 | school)", {"intervals": {}}, weights="w")["intervals"]
    rows = [*found["coefficients"], *found["variance_components"], found["sigma"]]
    best = optimize.minimize(weighted, [row["estimate"] for row in rows])
    for place, end in enumerate(["conf_low", "conf_high", "conf_high", "conf_low"]):
        held = optimize.minimize(
            lambda x, i=place, e=end: weighted(np.insert(x, i, rows[i][e])), np.delete(best.x, place)
        )
        assert held.fun - best.fun == approx(stats.chi2.ppf(0.95, 1), 1e-4)


def test_a_wald_interval_of_a_correlation_is_on_fishers_scale(service):
    def natural(values):
        deviations, rho = np.exp(values[2:4]), np.tanh(values[4])
        return deviance(values[:2], np.outer(deviations, deviations) * [[1, rho], [rho, 1]], np.exp(2 * values[5]))

    found = service.fit(SCHOOLS, "y ~ x + (x | school)", {"intervals": {"method": "wald"}}, method="ml")["intervals"]
    (row,), logs = found["random_correlations"], [np.log(row["estimate"]) for row in found["variance_components"]]
    coefficients = [row["estimate"] for row in found["coefficients"]]
    at = np.array([*coefficients, *logs, np.arctanh(row["estimate"]), np.log(found["sigma"]["estimate"])])
    error = np.sqrt(2 * np.linalg.inv(approx_hess(at, natural))[4, 4])
    assert [row["conf_low"], row["conf_high"]] == approx(np.tanh(stats.norm.interval(0.95, at[4], error)), 1e-3)


@pytest.mark.parametrize("is_mixed", [False, True])
def test_profiles_of_a_residual_structure_end_where_the_deviance_has_risen_by_the_cutoff(service, is_mixed):
    rows = {name: cells[:90] for name, cells in SCHOOLS.items()}
    together = TOGETHER[:90, :90]
    lags = np.abs((place := np.tril(together).sum(axis=1)) - place[:, None])

    def structured(values):
        *_, power, rho, sigma = values
        spread = sigma * np.exp(power * rows["x"])
        marginal = together * (is_mixed * values[2] ** 2 + np.outer(spread, spread) * np.clip(rho, -0.99, 0.99) ** lags)
        residuals = rows["y"] - DESIGN[:90] @ values[:2]
        return np.linalg.slogdet(marginal)[1] + residuals @ np.linalg.solve(marginal, residuals)

    model = {"correlation": {"kind": "ar1", "group": "school"}, "variance": {"kind": "exponential", "by": "x"}}
    found = service.fit(rows, "y ~ x" + " + (1 | school)" * is_mixed, {"intervals": {}}, **model)["intervals"]
    lines = [*found["coefficients"], *found["variance_components"], *found["residual_structure"], found["sigma"]]
    best = optimize.minimize(structured, [line["estimate"] for line in lines])
    for i, line in enumerate(lines):
        end = line["conf_low" if i % 2 else "conf_high"]
        held = optimize.minimize(lambda x, i=i, end=end: structured(np.insert(x, i, end)), np.delete(best.x, i))
        assert held.fun - best.fun == approx(stats.chi2.ppf(0.95, 1), 1e-3)
