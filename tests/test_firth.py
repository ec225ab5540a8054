import numpy as np
import pytest
from pytest import approx
from scipy import optimize, special, stats

SEPARATED = {"x": [1.0, 2, 3, 4, 5, 6, 7, 9], "y": [0, 0, 0, 0, 1, 1, 1, 1]}
LINKS = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}


def penalised(coefficients, link):
    """Minus twice the penalised log-likelihood, straight from its definition."""
    design, law = np.vander(SEPARATED["x"], 2, increasing=True), LINKS[link]
    linear = design @ coefficients
    weights = np.exp(2 * law.logpdf(linear) - law.logcdf(linear) - law.logsf(linear))
    likelihood = np.where(SEPARATED["y"], law.logcdf(linear), law.logsf(linear)).sum()
    return -2 * likelihood - np.linalg.slogdet(design.T @ (weights[:, None] * design))[1]


def column(rows, key="estimate"):
    return [row[key] for row in rows]


@pytest.mark.parametrize("link", LINKS)
def test_separation_leads_to_the_penalised_maximum_and_its_profile(service, link):
    (warning,) = service.fit(SEPARATED, "y ~ x", family="binomial", link=link)["warnings"]
    reply = service.fit(SEPARATED, analyses={"intervals": {}}, **warning["try_model"])
    best = optimize.minimize(penalised, [-1, 0.2], link, "Nelder-Mead", tol=1e-12)
    assert (column(reply["coefficients"]), reply["warnings"]) == (approx(best.x, 1e-6), [])
    for end in ("conf_low", "conf_high"):
        slope = reply["intervals"]["coefficients"][1][end]
        held = optimize.minimize_scalar(lambda a, b=slope: penalised([a, b], link), (-4.6 * slope, -4.4 * slope))
        assert held.fun - best.fun == approx(stats.chi2.ppf(0.95, 1), 1e-4)


def test_a_saturated_model_adds_a_half_to_each_cell(service):
    data = {"g": ["a", "b", "c"], "hits": np.array([0, 3, 12]), "misses": np.array([7, 5, 0])}
    logistic = service.fit(data, "cbind(hits, misses) ~ 0 + g", family="binomial", method="firth")
    counts = service.fit(data, "hits ~ 0 + g", family="poisson", method="firth")
    assert column(logistic["coefficients"]) == approx(
        special.logit((data["hits"] + 0.5) / (data["hits"] + data["misses"] + 1))
    )
    assert column(counts["coefficients"]) == approx(np.log(data["hits"] + 0.5))


def test_it_needs_a_known_dispersion(service):
    assert service.refusal(SEPARATED, "x ~ y", method="firth")["pointer"] == "/model/method"
