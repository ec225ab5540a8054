"""Ways to keep a worker on a request for as long as a test needs."""

import io
import json
from contextlib import contextmanager, suppress

import numpy as np
import psutil
import pyarrow as pa
from pyarrow import parquet

from serving import fit_request, wait_until


def long_fit(service):
    """A request of a few bytes that takes minutes: a dense logistic model of 2,048 columns."""
    rng, names, rows = np.random.default_rng(0), list("abcdefghijk"), 500_000
    columns = {name: rng.integers(-9, 10, rows, np.int8) for name in names} | {"y": rng.random(rows) < 0.5}
    parquet.write_table(pa.table(columns), file := io.BytesIO())
    dataset = service.post("/v1/datasets", files={"file": ("a.parquet", file.getvalue())}).json()
    return fit_request({"dataset": dataset["id"]}, f"y ~ {'*'.join(names)}", family="binomial")


@contextmanager
def until_busy(service):
    """Gives the one worker, and at the end waits until it is well into the fit that was sent meanwhile."""
    [worker] = service.workers()
    before = worker.cpu_times().user
    yield worker
    wait_until(lambda: worker.cpu_times().user > before + 0.2)


def send_fit(connection, request, headers=""):
    """Does not wait for the reply."""
    body = json.dumps(request)
    head = f"POST /v1/fit HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n{headers}"
    connection.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())


@contextmanager
def suspended(processes):
    assert processes
    for process in processes:
        process.suspend()
    try:
        yield
    finally:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.resume()
