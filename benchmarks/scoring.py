"""How long a one-row prediction from a stored mixed model takes: idle, and while large fits fill every worker.

`--cluster` measures a replica of the cluster, whose servers must be on PATH.
"""

import http.client
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import orjson

from measuring import stored
from occupying import long_fit, send_fit
from serving import Service, fit_request, running, wait_until
from stored.servers import started_servers
from tildefit.settings import CORES

ROWS, REQUESTS = 100_000, 1_000
MODELS = {
    "Random slopes, 100 groups": ("y ~ x + f + (x | g)", "gaussian", 100),
    "Random slopes, 20,000 groups": ("y ~ x + f + (x | g)", "gaussian", 20_000),
    "Logistic, 2,000 by 50 crossed groups": ("event ~ x + f + (1 | g) + (1 | h)", "binomial", 2_000),
}


def store_model(service: Service, formula: str, family: str, groups: int) -> str:
    rng = np.random.default_rng(0)
    x, g, h = rng.normal(size=ROWS), np.arange(ROWS) % groups, rng.integers(50, size=ROWS)
    y = rng.normal(size=groups)[g] + x * rng.normal(1, 0.5, groups)[g] + rng.normal(size=50)[h] + rng.normal(size=ROWS)
    data = stored(service, {"x": x, "f": rng.choice(list("abc"), ROWS), "g": g, "h": h, "y": y, "event": y > 0})
    return service.ask("/v1/models", fit_request(data, formula, family=family))["id"]


def milliseconds(service: Service, model: str) -> str:
    """The median and the 99th percentile, from the request's first byte to the reply's last, on one connection."""
    connection, times = http.client.HTTPConnection(service.base_url.host, service.base_url.port), []
    for request in range(-100, REQUESTS):
        body = orjson.dumps({"data": {"rows": [{"x": request / REQUESTS, "f": "b", "g": request % 100, "h": 7}]}})
        start = time.perf_counter()
        connection.request("POST", f"/v1/models/{model}/predictions", body, {"Content-Type": "application/json"})
        reply = connection.getresponse().read()
        times.append(time.perf_counter() - start)
        assert orjson.loads(reply)["status"] == ["ok"], reply
    connection.close()
    return " | ".join(f"{1000 * time:.2f}" for time in np.percentile(times[100:], [50, 99]))


@contextmanager
def filled(service: Service, lanes: list[str]) -> Iterator[None]:
    """Each worker of these lanes fits a logistic model of 500,000 rows by 2,048 columns."""

    def are_full() -> bool:
        metrics = service.get("/metrics").text
        return all(f'tildefit_busy_workers{{lane="{lane}"}} {CORES}.0' in metrics for lane in lanes)

    request = long_fit(service)
    with ExitStack() as stack:
        for _ in range(CORES):
            send_fit(stack.enter_context(service.connect()), request)
            if "job" in lanes:
                job = service.ask("/v1/jobs", {"operation": "fit", "request": request})
                stack.callback(service.delete, f"/v1/jobs/{job['id']}")
        wait_until(are_full)
        yield
        assert are_full()


def main() -> None:
    with ExitStack() as stack:
        is_cluster, folder = "--cluster" in sys.argv, stack.enter_context(tempfile.TemporaryDirectory())
        settings = stack.enter_context(started_servers()).new_settings() if is_cluster else {}
        log = stack.enter_context(tempfile.TemporaryFile())
        service = stack.enter_context(running(Path(folder), log=log, **settings))
        models = {name: store_model(service, *model) for name, model in MODELS.items()}
        idle = {name: milliseconds(service, model) for name, model in models.items()}
        print("| Model | Idle: median, ms | 99th | Full: median | 99th |\n|---|--:|--:|--:|--:|")
        with filled(service, ["fit"] if is_cluster else ["fit", "job"]):
            for name, model in models.items():
                print(f"| {name} | {idle[name]} | {milliseconds(service, model)} |", flush=True)


if __name__ == "__main__":
    main()
