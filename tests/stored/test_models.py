from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from occupying import suspended
from serving import SMALL_FIT, as_data, fit_request, problem, wait_until
from stored.samples import BOB, ONE_ROW, line, listed, metric, slope_of, trial
from tildefit_schemas.catalogue import ANALYSES

NEEDED_OPTIONS = {"hypothesis": {"constraints": ["x = 0"]}, "means": {"by": ["f"]}, "predictions": ONE_ROW}
MODELS = {
    "linear": {"formula": "y ~ poly(x, 2) + x + f"},
    "counts": {"formula": "count ~ x + f", "family": "negative_binomial"},
    "mixed": {"formula": "y ~ x + f + (1 | g)"},
    "mixed counts": {"formula": "count ~ x + f + (1 | g)", "family": "poisson"},
}


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_every_analysis_answers_as_on_a_fresh_fit_once_the_dataset_is_gone(first, second, model):
    dataset = first.ask("/v1/datasets", as_data(trial()))["id"]
    created = second.send_json("/v1/models", fit_request({"dataset": dataset}, **model))
    assert created.status_code == 201
    assert first.delete(f"/v1/datasets/{dataset}").status_code == 204
    path, stored = created.headers["location"], created.json()
    assert first.get(path).json() == stored
    assert stored == first.fit(trial(), **model) | {"id": stored["id"], "created_at": stored["created_at"]}
    for name in ANALYSES:
        options = NEEDED_OPTIONS.get(name, {})
        fresh = first.send_json("/v1/fit", fit_request(trial(), analyses={name: options}, **model))
        kept = first.send_json(f"{path}/{name}", options)
        assert kept.status_code == fresh.status_code, name
        assert kept.json() == fresh.json()[name] if fresh.is_success else kept.json()["code"] == fresh.json()["code"]


def test_predictions_that_may_be_long_are_the_same_from_the_other_lane(first):
    request = fit_request(trial(), "y ~ x + (1 | g)", {"predictions": {}})
    stored, dataset = first.ask("/v1/models", request), first.ask("/v1/datasets", request["data"])["id"]
    path, expected = f"/v1/models/{stored['id']}/predictions", stored["predictions"]["estimate"]
    many = as_data({name: cells.tolist() * 100 for name, cells in trial().items()})
    assert first.ask(path, {})["estimate"] == expected
    assert first.ask(path, {"data": {"dataset": dataset}})["estimate"] == pytest.approx(expected)
    assert first.ask(path, {"data": many})["estimate"] == pytest.approx(expected * 100)


def test_a_refusal_points_into_the_options(first):
    path = f"/v1/models/{first.ask('/v1/models', line(1))['id']}"
    [error] = problem(first.send_json(f"{path}/predictions", {"scal": "link"}), 422, "invalid_request")["errors"]
    assert error["pointer"] == "/scal"
    problem(first.send_json(f"{path}/predictions", {"data": {"rows": [{"z": 1}]}}), 422, "unknown_column")
    problem(first.send_json(f"{path}/nothing", {}), 404, "not_found")


def test_a_model_whose_analysis_fails_is_not_stored(first):
    before = listed(first, "models")
    problem(first.send_json("/v1/models", line(1, analyses={"hypothesis": {"constraints": ["z = 0"]}})), 422)
    assert listed(first, "models") == before


def test_scoring_does_not_wait_for_the_workers_that_fit(first):
    model = first.ask("/v1/models", line(4))["id"]
    with suspended(first.workers()):
        assert slope_of(first, model) == 4


def test_a_caller_that_leaves_does_not_cost_the_scorer_its_models(first):
    model, scorers = first.ask("/v1/models", line(4))["id"], first.workers("score")
    refused = {"route": "/v1/models/{model_id}/predictions", "status": "504"}
    before = metric(first, "request_seconds_count", **refused)
    with suspended(scorers):
        with pytest.raises(httpx.ReadTimeout):
            first.post(f"/v1/models/{model}/predictions", json=ONE_ROW, timeout=0.2)
        wait_until(lambda: metric(first, "request_seconds_count", **refused) > before)
    assert slope_of(first, model) == 4
    assert first.workers("score") == scorers


