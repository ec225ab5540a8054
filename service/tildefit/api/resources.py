"""The routes that every collection has: list, read and delete."""

from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Request, Response

from tildefit.api.dispatch import JSON
from tildefit_schemas.service import Page, PageQuery


def add_resource_routes(router: APIRouter, noun: str, schema: Any, deletion: str, key: str = "") -> None:
    """The router's prefix ends in the collection's name in Storage. `deletion` tells what DELETE does."""
    plural, key = router.prefix.rpartition("/")[2], key or f"{noun}_id"

    def collection(request: Request) -> Any:
        return getattr(request.app.state.node.storage, plural)

    @router.get("", name=f"list_{plural}", response_model=Page[schema])
    def page(request: Request, query: Annotated[PageQuery, Query()]) -> Response:
        return Response(collection(request).page(request.state.tenant, query), media_type=JSON)

    @router.get(f"/{{{key}}}", name=f"read_{noun}", response_model=schema)
    def read(request: Request, name: Annotated[str, Path(alias=key)]) -> Response:
        return Response(collection(request).describe(request.state.tenant, name), media_type=JSON)

    @router.delete(f"/{{{key}}}", name=f"delete_{noun}", status_code=204, description=deletion)
    def delete(request: Request, name: Annotated[str, Path(alias=key)]) -> None:
        collection(request).delete(request.state.tenant, name)
