"""One attempt at a job, inside the worker that computes it."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from tildefit.errors import Unavailable
from tildefit.progress import listening
from tildefit.store.collection import Draft
from tildefit.store.jobs import Jobs, Lease
from tildefit.worker.messages import Message
from tildefit.worker.requests import Caller
from tildefit_schemas.jobs import Stage


def attempt(lease: Lease, operation: Callable[[Message, Caller], BaseModel], caller: Caller) -> None:
    jobs = caller.storage.jobs
    drafts: list[Draft] = []
    reporter = _Reporter(jobs, lease)
    try:
        request = jobs.files.open(jobs.request_file(lease.job))
    except FileNotFoundError as error:  # it has just been cancelled
        raise jobs.not_found(lease.job) from error
    with request, reporter, listening(reporter.hear):
        result = operation(Message(lease.arguments, request), replace(caller, drafts=drafts))
    jobs.succeed(lease, result.__pydantic_serializer__.to_json(result), drafts, reporter.latest)


class _Reporter(threading.Thread):
    """Writes the latest progress a few times a second, so that a solver never waits for the database."""

    def __init__(self, jobs: Jobs, lease: Lease) -> None:
        super().__init__(daemon=True)
        self._jobs, self._lease, self._ended = jobs, lease, threading.Event()
        self.latest: dict[str, Any] | None = None

    def hear(self, stage: Stage, done: int, total: int | None) -> None:
        self.latest = {"stage": stage, "done": int(done), "total": None if total is None else int(total)}

    def run(self) -> None:
        written = None
        while not self._ended.wait(0.2):
            if (latest := self.latest) and latest != written:
                with suppress(Unavailable):
                    self._jobs.report(self._lease, latest)
                    written = latest

    def __enter__(self) -> None:
        self.start()

    def __exit__(self, *_: object) -> None:
        self._ended.set()
