import numpy as np
import pytest
from pytest import approx
from scipy import stats

ROUTE = "/v1/distributions/sample"


@pytest.mark.parametrize(
    ("body", "mean", "variance"),
    [
        ({"family": "gaussian", "mean": -2, "sigma": 3}, -2, 9),
        ({"family": "binomial", "mean": 0.3, "trials": 10}, 3, 2.1),
        ({"family": "poisson", "mean": 4}, 4, 4),
        ({"family": "negative_binomial", "mean": 4, "theta": 2}, 4, 12),
        ({"family": "gamma", "mean": 4, "dispersion": 0.25}, 4, 4),
        ({"family": "inverse_gaussian", "mean": 2, "dispersion": 0.1}, 2, 0.8),
    ],
)
def test_draws_and_density_have_the_moments_asked_for(service, body, mean, variance):
    reply = service.ask(ROUTE, body | {"count": 40_000})
    at, density = np.array(reply["density"]["at"]), np.array(reply["density"]["density"])
    assert (reply["expected_value"], reply["variance"]) == approx((mean, variance))
    assert (np.mean(reply["values"]), np.var(reply["values"])) == approx((mean, variance), 0.04)
    assert (density.sum() * (at[1] - at[0]), np.average(at, weights=density)) == approx((1, mean), 0.01)
    assert reply["values"] == service.ask(ROUTE, body | {"count": 40_000})["values"]


@pytest.mark.parametrize(
    ("body", "pointer"),
    [({"family": "binomial", "mean": 3}, "/mean"), ({"family": "poisson", "mean": 3, "sigma": 1}, "/sigma")],
)
def test_a_parameter_that_the_family_cannot_have_is_refused(service, body, pointer):
    assert service.send_json(ROUTE, body).json()["pointer"] == pointer


@pytest.mark.parametrize(
    ("request_", "own"),
    [
        ({"family": "truncated_poisson", "mean": 0.3}, stats.poisson(0.3)),
        ({"family": "truncated_negative_binomial", "mean": 2, "theta": 0.5}, stats.nbinom(0.5, 0.2)),
    ],
)
def test_a_truncated_count_has_its_familys_shape_above_zero(service, request_, own):
    reply = service.ask("/v1/distributions/sample", request_ | {"count": 100_000, "at": [0, 1, 2, 3]})
    expected = [0, *own.pmf([1, 2, 3]) / own.sf(0)]
    assert reply["density"]["density"] == pytest.approx(expected)
    assert [reply["values"].count(value) / 100_000 for value in range(4)] == pytest.approx(expected, abs=0.005)


def test_a_beta_is_given_by_its_mean_and_precision(service):
    reply = service.ask("/v1/distributions/sample", {"family": "beta", "mean": 0.25, "precision": 4, "at": [0.5]})
    assert reply["density"]["density"] == pytest.approx([3 * 0.5**2])
