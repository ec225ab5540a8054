"""Runs the real service, as a user would, on a free loopback port."""

import os
import socket
import subprocess
import sysconfig
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import orjson
import psutil

SERVE = [Path(sysconfig.get_path("scripts"), "tildefit"), "serve"]
SMALL_FIT = {"data": {"columns": {"x": [1, 2, 3, 4], "y": [1, 3, 2, 5]}}, "model": {"formula": "y ~ x"}}


class Service(httpx.Client):
    process: subprocess.Popen
    data_dir: Path

    def send_json(self, path, body):
        content = orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY)
        return self.post(path, content=content, headers={"Content-Type": "application/json"})

    def ask(self, path, body):
        reply = self.send_json(path, body)
        assert reply.is_success, reply.text
        return reply.json()

    def fit(self, data, formula, analyses=None, **model):
        return self.ask("/v1/fit", fit_request(data, formula, analyses, **model))

    def refusal(self, data, formula, analyses=None, **model):
        reply = self.send_json("/v1/fit", fit_request(data, formula, analyses, **model))
        assert reply.is_client_error, reply.text[:500]
        return problem(reply, reply.status_code)

    def connect(self):
        """A bare connection, for what a polite client would not do."""
        return socket.create_connection((self.base_url.host, self.base_url.port), timeout=60)

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def workers(self, lane="fit"):
        found = []
        for process in self.descendants():
            with suppress(psutil.NoSuchProcess):
                found += [process] if process.name() == f"tildefit-{lane}" and not has_ended(process) else []
        return found


def problem(reply, status, code=None):
    """The reply's problem document, once it is seen to be one."""
    assert reply.status_code == status, reply.text[:500]
    assert reply.headers["content-type"] == "application/problem+json"
    document = reply.json()
    assert document.keys() >= {"type", "title", "status", "code", "detail"}
    assert document["status"] == status
    assert code in (None, document["code"]), document
    return document


def assert_fits(service):
    """The service is in working order: the least squares line through these points is y = 1.1 x."""
    coefficients = service.ask("/v1/fit", SMALL_FIT)["coefficients"]
    assert [round(row["estimate"], 9) for row in coefficients] == [0, 1.1]


def as_data(data):
    """A `data` object, from one, from a data frame, or from a dict of columns."""
    if hasattr(data, "to_json"):
        return {"columns": {name: data[name].astype(object).where(data[name].notna(), None).tolist() for name in data}}
    if data.keys() & {"columns", "rows", "csv", "dataset"}:
        return data
    return {"columns": {name: getattr(cells, "tolist", cells.copy)() for name, cells in data.items()}}


def fit_request(data, formula, analyses=None, **model):
    return {"data": as_data(data), "model": {"formula": formula, **model}, "analyses": analyses or {}}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def environment(data_dir, **variables):
    """`variables` are settings, such as `workers=1` or `limits__run_seconds=2`."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("TILDEFIT_")}
    settings = {f"TILDEFIT_{name.upper()}": str(value) for name, value in {"data_dir": data_dir, **variables}.items()}
    return inherited | settings


@contextmanager
def running(data_dir, until="/readyz", cwd=None, command=("serve",), log=None, **variables):
    port = free_port()
    arguments = [SERVE[0], *command, "--port", str(port)]
    with (
        subprocess.Popen(arguments, env=environment(data_dir, **variables), cwd=cwd, stderr=log) as process,
        Service(base_url=f"http://127.0.0.1:{port}", timeout=300, trust_env=False) as service,
    ):
        try:
            service.process, service.data_dir = process, data_dir
            wait_until(lambda: _answers(service, until), patience=300)
            yield service
        finally:
            process.terminate()


def _answers(service, path):
    assert service.process.poll() is None, "the service did not start"
    with suppress(httpx.TransportError):
        return service.get(path).is_success


def wait_until(condition, patience=30, pause=0.02):
    """`patience` only keeps a failing test from hanging."""
    give_up = time.monotonic() + patience
    while not (outcome := condition()):
        assert time.monotonic() < give_up, "it never happened"
        time.sleep(pause)
    return outcome


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
