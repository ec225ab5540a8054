from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest

from serving import problem, wait_until
from stored.samples import BOB, line, listed

BODIES = {
    "datasets": lambda slope: line(slope)["data"],
    "models": lambda slope: line(slope, analyses={"simulations": {"count": 2}}),
    "jobs": lambda slope: {"operation": "fit", "request": line(slope)},
}


@pytest.fixture
def key():
    return {"Idempotency-Key": str(uuid4())}


def ids(service, collection):
    return {item["id"] for item in listed(service, collection)}


@pytest.mark.parametrize("collection", BODIES)
def test_requests_with_one_key_store_once(first, second, collection, key):
    path, body, before = f"/v1/{collection}", BODIES[collection], ids(first, collection)
    with ThreadPoolExecutor(8) as threads:
        replies = list(threads.map(lambda api: api.post(path, json=body(1), headers=key), [first, second] * 4))
    [location] = {reply.raise_for_status().headers["location"] for reply in replies}
    assert ids(first, collection) - before == {location.removeprefix(f"{path}/")}
    assert collection == "jobs" or len({reply.content for reply in replies}) == 1
    problem(second.post(path, json=body(2), headers=key), 409, "conflict")
    assert second.post(path, json=body(1), headers=key | BOB).headers["location"] != location


def test_a_refused_request_does_not_use_up_its_key(first, key):
    problem(first.post("/v1/models", json=line(1, model={"formula": "y ~ z"}), headers=key), 422)
    assert first.post("/v1/models", json=line(1), headers=key).status_code == 201


def test_a_key_is_free_again_once_what_it_stored_has_expired(first, key):
    path = first.post("/v1/models", json=line(1, expires_in=0.01), headers=key).headers["location"]
    wait_until(lambda: first.get(path).status_code == 404)
    assert first.post("/v1/models", json=line(2), headers=key).status_code == 201


@pytest.mark.parametrize("rows", [1, 200_000])
def test_a_form_is_known_by_its_file_and_options(first, key, rows):
    def upload(last, **form):
        return first.post("/v1/datasets", files={"file": ("a.csv", b"x\n" + b"1\n" * rows + last)}, headers=key, **form)

    assert upload(b"2").json() == upload(b"2").raise_for_status().json()
    problem(upload(b"3"), 409, "conflict")
    problem(upload(b"2", data={"options": '{"derive": {"y": "x"}}'}), 409, "conflict")
