"""Requests that the tests of this folder share."""

import numpy as np

from serving import fit_request

BOB = {"Authorization": "Bearer key-b"}
ONE_ROW = {"data": {"rows": [{"x": 1, "f": "b", "g": 3}]}}


def trial(rows=120):
    rng = np.random.default_rng(1)
    x, g = rng.normal(size=rows), np.arange(rows) % 12
    mean = 0.5 * x + rng.normal(size=12)[g] / 2
    y, count = mean + rng.normal(size=rows), rng.poisson(np.exp(mean))
    return {"x": x, "f": rng.choice(list("abc"), rows), "g": g, "y": y, "count": count}


def line(slope, **more):
    """A model that predicts `slope` at x = 1."""
    return fit_request({"x": [0, 0, 2, 2], "y": [-1, 1, 2 * slope - 1, 2 * slope + 1]}, "y ~ x") | more


def slope_of(service, model):
    return round(service.ask(f"/v1/models/{model}/predictions", ONE_ROW)["estimate"][0], 9)


def listed(service, collection, **headers):
    items, cursor = [], ""
    while cursor is not None:
        page = service.get(f"/v1/{collection}", params={"cursor": cursor, "limit": 50}, headers=headers).json()
        items, cursor = items + page["items"], page["next_cursor"]
    return items
