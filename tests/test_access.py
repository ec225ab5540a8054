import select
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from occupying import long_fit, send_fit
from serving import SMALL_FIT, problem, running, wait_until

BOB = {"Authorization": "Bearer key:b"}


def send_without_key(service, method, path):
    request = service.build_request(method, path)
    del request.headers["Authorization"]
    return service.send(request)


def test_every_route_but_the_probes_needs_a_key(guarded):
    paths = send_without_key(guarded, "GET", "/openapi.json").json()["paths"]
    for path in ("/healthz", "/readyz", "/metrics"):
        assert send_without_key(guarded, "GET", path).status_code == 200
        del paths[path]
    assert "/v1/fit" in paths
    for path, methods in paths.items():
        for method in methods:
            reply = send_without_key(guarded, method, path)
            problem(reply, 401, "unauthorized")
            assert reply.headers["www-authenticate"] == "Bearer"


@pytest.mark.parametrize("header", [b"Bearer", b"Bearer key-", b"Bearer ann", b"Basic key-a", b"key-a", b"Bearer \xff"])
def test_a_wrong_key_is_refused(guarded, header):
    problem(guarded.get("/v1/limits", headers={"Authorization": header}), 401, "unauthorized")


def test_a_tenant_sees_only_its_own_datasets(guarded):
    stored = guarded.ask("/v1/datasets", SMALL_FIT["data"])
    path, data = f"/v1/datasets/{stored['id']}", {"dataset": stored["id"]}
    for reply in (
        guarded.get(path, headers=BOB),
        guarded.delete(path, headers=BOB),
        guarded.post("/v1/datasets", json=data, headers=BOB),
        guarded.post("/v1/fit", json=SMALL_FIT | {"data": data}, headers=BOB),
        guarded.post("/v1/fit", json=SMALL_FIT | {"analyses": {"predictions": {"data": data}}}, headers=BOB),
    ):
        problem(reply, 404, "not_found")
    assert guarded.get("/v1/datasets", headers=BOB).json() == {"items": [], "next_cursor": None}
    assert guarded.get(path, headers={"Authorization": "bearer key-a2"}).json() == stored


@pytest.mark.parametrize("host", ["stats.example", "["])
def test_with_keys_the_host_does_not_matter(guarded, host):
    assert guarded.post("/v1/datasets", json=SMALL_FIT["data"], headers={"Host": host}).status_code == 201


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "site.example"},
        {"Host": "localhost.site.example", "Origin": "http://localhost.site.example"},
        {"Host": "["},
        {"Origin": "https://site.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_without_keys_another_site_is_refused(service, headers):
    problem(service.post("/v1/fit", json=SMALL_FIT, headers=headers), 403, "forbidden")


@pytest.mark.parametrize("host", ["localhost:8000", "127.0.0.1", "[::1]:8000"])
def test_without_keys_our_own_page_is_answered(service, host):
    reply = service.post("/v1/fit", json=SMALL_FIT, headers={"Host": host, "Origin": f"http://{host}"})
    assert reply.status_code == 200


PREFLIGHT = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "content-type,idempotency-key"}


def test_cors_is_closed_until_origins_are_set(guarded):
    origin = {"Origin": "https://app.example"}
    for reply in (guarded.options("/v1/fit", headers=PREFLIGHT | origin), guarded.get("/v1/limits", headers=origin)):
        assert "access-control-allow-origin" not in reply.headers


def test_the_origins_that_are_set_are_answered_and_no_others(tmp_path):
    ours, theirs = {"Origin": "https://app.example"}, {"Origin": "https://site.example"}
    with running(tmp_path, workers=1, cors_origins="http://localhost:5173, https://app.example") as service:
        assert service.options("/v1/fit", headers=PREFLIGHT | ours).status_code == 200
        reply = service.post("/v1/datasets", json=SMALL_FIT["data"], headers=ours).raise_for_status()
        assert reply.headers["access-control-allow-origin"] == ours["Origin"]
        assert "Location" in reply.headers["access-control-expose-headers"]
        assert "access-control-allow-origin" not in service.options("/v1/fit", headers=PREFLIGHT | theirs).headers
        problem(service.post("/v1/fit", json=SMALL_FIT, headers=theirs), 403, "forbidden")
        problem(service.get("/v1/limits", headers=ours | {"Host": "app.example"}), 403, "forbidden")


def test_a_tenant_that_fills_the_workers_and_the_queue_does_not_hold_up_another(tmp_path):
    with (
        running(tmp_path, workers=1, api_keys="ann:key-a,bob:key:b", limits__queued_requests=2) as service,
        ThreadPoolExecutor(5) as threads,
    ):
        service.headers["Authorization"] = "Bearer key-a"
        wait_until(lambda: len(service.workers()) == 2)
        request = long_fit(service)
        with ExitStack() as stack:
            for _ in range(3):
                send_fit(stack.enter_context(service.connect()), request, "Authorization: Bearer key-a\r\n")
            wait_until(lambda: 'waiting_requests{lane="fit"} 2' in service.get("/metrics").text)
            problem(service.post("/v1/fit", json=SMALL_FIT), 503, "busy")
            replies = threads.map(lambda _: service.post("/v1/fit", json=SMALL_FIT, headers=BOB), range(2))
            assert [reply.status_code for reply in replies] == [200, 200]


def test_a_tenants_large_bodies_are_bounded_together_and_freed_when_they_end(guarded):
    head = b"POST /v1/datasets HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer key-a\r\nContent-Type: text/csv\r\n"

    def is_busy(key):
        headers = {"Authorization": f"Bearer {key}", "Content-Type": "text/csv"}
        return guarded.post("/v1/datasets", content=b"x\n" + b"1\n" * 295_000, headers=headers).status_code == 503

    with ExitStack() as stack:
        connections = [stack.enter_context(guarded.connect()) for _ in range(6)]
        for connection in connections:
            connection.sendall(head + b"Content-Length: 600000\r\n\r\n" + b"1" * 520_000)
        assert select.select(connections, [], [], 20)[0][0].recv(12) == b"HTTP/1.1 503"
        assert not is_busy("key:b")
    wait_until(lambda: not is_busy("key-a"))
