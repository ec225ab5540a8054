"""Logs and metrics."""

import json

from serving import fit_request, wait_until
from stored.samples import endless, line, metric, once, result_of, submit


def logged(deployment, **facts):
    lines = [json.loads(line) for line in deployment.logs().split("\n")[:-1]]
    return [line for line in lines if facts.items() <= line.items()]


def test_requests_are_counted_by_route_and_status(first):
    labels = {"route": "/v1/models/{model_id}/anova", "method": "POST", "status": "404"}
    before = metric(first, "request_seconds_count", **labels)
    for name in "abc":
        first.post(f"/v1/models/{name}/anova", json={})
    assert metric(first, "request_seconds_count", **labels) == before + 3
    assert metric(first, "request_seconds_bucket", le="+Inf", **labels) == before + 3


def test_every_replica_shows_the_jobs(first, second):
    with endless(first) as path:
        once(first, path, "running")
        assert metric(second, "jobs", state="running") == 1
        assert metric(second, "oldest_job_seconds", state="running") > 0
    assert metric(second, "jobs") == 0


def test_a_request_id_leads_to_its_line_and_to_its_job(deployment, first):
    given = first.get("/v1/limits", headers={"X-Request-Id": "not an id"}).headers["x-request-id"]
    [entry] = wait_until(lambda: logged(deployment, request_id=given))
    assert entry.items() >= {"tenant": "ann", "method": "GET", "route": "/v1/limits", "status": 200}.items()
    assert given != "not an id"
    job = submit(first, "fit", line(1), **{"X-Request-Id": "nightly-7"}).rpartition("/")[2]
    wait_until(lambda: logged(deployment, request_id="nightly-7", job=job, outcome="succeeded"))


def test_no_key_and_no_data_reaches_a_log_or_a_metric(deployment, first):
    request = fit_request({"hush": ["hush", 1, 2], "y": [1, 2, 3]}, "y ~ log(hush)")
    assert "hush" in first.send_json("/v1/fit", request).text
    assert "hush" in result_of(first, submit(first, "model", request, **{"Idempotency-Key": "hush"})).text
    first.get("/v1/aliases/hush?cursor=hush")
    first.get("/hush")
    last = first.get("/v1/limits", headers={"Authorization": "Bearer hush"}).headers["x-request-id"]
    wait_until(lambda: logged(deployment, request_id=last, status=401))
    shown = deployment.logs() + "".join(node.get("/metrics").text for node in deployment.nodes.values())
    secrets = deployment.servers.secrets.values() if hasattr(deployment, "servers") else ()
    assert not [secret for secret in ("hush", "key-a", "key-b", *secrets) if secret in shown]
