"""Puts the service together."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache, partial
from importlib.metadata import metadata

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from tildefit.api import datasets, fits, openapi, status
from tildefit.api.access import Access
from tildefit.api.problems import DOCUMENTED, handle_problems
from tildefit.settings import Settings
from tildefit.store.datasets import Datasets
from tildefit.worker.pool import Pool

_log = logging.getLogger("uvicorn.error")


def create_app(settings: Settings) -> FastAPI:
    package = metadata("tildefit")
    app: FastAPI = FastAPIOffline(
        title="Tildefit",
        version=package["Version"],
        description=package["Summary"],
        lifespan=_lifespan,
        redoc_url=None,
        redirect_slashes=False,  # behind a TLS proxy, the redirect would lead to plain HTTP
        responses=DOCUMENTED,
        generate_unique_id_function=lambda route: route.name,
        swagger_ui_parameters={"validatorUrl": None},  # Swagger UI would send the document to its makers
    )
    app.state.settings = settings
    for routes in (fits, datasets, status):
        app.include_router(routes.router)
    app.add_middleware(Access, settings=settings)
    app.openapi = cache(partial(openapi.describe, app))  # type: ignore[method-assign]
    handle_problems(app)
    return app


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    settings = app.state.settings
    app.state.datasets = store = Datasets(settings.data_dir)
    app.state.pool = pool = Pool(settings)
    _log.info("Starting %d workers. The first start compiles the solvers, which can take a minute.", settings.workers)
    pool.start()
    chores = [asyncio.create_task(_announce(pool)), asyncio.create_task(_sweep(store, settings.limits.run_seconds))]
    try:
        yield
    finally:
        for chore in chores:
            chore.cancel()
        pool.stop()


async def _announce(pool: Pool) -> None:
    await pool.ready.wait()
    _log.info("Ready.")


async def _sweep(store: Datasets, run_seconds: float) -> None:
    """A worker that is killed while it writes cannot clean up after itself."""
    while True:
        try:
            await asyncio.to_thread(store.sweep, run_seconds)
        except Exception:
            _log.exception("The data folder could not be swept")
        await asyncio.sleep(run_seconds)
