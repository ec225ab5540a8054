"""Linear and generalized models where R is no guide: closed forms, and refusals."""

from math import log, sqrt

import pytest

from r.tables import table

TRIAL = table("trial")


def column(reply, key):
    return [row[key] for row in reply["coefficients"]]


def codes(reply):
    return [warning["code"] for warning in reply["warnings"]]


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit"])
def test_complete_separation_leaves_no_number(service, link):
    reply = service.fit({"x": [1, 2, 3, 4, 5], "y": [0, 0, 1, 1, 1]}, "y ~ x", family="binomial", link=link)
    assert column(reply, "status") == ["separated"] * 2
    assert column(reply, "estimate") == column(reply, "p_value") == [None] * 2
    assert reply["statistics"]["deviance"] == pytest.approx(0)
    assert "separation" in codes(reply)


def test_a_separated_level_leaves_the_others_their_log_odds(service):
    data = {"g": list("aaaabbb"), "y": [1, 0, 0, 0, 1, 1, 1]}
    reply = service.fit(data, "y ~ g", {"predictions": {"data": {"columns": {"g": ["a", "b"]}}}}, family="binomial")
    assert column(reply, "estimate") == pytest.approx([log(1 / 3), None])
    assert column(reply, "std_error") == pytest.approx([sqrt(1 + 1 / 3), None])
    assert reply["predictions"]["status"] == ["ok", "separated"]


def test_separation_is_found_where_rounding_hides_its_pull(service):
    data = {
        "a": (list("pqr") * 7)[:20],
        "b": list("uvvuvuuuvuvvuvvuvuvu"),
        "y": [5, 0, 0, 0, 18, 0, 0, 7, 19, 0, 2, 0, 395, 0, 3, 0, 0, 87, 0, 1],
    }
    reply = service.fit(data, "y ~ a * b", family="negative_binomial")
    assert column(reply, "status") == ["estimated"] * 3 + ["separated"] * 3  # the cell p:v is one zero
    assert column(reply, "estimate")[0] == pytest.approx(log(400 / 6))


def test_one_count_among_zeros_is_separation(service):
    data = {"x": [-0.1, 1.1, -1.2, -0.3, 0.4, -0.2, 0.1, -0.9, 0.6, -0.4, -0.3, -0.1], "a": list("pqr") * 4}
    reply = service.fit(data | {"y": [0, 1] + [0] * 10}, "y ~ x + a", family="quasipoisson")
    assert column(reply, "status") == ["separated"] * 4


def test_a_rare_event_among_very_many_trials(service):
    data = {"g": list("aabb"), "y": [2, 4, 7, 11]}
    reply = service.fit(data, "cbind(y, 1e12 - y) ~ g", family="binomial")
    assert column(reply, "estimate") == pytest.approx([log(3e-12), log(3)])


def test_counts_that_vary_too_little_have_no_theta(service):
    reply = service.fit({"y": [3, 4, 3, 4, 3, 4]}, "y ~ 1", family="negative_binomial")
    assert reply["statistics"].get("theta") is None
    assert column(reply, "std_error") == pytest.approx([1 / sqrt(21)])
    assert codes(reply) == ["no_overdispersion"]


def test_a_perfect_fit_tests_nothing(service):
    reply = service.fit({"x": [0.1, 0.2, 0.3, 0.7], "y": [1.3, 1.6, 1.9, 3.1]}, "y ~ x")
    assert column(reply, "estimate") == pytest.approx([1, 3])
    assert column(reply, "p_value") == [None, None]
    assert codes(reply) == ["perfect_fit"]


def test_an_empty_cell_is_not_predicted(service):
    data = {"a": list("ppppqq"), "b": list("uuvvuu"), "y": [1, 2, 3, 5, 6, 9]}
    new = {"columns": {"a": ["q", "q"], "b": ["u", "v"]}}
    found = service.fit(data, "y ~ a * b", {"predictions": {"data": new}})["predictions"]
    assert found["estimate"] == pytest.approx([7.5, None])
    assert found["status"] == ["ok", "not_estimable"]


def test_high_powers_that_r_would_alias_are_kept(service):
    x = range(1000, 1021)
    data = {"x": list(x), "y": [(value - 1010) ** 3 for value in x]}
    reply = service.fit(data, "y ~ x + I(x^2) + I(x^3)")
    assert column(reply, "estimate") == pytest.approx([-(1010**3), 3 * 1010**2, -3 * 1010, 1])


def test_the_scale_of_sampling_weights_means_nothing(service):
    reply = service.fit({"y": [1, 2, 3, 6]}, "y ~ 1", weights="1e308", weights_kind="sampling")
    assert column(reply, "std_error") == pytest.approx([sqrt(14 / 3 / 4)])


@pytest.mark.parametrize(
    ("formula", "model", "code", "words"),
    [
        ("a ~ x", {}, "invalid_response", "categories"),
        ("a ~ x", {"family": "binomial"}, "invalid_response", "has two"),
        ("hits ~ x", {"family": "binomial"}, "invalid_response", "cbind"),
        ("hits / trials ~ x", {"family": "binomial"}, "invalid_response", "`weights`"),
        ("cbind(hits, 3 - hits) ~ x", {"family": "binomial"}, "invalid_response", "negative"),
        ("cbind(hits, trials) ~ x", {}, "invalid_response", "2 columns"),
        ("amount ~ x", {"family": "poisson"}, "invalid_response", "whole numbers"),
        ("won ~ x", {"family": "gamma"}, "invalid_response", "above zero"),
        ("b ~ x", {"family": "binomial", "event": "w"}, "unknown_level", '"u", "v"'),
        ("count ~ x", {"family": "poisson", "link": "logit"}, "invalid_model", "probabilities"),
        ("x > 3 ~ x", {"family": "binomial", "link": "log"}, "not_converged", "logit"),
        ("y ~ x", {"weights": "z"}, "invalid_data", "negative"),
        ("y ~ x", {"weights": "0"}, "invalid_data", "every weight is zero"),
        ("y ~ x", {"weights": "w", "weights_kind": "frequency"}, "invalid_data", "whole numbers"),
        ("y ~ x", {"subset": "x"}, "invalid_formula", "condition"),
        ("y ~ x", {"subset": "x > 99"}, "invalid_data", "No row"),
        ("y ~ x", {"contrasts": {"x": "sum"}}, "invalid_model", "not a factor"),
        ("y ~ factor(x)", {"standard_errors": {"kind": "HC3"}}, "invalid_model", "leverage 1"),
        (
            "y ~ x",
            {"subset": "site == 1", "standard_errors": {"kind": "cluster", "by": "site"}},
            "invalid_model",
            "several clusters",
        ),
    ],
)
def test_a_model_that_does_not_suit_its_data_is_refused(service, formula, model, code, words):
    problem = service.refusal(TRIAL, formula, **model)
    assert problem["code"] == code
    assert words in problem["detail"]


@pytest.mark.parametrize(("response", "words"), [("I(z^2)", "changes sign"), ("log(y / x + 9)", "one column")])
def test_a_response_with_no_one_inverse_is_not_undone(service, response, words):
    problem = service.refusal(TRIAL, f"{response} ~ w", {"predictions": {"back_transform": True}})
    assert (problem["code"], problem["pointer"]) == ("invalid_model", "/analyses/predictions")
    assert words in problem["detail"]
