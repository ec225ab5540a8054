"""Prometheus metrics. They name no tenant, so they need no key."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from prometheus_client import ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from tildefit.errors import Unavailable
from tildefit.worker.node import Node

_BOUNDS = (0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)


class Requests:
    """Only the event loop counts, so plain numbers do where the library's own metrics would take locks."""

    def __init__(self) -> None:
        self._buckets: defaultdict[tuple[str, str, int], list[int]] = defaultdict(lambda: [0] * (len(_BOUNDS) + 1))
        self._seconds: defaultdict[tuple[str, str, int], float] = defaultdict(float)

    def count(self, method: str, route: str, status: int, seconds: float) -> None:
        labels = method, route, status
        self._buckets[labels][bisect_left(_BOUNDS, seconds)] += 1
        self._seconds[labels] += seconds

    def histogram(self) -> Metric:
        family = HistogramMetricFamily("tildefit_request_seconds", "Requests", labels=["method", "route", "status"])
        for labels, seconds in self._seconds.copy().items():
            buckets = zip([*map(str, _BOUNDS), "+Inf"], accumulate(self._buckets[labels]), strict=True)
            family.add_metric([*map(str, labels)], list(buckets), seconds)
        return family


@dataclass
class Metrics:
    requests: Requests
    node: Node

    def collect(self) -> Iterator[Metric]:
        yield self.requests.histogram()
        yield from ProcessCollector(registry=None).collect()
        lanes = self.node.lanes.items()
        yield _gauge("workers", "Worker processes", "lane", {lane: pool.size for lane, pool in lanes})
        busy = {lane: pool.turns.held.copy().total() for lane, pool in lanes}
        yield _gauge("busy_workers", "Workers at work", "lane", busy)
        waiting = {lane: pool.turns.waiting for lane, pool in lanes}
        yield _gauge("waiting_requests", "Requests that wait for a worker", "lane", waiting)
        deaths = {lane: pool.deaths for lane, pool in lanes}
        yield _counter("worker_deaths", "Workers that died at work", "lane", deaths)
        if self.node.runner:
            yield _counter("job_attempts", "Attempts at jobs that ended here", "outcome", self.node.runner.outcomes)
        if self.node.runner and self.node.broker:
            yield CounterMetricFamily("tildefit_wake_ups", "Messages that came by Celery", self.node.broker.received)
        yield _gauge("chore_is_failing", "Its last run failed", "chore", self.node.failing)
        with suppress(Unavailable):
            backlog = self.node.storage.jobs.backlog().items()
            yield _gauge("jobs", "Unfinished jobs, on all machines", "state", {state: n for state, (n, _) in backlog})
            ages = {state: age for state, (_, age) in backlog}
            yield _gauge("oldest_job_seconds", "Since the oldest was accepted", "state", ages)


def _gauge(name: str, meaning: str, label: str, values: Mapping[Any, float]) -> Metric:
    return _filled(GaugeMetricFamily(f"tildefit_{name}", meaning, labels=[label]), values)


def _counter(name: str, meaning: str, label: str, values: Mapping[Any, float]) -> Metric:
    return _filled(CounterMetricFamily(f"tildefit_{name}", meaning, labels=[label]), values)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, values: Mapping[Any, float]) -> Metric:
    for label, value in dict(values).items():
        family.add_metric([label], value)
    return family
