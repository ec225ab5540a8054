import numpy as np
import pandas as pd
from pytest import approx

from r.tables import table
from serving import fit_request

TRIAL = pd.DataFrame(table("trial"))


def grouped(service, data, formula, by, analyses=None, **model):
    return service.ask("/v1/fit/grouped", fit_request(data, formula, analyses, **model) | {"by": by})["groups"]


def estimates(group):
    return [row["estimate"] for row in group["fit"]["coefficients"]]


def test_each_group_has_its_own_fit_in_order(service):
    groups = grouped(service, TRIAL, "y ~ x", ["b", "dose"], {"predictions": {"data": {"rows": [{"x": 3}]}}})
    parts = TRIAL.groupby(["b", "dose"])
    assert [group["by"] for group in groups] == [{"b": b, "dose": f"{dose:g}"} for (b, dose), _ in parts]
    for group, (_, part) in zip(groups, parts, strict=True):
        line = np.polyfit(part.x, part.y, 1)
        assert estimates(group) == approx(line[::-1])
        assert group["fit"]["predictions"]["estimate"] == approx([np.polyval(line, 3)])


def test_a_group_fails_alone_and_names_the_row_that_was_sent(service):
    data = {"g": ["a", "a", "b", "b", None], "n": [1, 3, 2, -1, 4]}
    first, second, unnamed = grouped(service, data, "n ~ 1", ["g"], family="poisson")
    assert (estimates(first), estimates(unnamed)) == (approx([np.log(2)]), approx([np.log(4)]))
    assert (second["error"]["code"], second["error"]["row"], "fit" in second) == ("invalid_response", 4, False)
    assert unnamed["by"] == {"g": None}


def test_a_dot_leaves_out_the_grouping(service):
    groups = grouped(service, TRIAL[["y", "x", "a"]], "y ~ .", ["a"])
    assert [row["term"] for row in groups[0]["fit"]["coefficients"]] == ["(Intercept)", "x"]


def test_a_fault_of_the_request_fails_it_whole(service):
    for formula, by in (("y ~ nothing", "a"), ("y ~ x", "nothing")):
        reply = service.send_json("/v1/fit/grouped", fit_request(TRIAL, formula) | {"by": [by]})
        assert (reply.status_code, reply.json()["code"]) == (422, "unknown_column")


def test_large_bodies_and_replies_are_whole(service):
    y = np.random.default_rng(0).normal(size=(400, 100))
    groups = grouped(
        service, {"y": y.ravel(), "g": np.repeat(np.arange(400), 100)}, "y ~ 1", ["g"], {"predictions": {}}
    )
    assert [estimates(group)[0] for group in groups] == approx(y.mean(axis=1))