def is_mapped(service, model):
    return any(model in Path(f"/proc/{scorer.pid}/maps").read_text() for scorer in service.workers("score"))


@pytest.mark.parametrize("end", ["deleted", "expired"])
def test_a_model_that_has_ended_is_gone_from_every_replica_and_file(deployment, first, second, end):
    request, secret = line(2, expires_in=10 if end == "expired" else None), f"A. Patient, {end}"
    request["data"]["columns"]["name"] = [secret] * 4
    model = first.ask("/v1/models", request)["id"]
    first.put(f"/v1/aliases/{end}", json={"model": model}).raise_for_status()
    assert slope_of(first, model) == slope_of(second, end) == 2
    assert deployment.holds(secret.encode())
    assert is_mapped(second, model)
    if end == "deleted":
        assert first.delete(f"/v1/models/{model}").status_code == 204
    else:
        wait_until(lambda: first.get(f"/v1/models/{model}").status_code == 404)
    for replica in (second, first):
        for name in (model, end):
            problem(replica.send_json(f"/v1/models/{name}/predictions", ONE_ROW), 404, "not_found")
    problem(second.get(f"/v1/aliases/{end}"), 404, "not_found")
    assert model not in [item["id"] for item in listed(second, "models")]
    wait_until(lambda: not deployment.holds(secret.encode()) and not is_mapped(second, model))


def test_a_dataset_expires(first):
    dataset = first.ask("/v1/datasets?expires_in=0.01", SMALL_FIT["data"])
    assert dataset["expires_at"] > dataset["created_at"]
    wait_until(lambda: first.get(f"/v1/datasets/{dataset['id']}").status_code == 404)


def test_an_alias_always_answers_while_it_moves_and_its_old_models_are_deleted(first, second):
    def point(slope):
        model = first.ask("/v1/models", line(slope))["id"]
        assert first.put("/v1/aliases/live", json={"model": model}).json() == {"name": "live", "model": model}
        return model

    def watch():
        seen = [0]
        while seen[-1] < 12 and not failed:
            seen.append(slope_of(second, "live"))
            second.ask("/v1/models/live/covariance", {})
        return seen

    old, failed = point(0), []
    with ThreadPoolExecutor() as threads:
        watcher = threads.submit(watch)
        try:
            for slope in range(1, 13):
                old, older = point(slope), old
                first.delete(f"/v1/models/{older}").raise_for_status()
        except Exception as error:
            failed.append(error)
            raise
        assert watcher.result() == sorted(watcher.result())
    assert second.get("/v1/models/live").json()["id"] == old
    assert {"name": "live", "model": old} in listed(second, "aliases")
    assert second.delete("/v1/aliases/live").status_code == 204
    problem(first.get("/v1/models/live"), 404, "not_found")
    assert slope_of(first, old) == 12


@pytest.mark.parametrize("name", ["mdl_1", "a b", "%00", "a" * 101])
def test_a_bad_name_is_refused(first, name):
    problem(first.put(f"/v1/aliases/{name}", json={"model": "mdl_1"}), 422, "invalid_request")
    for collection in ("aliases", "models", "datasets", "jobs"):
        problem(first.get(f"/v1/{collection}/{name}"), 404, "not_found")


def test_another_tenants_model_is_not_found_though_it_is_cached(first):
    model = first.ask("/v1/models", line(3))["id"]
    first.put("/v1/aliases/mine", json={"model": model}).raise_for_status()
    assert slope_of(first, model) == 3
    for name in (model, "mine"):
        for reply in (
            first.get(f"/v1/models/{name}", headers=BOB),
            first.delete(f"/v1/models/{name}", headers=BOB),
            first.post(f"/v1/models/{name}/predictions", json=ONE_ROW, headers=BOB),
            first.post(f"/v1/models/{name}/covariance", json={}, headers=BOB),
            first.put("/v1/aliases/theirs", json={"model": name}, headers=BOB),
            first.get(f"/v1/aliases/{name}", headers=BOB),
            first.delete(f"/v1/aliases/{name}", headers=BOB),
        ):
            problem(reply, 404, "not_found")
    assert model not in [item["id"] for item in listed(first, "models", **BOB)]
    assert listed(first, "aliases", **BOB) == []
    assert slope_of(first, "mine") == 3
