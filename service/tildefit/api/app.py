"""Puts the service together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache, partial
from importlib.metadata import metadata

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from tildefit.api import aliases, datasets, fits, models, openapi, status
from tildefit.api.access import Access
from tildefit.api.problems import DOCUMENTED, handle_problems
from tildefit.settings import Settings
from tildefit.worker.node import Node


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
    for routes in (fits, models, aliases, datasets, status):
        app.include_router(routes.router)
    app.add_middleware(Access, settings=settings)
    app.openapi = cache(partial(openapi.describe, app))  # type: ignore[method-assign]
    handle_problems(app)
    return app


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    app.state.node = Node(app.state.settings)
    async with app.state.node.running():
        yield
