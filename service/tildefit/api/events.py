"""A job's progress, as server-sent events."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import suppress

from tildefit.errors import Unavailable
from tildefit.worker.node import Node
from tildefit_schemas.jobs import UNFINISHED, Job

_BEAT, _LONGEST_SILENCE = 0.2, 15


class Events:
    """However many streams are open, the database is asked once a beat."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._watched: Counter[str] = Counter()
        self._look: asyncio.Task[tuple[set[str], dict[str, Job]]] | None = None

    async def stream(self, job: Job) -> AsyncIterator[str]:
        """Each event is the whole job, so a caller that connects again has missed nothing."""
        name, silence = job.id, 0.0
        self._watched[name] += 1
        try:
            yield f"data: {job.model_dump_json()}\n\n"
            while job.state in UNFINISHED and not self._node.is_stopping:
                if not self._look or self._look.done():
                    self._look = asyncio.create_task(self._look_up())
                asked, found = await asyncio.shield(self._look)
                if name in asked and name not in found:
                    return
                if found.get(name, job) != job:
                    job, silence = found[name], 0
                    yield f"data: {job.model_dump_json()}\n\n"
                elif (silence := silence + _BEAT) > _LONGEST_SILENCE:  # proxies close a connection that is quiet
                    silence = 0
                    yield ":\n\n"
        finally:
            self._watched -= Counter([name])

    async def _look_up(self) -> tuple[set[str], dict[str, Job]]:
        await asyncio.sleep(_BEAT)
        asked = set(self._watched)
        with suppress(Unavailable):
            return asked, await asyncio.to_thread(self._node.storage.jobs.among, asked)
        return set(), {}
