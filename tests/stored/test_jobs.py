import json

import pytest

from serving import fit_request, has_ended, problem, wait_until
from stored.samples import BOB, bootstrap, endless, line, listed, once, result_of, slope_of, submit, trial, under_way

FIT = fit_request(trial(), "y ~ x + (1 | g)", {"anova": {}})
REQUESTS = {
    "fit": ("fit", "/v1/fit", FIT),
    "large": ("fit", "/v1/fit", fit_request(trial(20_000), "y ~ x", {"predictions": {}})),
    "grouped": ("grouped", "/v1/fit/grouped", FIT | {"by": ["f"]}),
    "compare": (
        "compare",
        "/v1/compare",
        {"data": FIT["data"], "models": [{"formula": "y ~ 1"}, {"formula": "y ~ x"}]},
    ),
    "refused": ("fit", "/v1/fit", fit_request(trial(), "y ~ z")),
}


@pytest.mark.parametrize(("operation", "route", "body"), REQUESTS.values(), ids=REQUESTS)
def test_the_result_is_the_reply_that_the_request_would_have_had(first, second, operation, route, body):
    path, direct = submit(first, operation, body), first.send_json(route, body)
    result, job = result_of(second, path), second.get(path).json()
    assert (result.status_code, result.json()) == (direct.status_code, direct.json())
    assert result.headers["content-type"] == direct.headers["content-type"]
    assert (job["state"], job.get("error")) == (("succeeded", None) if direct.is_success else ("failed", direct.json()))
    assert job["attempts"] == 1
    assert job in listed(first, "jobs")


def test_a_job_stores_a_model_and_another_analyses_it(first, second):
    path = submit(first, "model", line(7, expires_in=600))
    stored = result_of(second, path).json()
    assert first.get(path).json()["model"] == stored["id"]
    assert first.get(f"/v1/models/{stored['id']}").json() == stored
    assert slope_of(second, stored["id"]) == 7
    first.put("/v1/aliases/nightly", json={"model": stored["id"]})
    path = submit(first, "analysis", {"model": "nightly", "analysis": "anova", "options": {"type": 3}})
    assert result_of(second, path).json() == first.ask("/v1/models/nightly/anova", {"type": 3})


@pytest.mark.parametrize(
    ("operation", "body", "pointer"),
    [
        ("guess", {}, "/operation"),
        ("fit", line(1, by=["x"]), "/request/by"),
        ("analysis", {"model": "m", "analysis": "guess"}, "/request/analysis"),
        ("analysis", {"model": "m", "analysis": "anova", "options": {"type": 9}}, "/request/options/type"),
    ],
)
def test_a_request_of_the_wrong_shape_is_refused_at_once(first, operation, body, pointer):
    reply = first.send_json("/v1/jobs", {"operation": operation, "request": body})
    assert problem(reply, 422, "invalid_request")["errors"][0]["pointer"] == pointer


def test_cells_that_are_nested_too_deeply_are_refused(first):
    request = line(1, data={"rows": json.loads("[" * 300 + "]" * 300)})
    problem(first.post("/v1/jobs", json={"operation": "fit", "request": request}), 400, "malformed_body")


def events(service, path):
    with service.stream("GET", f"{path}/events") as stream:
        assert stream.headers["content-type"].startswith("text/event-stream")
        yield from (json.loads(line.removeprefix("data:")) for line in stream.iter_lines() if line.startswith("data:"))


def test_events_follow_the_refits_until_the_job_ends(first, second):
    done, path = [], submit(first, "fit", bootstrap(100_000))
    for job in events(second, path):
        if job["state"] == "running" and (job["progress"] or {}).get("stage") == "refits":
            assert job["progress"]["total"] == 100_000
            done.append(job["progress"]["done"])
            if len(done) == 3:
                first.delete(path)
    assert done == sorted(set(done))
    assert job["state"] == "cancelled"
    assert list(events(first, path)) == [job]


def test_cancelling_stops_the_computation(deployment, first, second):
    with endless(first) as path:
        under_way(first, path)
        problem(first.get(f"{path}/result"), 409, "conflict")
        worker = deployment.busy_worker()
        assert second.delete(path).status_code == 204
        assert first.get(path).json()["state"] == "cancelled"
        wait_until(lambda: has_ended(worker))
        problem(first.get(f"{path}/result"), 409, "conflict")


def test_deleting_a_job_that_has_ended_removes_its_request_and_result(deployment, first, second):
    path = submit(first, "fit", fit_request({"y": [1, 2, 3, 5], "who": ["A. Subject", "A. Other"] * 2}, "y ~ who"))
    assert b"A. Subject" in result_of(second, path).content
    assert deployment.holds(b"A. Subject")
    assert first.delete(path).status_code == 204
    problem(second.get(f"{path}/result"), 404, "not_found")
    wait_until(lambda: not deployment.holds(b"A. Subject"))


def test_a_job_that_keeps_killing_its_worker_fails(deployment, first):
    with endless(first) as path:
        for attempt in (1, 2, 3):
            under_way(first, path, attempt)
            deployment.busy_worker().kill()
        error = problem(result_of(first, path), 500, "internal_error")
        assert error["limit"] == "job_crashes"
        assert "died 3 times" in error["detail"]
    assert result_of(first, submit(first, "fit", line(1))).is_success


def test_a_tenant_that_fills_the_workers_does_not_hold_up_another(first):
    paths = [submit(first, "fit", bootstrap(100_000)) for _ in range(4)]
    try:
        once(first, paths[0], "running")
        assert result_of(first, submit(first, "fit", line(1), **BOB), **BOB).is_success
        assert first.get(paths[-1]).json()["state"] == "queued"
    finally:
        for path in reversed(paths):
            first.delete(path)
    assert first.get(paths[-1]).json()["attempts"] == 0


def test_another_tenants_job_is_not_found(first):
    path = submit(first, "model", line(1))
    model = result_of(first, path).json()["id"]
    for reply in (
        *(first.get(path + part, headers=BOB) for part in ("", "/result", "/events")),
        first.delete(path, headers=BOB),
        first.post(
            "/v1/jobs", json={"operation": "analysis", "request": {"model": model, "analysis": "anova"}}, headers=BOB
        ),
    ):
        problem(reply, 404, "not_found")
    assert path.rpartition("/")[2] not in [job["id"] for job in listed(first, "jobs", **BOB)]
