"""Requests that the tests of this folder share."""

from contextlib import contextmanager

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from serving import fit_request, wait_until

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


def bootstrap(count):
    """A small request that takes as long as a test needs, and reports its refits."""
    return fit_request(
        trial(), "count ~ x + (x | g)", {"intervals": {"method": "bootstrap", "count": count}}, family="poisson"
    )


def submit(service, operation, request, **headers):
    """The job's path."""
    reply = service.post("/v1/jobs", json={"operation": operation, "request": request}, headers=headers)
    assert reply.status_code == 202, reply.text
    return reply.headers["location"]


def once(service, path, *states, **headers):
    """The job, once it is in one of these states."""
    return wait_until(lambda: (job := service.get(path, headers=headers).json())["state"] in states and job, 60)


def result_of(service, path, **headers):
    once(service, path, "succeeded", "failed", "cancelled", **headers)
    return service.get(f"{path}/result", headers=headers)


def under_way(service, path, attempt=1):
    """The job, once that attempt has reported a refit."""

    def has_refitted():
        job = service.get(path).json()
        return job["attempts"] == attempt and (job["progress"] or {}).get("stage") == "refits" and job

    return wait_until(has_refitted, 60)


@contextmanager
def endless(service, **headers):
    """The path of a job that runs until it is cancelled, as it is at the end."""
    path = submit(service, "fit", bootstrap(100_000), **headers)
    try:
        yield path
    finally:
        service.delete(path, headers=headers)


def metric(service, name, **labels):
    families = text_string_to_metric_families(service.get("/metrics").text)
    found = (s for family in families for s in family.samples if s.name == f"tildefit_{name}")
    return sum(sample.value for sample in found if labels.items() <= sample.labels.items())
