"""Shares workers fairly between tenants."""

import asyncio
from collections import Counter, deque
from typing import Generic, TypeVar

from tildefit.errors import Problem

Worker = TypeVar("Worker")


class Turns(Generic[Worker]):
    """A free worker goes to the waiting tenant that holds the fewest, and among equals to each in turn."""

    def __init__(self, most_each: int, most_waiting: int, tenants: int) -> None:
        self._most_each, self._most_waiting = most_each, most_waiting
        self._sure_places = max(1, most_waiting // tenants)
        self._idle: list[Worker] = []
        self._queues: dict[str, deque[asyncio.Future[Worker]]] = {}
        self.held: Counter[str] = Counter()
        self.waiting = 0

    async def take(self, tenant: str) -> Worker:
        if self._idle and self.held[tenant] < self._most_each:
            self.held[tenant] += 1
            return self._idle.pop()  # the worker that ran last: its caches are warm
        # A tenant keeps its share of the queue's places, though another has filled it.
        if self.waiting >= self._most_waiting and len(self._queues.get(tenant, ())) >= self._sure_places:
            raise Problem("busy", "Every worker is busy and the queue is full. Try again in a moment.")
        turn: asyncio.Future[Worker] = asyncio.get_running_loop().create_future()
        self._queues.setdefault(tenant, deque()).append(turn)
        self.waiting += 1
        try:
            return await asyncio.shield(turn)
        except asyncio.CancelledError:
            if turn.done():
                self.give_back(tenant, turn.result())
            else:
                self._leave(tenant, turn)
            raise

    def give_back(self, tenant: str, worker: Worker | None) -> None:
        """None if the worker has died."""
        self.held[tenant] -= 1
        self.add(worker)

    def add(self, worker: Worker | None) -> None:
        if worker:
            self._idle.append(worker)
        while self._idle and self._queues:
            if self.held[tenant := min(self._queues, key=self.held.__getitem__)] >= self._most_each:
                return
            queue = self._queues[tenant] = self._queues.pop(tenant)  # to the back of the line
            self._leave(tenant, turn := queue[0])
            self.held[tenant] += 1
            turn.set_result(self._idle.pop())

    def _leave(self, tenant: str, turn: asyncio.Future[Worker]) -> None:
        self._queues[tenant].remove(turn)
        self.waiting -= 1
        if not self._queues[tenant]:
            del self._queues[tenant]
