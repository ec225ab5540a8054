"""What one running Tildefit has beside its routes: storage, lanes of workers, and chores."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from tildefit.settings import Settings
from tildefit.store.storage import Storage
from tildefit.worker.pool import Pool, fork_server

_log = logging.getLogger("uvicorn.error")


class Node:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.storage = settings, Storage(settings)
        self.lanes = {
            "fit": Pool(settings, "fit", settings.workers),
            "score": Pool(settings, "score", settings.scorers),
        }

    @property
    def is_warm(self) -> bool:
        return all(pool.ready.is_set() for pool in self.lanes.values())

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        _log.info("Starting the workers. The first start compiles the solvers, which can take a minute.")
        with fork_server():
            for pool in self.lanes.values():
                pool.start()
            chores = [
                asyncio.create_task(self._announce()),
                asyncio.create_task(_every(1, self.storage.remove_expired)),
                asyncio.create_task(_every(self.settings.sweep_seconds, self.storage.remove_orphans)),
            ]
            try:
                yield
            finally:
                for chore in chores:
                    chore.cancel()
                for pool in self.lanes.values():
                    pool.stop()

    async def _announce(self) -> None:
        for pool in self.lanes.values():
            await pool.ready.wait()
        _log.info("Ready.")


async def _every(seconds: float, chore: Callable[[], object]) -> None:
    """A fault is logged when it starts, not each time that it is met."""
    was_well = True
    while True:
        try:
            await asyncio.to_thread(chore)
            was_well = True
        except Exception:
            if was_well:
                _log.exception("A chore failed, and will be tried again", extra={"chore": chore.__name__})
            was_well = False
        await asyncio.sleep(seconds)
