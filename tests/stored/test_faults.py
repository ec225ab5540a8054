"""What was accepted outlives any process."""

import signal
from operator import gt

import pytest

from occupying import suspended
from serving import has_ended, problem, wait_until
from stored.samples import bootstrap, line, listed, metric, result_of, slope_of, submit, under_way

IN_FLIGHT = 200
ON_THE_CLUSTER = pytest.mark.only_on("cluster")


def kill(*processes):
    for process in processes:
        process.kill()
        process.wait()


def kill_a_workers_process(deployment):
    for worker in deployment.job_workers():
        worker.kill()


def kill_the_apis(deployment):
    kill(deployment.first.process, deployment.second.process)
    deployment.start()


def kill_a_worker(deployment):
    kill(deployment.nodes["worker"].process)
    deployment.start()


def kill_redis(deployment):
    kill(deployment.servers.processes["redis"])
    deployment.servers.start_redis()


def crash_postgres(deployment):
    (server := deployment.servers.processes["postgres"]).send_signal(signal.SIGQUIT)  # ends all its processes at once
    server.wait()
    assert deployment.first.get("/healthz").is_success
    problem(refused := deployment.first.get("/v1/jobs"), 503, "busy")
    assert "retry-after" in refused.headers
    deployment.servers.start_postgres()
    deployment.servers.wait_for("postgres")


def unfinished(service):
    return [job for job in listed(service, "jobs") if job["state"] in ("queued", "running")]


@pytest.mark.parametrize(
    "fault",
    [
        kill_a_workers_process,
        kill_the_apis,
        *(pytest.param(fault, marks=ON_THE_CLUSTER) for fault in (kill_a_worker, kill_redis, crash_postgres)),
    ],
)
def test_no_job_is_lost_and_none_stores_twice(deployment, fault):
    before = {model["id"] for model in listed(deployment.first, "models")}
    brief_work = {"intervals": {"method": "bootstrap", "count": 20}}
    with suspended(deployment.job_workers()):
        apis = [deployment.first, deployment.second]
        paths = [submit(apis[n % 2], "model", line(n, analyses=brief_work)) for n in range(IN_FLIGHT + 10)]
        assert len(unfinished(deployment.first)) >= IN_FLIGHT
    result_of(deployment.first, paths[0])
    fault(deployment)

    wait_until(lambda: not unfinished(deployment.first), 120, pause=0.5)
    results = [deployment.second.get(f"{path}/result").raise_for_status().json() for path in paths]
    assert [round(result["coefficients"][1]["estimate"], 6) for result in results] == list(range(len(paths)))
    stored = [model["id"] for model in listed(deployment.first, "models") if model["id"] not in before]
    assert sorted(stored) == sorted(result["id"] for result in results)
    for slope in range(0, len(paths), 10):
        assert slope_of(deployment.first, results[slope]["id"]) == slope


@ON_THE_CLUSTER
def test_jobs_run_while_redis_is_away_and_every_worker_hears_it_again_when_it_is_back(deployment):
    def wake_ups():
        assert result_of(deployment.second, submit(deployment.first, "fit", line(1))).is_success
        return [metric(deployment.nodes[name], "wake_ups_total") for name in ("worker", "worker2")]

    kill(deployment.servers.processes["redis"])
    wait_until(lambda: wake_ups() and metric(deployment.first, "chore_is_failing", chore="call_workers"))
    before = wake_ups()
    deployment.servers.start_redis()
    wait_until(lambda: all(map(gt, wake_ups(), before)), 60)


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "stopped"])
def test_a_running_job_starts_again_when_its_machine_ends(deployment, ending):
    model = deployment.first.ask("/v1/models", line(5))
    path = submit(deployment.first, "fit", bootstrap(100_000))
    try:
        under_way(deployment.first, path)
        node = deployment.job_workers()[worker := deployment.busy_worker()]
        node.process.send_signal(ending)
        assert node.process.wait(60) == (0 if ending == signal.SIGTERM else -ending)
        wait_until(lambda: has_ended(worker))
        deployment.start()
        under_way(deployment.first, path, attempt=2)
    finally:
        deployment.first.delete(path)
    assert ('"outcome":"handed_back"' in deployment.logs()) or ending == signal.SIGKILL
    assert deployment.first.get(f"/v1/models/{model['id']}").json() == model
    assert slope_of(deployment.first, model["id"]) == 5


def test_stopping_closes_streams_of_events(deployment):
    path = submit(api := deployment.first, "fit", bootstrap(100_000))
    with api.stream("GET", f"{path}/events", timeout=60) as stream:
        lines = stream.iter_lines()
        assert next(lines).startswith("data:")
        api.process.terminate()
        list(lines)  # a stream that was cut off would raise
    assert api.process.wait(60) == 0
    deployment.start()
    deployment.first.delete(path)
