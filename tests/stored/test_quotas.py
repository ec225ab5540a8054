from pathlib import Path

import pytest

from serving import fit_request, problem, wait_until
from stored.deployments import deployed
from stored.samples import BOB, bootstrap, endless, line, listed, once, result_of, slope_of, submit

LIMITS = {
    "storage_bytes": 100_000,
    "aliases": 1,
    "unfinished_jobs": 3,
    "queued_jobs": 3,
    "running_jobs": 1,
    "job_seconds": 15,
}


@pytest.fixture(scope="module")
def deployment(servers, tmp_path_factory):
    limits = {f"limits__{name}": value for name, value in LIMITS.items()}
    with deployed(tmp_path_factory.mktemp("tight"), servers, model_cache_bytes=2 * 2**20, **limits) as deployment:
        yield deployment


def test_storage_is_counted_by_tenant_and_freed_by_deletion(deployment, first, second):
    table = {"columns": {"x": [0] * 7000}}
    dataset = first.ask("/v1/datasets", table)["id"]
    large = fit_request({"x": [0, 1] * 1500, "y": [0, 1, 2] * 1000, "note": ["Over quota"] * 3000}, "y ~ x")
    for reply in (
        second.send_json("/v1/datasets", table),
        second.send_json("/v1/models", large),
        second.send_json("/v1/jobs", {"operation": "fit", "request": large}),
        result_of(second, submit(second, "model", fit_request({"dataset": dataset}, "x ~ 0 + I(x + 1)"))),
    ):
        assert problem(reply, 429, "quota_exceeded")["limit"] == "storage_bytes"
    assert not deployment.holds(b"Over quota")
    assert listed(first, "models") == []
    assert second.post("/v1/datasets", json=table, headers=BOB).status_code == 201
    first.delete(f"/v1/datasets/{dataset}")
    first.delete(second.send_json("/v1/datasets", table).headers["location"])


def test_an_alias_may_move_when_no_more_may_be_made(first):
    for name, status in (("a", 200), ("a", 200), ("b", 429)):
        assert (
            first.put(f"/v1/aliases/{name}", json={"model": first.ask("/v1/models", line(1))["id"]}).status_code
            == status
        )


def test_a_tenants_jobs_and_the_queue_are_bounded(first, second):
    job = {"operation": "fit", "request": line(1)}
    with endless(first) as running, endless(second) as waiting, endless(first), endless(first, **BOB) as bobs:
        once(first, running, "running")
        once(first, bobs, "running", **BOB)
        assert first.get(waiting).json()["state"] == "queued"
        assert problem(second.send_json("/v1/jobs", job), 429, "quota_exceeded")["limit"] == "unfinished_jobs"
        with endless(first, **BOB):
            problem(refused := second.post("/v1/jobs", json=job, headers=BOB), 503, "busy")
            assert int(refused.headers["retry-after"]) > 0


def test_a_job_is_stopped_at_its_deadline(first):
    assert (
        problem(result_of(first, submit(first, "fit", bootstrap(100_000))), 504, "timed_out")["limit"] == "job_seconds"
    )


def test_a_scorer_keeps_no_more_models_than_its_cache_holds(first):
    def mapped():
        maps = "".join(Path(f"/proc/{scorer.pid}/maps").read_text() for scorer in first.workers("score"))
        return [model for model in models if model in maps]

    models = [first.ask("/v1/models", line(slope))["id"] for slope in range(5)]
    assert [slope_of(first, model) for model in models * 2] == [*range(5)] * 2
    wait_until(lambda: mapped() == models[-2:])
