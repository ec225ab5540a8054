"""Routes for the names that stand for models."""

from typing import Annotated

from fastapi import APIRouter, Path, Request
from starlette.concurrency import run_in_threadpool

from tildefit.api import examples
from tildefit.api.dispatch import json_body
from tildefit.api.openapi import takes_json
from tildefit.api.resources import add_resource_routes
from tildefit.errors import Problem, pointing_at
from tildefit.worker.parsing import parse_request
from tildefit_schemas.stored import Alias, AliasName, AliasTarget

router = APIRouter(prefix="/v1/aliases", tags=["Aliases"])


@router.put("/{name}", openapi_extra=takes_json(AliasTarget, examples.ALIASES))
async def set_alias(request: Request, name: Annotated[AliasName, Path()]) -> Alias:
    """Makes the alias, or moves it. Every request sees the old model or the new."""
    if not isinstance(body := await json_body(request), bytes):
        body.close()
        raise Problem("too_large", "The body is too large to name a model.")
    model, aliases = parse_request(AliasTarget, body).model, request.app.state.node.storage.aliases
    with pointing_at("/model"):
        return await run_in_threadpool(aliases.point, request.state.tenant, name, model)


add_resource_routes(router, "alias", Alias, "Removes the alias, and leaves its model.", key="name")
