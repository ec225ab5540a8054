"""Whatever is wrong with a request, the reply is a problem document. What is merely unusual is answered."""

import codecs
import http.client
import json

import httpx
import numpy as np
import pytest

from serving import SMALL_FIT, problem

JSON = {"Content-Type": "application/json"}
CSV = {"Content-Type": "text/csv"}
BODY = json.dumps(SMALL_FIT).encode()
ROUTES = ["/v1/fit", "/v1/datasets"]


@pytest.mark.parametrize("path", ROUTES)
@pytest.mark.parametrize("body", [b"", BODY[:-1], BODY + b"}", b"\xff", b"[" * 5000, b'"\\ud800"', b"[1e999]"], ids=len)
def test_malformed_json(service, path, body):
    problem(service.post(path, content=body, headers=JSON), 400, "malformed_body")


def test_nan_is_met_with_its_mend(service):
    assert "send null" in problem(service.post("/v1/fit", content=b'{"x": [NaN]}', headers=JSON), 400)["detail"]


@pytest.mark.parametrize("path", ROUTES)
@pytest.mark.parametrize("body", [b"[]", b"null", b"{}", b'{"data": 1, "model": []}'])
def test_json_of_another_shape(service, path, body):
    assert problem(service.post(path, content=body, headers=JSON), 422, "invalid_request")["errors"]


def test_a_misspelt_field_gets_its_place_and_the_nearest_name(service):
    [error] = service.refusal(SMALL_FIT["data"], "y ~ x", famly="poisson")["errors"]
    assert error["pointer"] == "/model/famly"
    assert '"family"' in error["message"]


def test_a_problem_stays_short_however_much_is_wrong(service):
    reply = service.post("/v1/fit", json=SMALL_FIT | {f"{i}{'x' * 1000}": "y" * 1000 for i in range(100)})
    problem(reply, 422, "invalid_request")
    assert len(reply.content) < 5000


@pytest.mark.parametrize("path", ROUTES)
@pytest.mark.parametrize(
    "headers", [{}, {"Content-Type": "application/x-www-form-urlencoded"}, JSON | {"Content-Encoding": "br"}]
)
def test_wrong_media_type(service, path, headers):
    problem(service.post(path, content=BODY, headers=headers), 415, "unsupported_media_type")


@pytest.mark.parametrize("path", ["/v1/nothing", "/v1/fit/", "/v1/datasets/%00%ff", "/v1/datasets/..%2Fx"])
def test_unknown_route(service, path):
    problem(service.get(path), 404, "not_found")


def test_wrong_method(service):
    reply = service.get("/v1/fit")
    problem(reply, 405, "method_not_allowed")
    assert reply.headers["allow"] == "POST"


@pytest.mark.parametrize(
    ("method", "query"), [("GET", "limit=0"), ("GET", "limit=a"), ("GET", "curser=a"), ("POST", "decimal=,")]
)
def test_wrong_query(service, method, query):
    reply = service.request(method, f"/v1/datasets?{query}", content=b"x\n1\n", headers=CSV)
    assert problem(reply, 422, "invalid_request")["errors"][0]["pointer"] == f"/query/{query.partition('=')[0]}"


@pytest.mark.parametrize("is_chunked", [False, True])
@pytest.mark.parametrize(
    ("path", "start", "headers", "limit"),
    [
        ("/v1/fit", BODY, JSON, "body_bytes"),
        ("/v1/datasets", b'{"csv": "x\\n1"}', JSON, "body_bytes"),
        ("/v1/datasets", b"x,y\n1,2", CSV, "upload_bytes"),
    ],
)
def test_a_body_may_reach_its_limit_and_no_more(guarded, path, start, headers, limit, is_chunked):
    def post(size):
        body = start.ljust(size, b"\n")
        return guarded.post(path, content=iter([body]) if is_chunked else body, headers=headers)

    most = guarded.get("/v1/limits").json()[limit]
    assert post(most).is_success
    assert problem(post(most + 1), 413, "too_large")["limit"] == limit


@pytest.mark.parametrize(
    ("name", "size", "limit"), [("a.csv", 600_001, "upload_bytes"), ("a.json", 300_001, "body_bytes")]
)
def test_a_form_has_the_same_limits(guarded, name, size, limit):
    assert problem(guarded.post("/v1/datasets", files={"file": (name, bytes(size))}), 413)["limit"] == limit


def test_a_small_body_cannot_become_a_huge_dataset(guarded):
    reply = guarded.post("/v1/datasets", json={"rows": [{f"x{i}": 1} for i in range(101)]})
    assert problem(reply, 422, "limit_exceeded")["limit"] == "table_cells"


@pytest.mark.parametrize(
    "sent",
    [
        b"hello\r\n\r\n",
        b"POST /v1/fit HTTP/1.1\r\nHost: localhost\r\nContent-Length: -1\r\n\r\n",
        b"CONNECT localhost:1 HTTP/1.1\r\nHost: localhost\r\n\r\n",
    ],
)
def test_what_is_not_a_request(service, sent):
    with service.connect() as connection, http.client.HTTPResponse(connection) as reply:
        connection.sendall(sent)
        reply.begin()
        problem(httpx.Response(reply.status, headers=reply.getheaders(), content=reply.read()), 400, "malformed_body")


@pytest.mark.parametrize(
    ("start", "headers"),
    [
        (codecs.BOM_UTF8, JSON),
        (b"", {"Content-Type": "Application/JSON; charset=utf-8"}),
        (b"", JSON | {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAEAAEAA"}),
    ],
    ids=["PowerShell's byte order mark", "a charset", "Java's offer of HTTP/2"],
)
def test_a_client_with_habits_is_answered(service, start, headers):
    assert service.post("/v1/fit", content=start + BODY, headers=headers).json() == service.ask("/v1/fit", SMALL_FIT)


@pytest.mark.parametrize("rows", [2_500, 6_000, 50_000], ids=["several reads", "a full socket", "by file"])
def test_large_bodies_pass_to_a_worker_and_back_whole(service, rows):
    x, y = np.random.default_rng(0).normal(size=(2, rows))
    reply = service.fit({"x": x, "y": y}, "y ~ x", {"matrix": {}})
    assert [row[1] for row in reply["matrix"]["values"]] == x.tolist()
    assert [row["estimate"] for row in reply["coefficients"]] == pytest.approx(np.polyfit(x, y, 1)[::-1])
