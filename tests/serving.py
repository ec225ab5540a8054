"""Runs the real service, as a user would, on a free loopback port."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import httpx
import orjson


class Service(httpx.Client):
    process: subprocess.Popen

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
        assert reply.headers["content-type"] == "application/problem+json"
        return reply.json()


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


@contextmanager
def running(data_dir, **variables):
    """`variables` are settings, such as `workers=1` or `limits__run_seconds=2`."""
    port = free_port()
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("TILDEFIT_")}
    settings = {f"TILDEFIT_{name.upper()}": str(value) for name, value in {"data_dir": data_dir, **variables}.items()}
    command = [sys.executable, "-m", "tildefit", "serve", "--port", str(port)]
    with (
        subprocess.Popen(command, env=inherited | settings) as process,
        Service(base_url=f"http://127.0.0.1:{port}", timeout=300, trust_env=False) as service,
    ):
        try:
            service.process = process
            _wait_until_ready(service)
            yield service
        finally:
            process.terminate()


def _wait_until_ready(service):
    deadline = time.monotonic() + 300
    while service.process.poll() is None and time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if service.get("/readyz").is_success:
                return
        time.sleep(0.05)
    raise RuntimeError("the service did not start")
