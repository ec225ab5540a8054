"""What holds for any formula and any table."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg, optimize, special

from r.tables import table
from serving import fit_request
from tildefit.design.functions import FUNCTIONS
from tildefit.formula.parser import parse

TRIAL = table("trial")
repeatably = settings(derandomize=True, database=None, deadline=None, max_examples=100)
models = st.sampled_from(
    [
        ("y", {}),
        ("y", {"link": "log"}),
        ("y", {"standard_errors": {"kind": "HC3"}}),
        ("amount", {"family": "gamma"}),
        ("amount", {"family": "inverse_gaussian", "link": "identity"}),
        ("won", {"family": "binomial", "link": "cloglog"}),
        ("count", {"family": "poisson", "standard_errors": {"kind": "cluster", "by": "site"}}),
        ("count", {"family": "negative_binomial"}),
    ]
)
expressions = st.recursive(
    st.sampled_from(["x", "z", "a", "flag", "day", "gappy", "0", "2", "1e308", "Inf", "NA", '"low"', "c(1, 3)", "."]),
    lambda parts: (
        st.builds("{}({})".format, st.sampled_from(sorted(FUNCTIONS)), st.lists(parts, max_size=3).map(", ".join))
        | st.builds("({} {} {})".format, parts, st.sampled_from([*"+-*/^:<&", "%in%", "%%", "=="]), parts)
        | st.builds("({}{})".format, st.sampled_from("-!"), parts)
    ),
    max_leaves=5,
)


def numbers(reply, key):
    return np.array([row[key] for row in reply["coefficients"]], float)


@repeatably
@given(expressions)
def test_an_expression_is_read_back_from_its_own_text(expression):
    text = parse(expression).text
    assert text.replace(" ", "").replace("e+", "e") == expression.replace(" ", "")
    assert parse(text).text == text


@settings(repeatably, max_examples=400)
@given(expressions, st.sampled_from(["won ~ {}", "won ~ I({})", "{} ~ x"]), st.sampled_from(["gaussian", "binomial"]))
def test_any_formula_is_answered_or_refused(service, expression, template, family):
    formula = template.format(expression)
    new = {"columns": {name: [cells[0], None] for name, cells in TRIAL.items()}}
    reply = service.send_json("/v1/fit", fit_request(TRIAL, formula, {"predictions": {"data": new}}, family=family))
    assert reply.status_code in (200, 422)


@repeatably
@given(models, st.integers(-40, 40), st.sampled_from([0, 1e3, -1e6]))
def test_no_slope_depends_on_units_or_origin(service, model, power, origin):
    response, options = model
    moved = TRIAL | {"x": (np.array(TRIAL["x"]) + origin) * 10.0**power}
    before, after = (service.fit(data, f"{response} ~ b + z + b:x", **options) for data in (TRIAL, moved))
    for key in ("estimate", "std_error"):
        assert numbers(after, key)[-2:] * 10.0**power == pytest.approx(numbers(before, key)[-2:], rel=1e-6)


@settings(repeatably, max_examples=30)
@given(models, st.integers(0, 1000))
def test_frequency_weights_are_repeated_rows_in_any_order(service, model, seed):
    response, options = model
    random = np.random.RandomState(seed)
    counts = random.randint(0, 4, len(TRIAL["x"]))
    rows = random.permutation(np.repeat(np.arange(len(counts)), counts))
    repeated = {name: [cells[row] for row in rows] for name, cells in TRIAL.items()}
    formula = f"{response} ~ x + b"
    plain = service.fit(repeated, formula, **options)
    weighted = service.fit(TRIAL | {"n": counts}, formula, weights="n", weights_kind="frequency", **options)
    for key in ("estimate", "std_error", "p_value"):
        assert numbers(weighted, key) == pytest.approx(numbers(plain, key), rel=1e-6)
    assert weighted["statistics"]["bic"] == pytest.approx(plain["statistics"]["bic"])


@settings(repeatably, max_examples=5)
@given(st.integers(13_000, 30_000))
def test_a_table_of_several_chunks_has_the_least_squares_fit(service, rows):
    random = np.random.RandomState(rows)
    x, y, g = random.normal(size=rows), random.normal(size=rows), random.randint(0, 5, rows)
    reply = service.fit({"x": x, "y": y, "g": g}, "y ~ 0 + factor(g) + factor(g):x", subset="x > -2")
    design = np.hstack([np.eye(5)[g], np.eye(5)[g] * x[:, None]])
    assert numbers(reply, "estimate") == pytest.approx(np.linalg.lstsq(design[x > -2], y[x > -2])[0])


def unbounded_coefficients(design, sides):
    """By the definition: free once the rows are gone that some direction moves only to their edge."""
    inner, edge = design[sides == 0], (design * sides[:, None])[sides != 0]
    rows, width = edge.shape
    pushes = optimize.linprog(
        np.r_[np.zeros(width), -np.ones(rows)],
        np.c_[-edge, np.eye(rows)],
        np.zeros(rows),
        np.c_[inner, np.zeros((len(inner), rows))],
        np.zeros(len(inner)),
        [(None, None)] * width + [(0, 1)] * rows,
    ).x[width:]
    staying = np.vstack([np.zeros(width), inner, edge[pushes < 0.5]])
    return (np.abs(linalg.null_space(staying)) > 1e-9).any(axis=1).tolist()


@settings(repeatably, max_examples=150)
@given(
    st.integers(0, 10_000),
    st.sampled_from(["x", "x + a", "a * b", "x * b"]),
    st.sampled_from(["logit", "probit", "cauchit", "log"]),
)
def test_just_the_unbounded_coefficients_are_called_separated(service, seed, terms, link):
    random = np.random.RandomState(seed)
    x, a, b = random.normal(size=18).round(1), np.resize(list("pqr"), 18), np.resize(list("uv"), 18)
    linear = 2 * x - 2 * (a == "p")
    counts = link == "log"
    y = random.poisson(np.exp(linear)) if counts else random.binomial(1, special.expit(linear))
    family = "negative_binomial" if counts else "binomial"
    reply = service.fit({"x": x, "a": a, "b": b, "y": y}, f"y ~ {terms}", {"matrix": {}}, family=family, link=link)
    expected = unbounded_coefficients(np.array(reply["matrix"]["values"]), np.where(y == 0, -1, int(not counts)))
    assert [row["status"] == "separated" for row in reply["coefficients"]] == expected
