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


def create_app(settings: Settings) -> FastAPI:
    package = metadata("tildefit")
    app: FastAPI = FastAPIOffline(
        title="Tildefit",
        version=package["Version"],
        description=package["Summary"],
        lifespan=_lifespan,
        redoc_url=None,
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
    settings, log = app.state.settings, logging.getLogger("uvicorn.error")
    app.state.datasets = Datasets(settings.data_dir)
    app.state.datasets.prepare(settings.limits.run_seconds)
    app.state.pool = pool = Pool(settings)
    log.info("Starting %d workers. The first start compiles the solvers, in about a minute.", settings.workers)
    pool.start()

    async def announce() -> None:
        await pool.ready.wait()
        log.info("Ready.")

    announcement = asyncio.create_task(announce())
    try:
        yield
    finally:
        announcement.cancel()
        pool.stop()
