"""Routes for stored tables."""

from pathlib import PurePath
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from tildefit.api import examples
from tildefit.api.dispatch import JSON, dispatch, json_body, limited_stream, media_type, read_body
from tildefit.api.openapi import takes_json_or_file
from tildefit.errors import Problem, quote
from tildefit.store.datasets import Datasets
from tildefit_schemas.data import FORMAT_OF_MEDIA_TYPE, FORMAT_OF_SUFFIX, Data, Dataset
from tildefit_schemas.service import Page

router = APIRouter(prefix="/v1/datasets", tags=["Datasets"])

_OPTIONS = 'For a file: its `read`, `factors` and `derive`, as JSON, such as `{"read": {"delimiter": ";"}}`.'


def _store(request: Request) -> Datasets:
    return request.app.state.datasets


def _unsupported(kind: str) -> Problem:
    detail = f"A table cannot be read from {quote(kind)}. Send one of: {', '.join([JSON, *FORMAT_OF_MEDIA_TYPE])}."
    return Problem("unsupported_media_type", detail)


@router.post("", status_code=201, response_model=Dataset, openapi_extra=takes_json_or_file(Data, examples.DATASETS))
async def create_dataset(request: Request, options: Annotated[str, Query(description=_OPTIONS)] = "{}") -> Response:
    """Stores a table, sent as a JSON `data` object or as a file: the bare body, or a form's `file`."""
    kind = media_type(request)
    if kind == "multipart/form-data":
        return await _create_from_form(request, options)
    if kind == JSON:
        if options != "{}":
            raise Problem("invalid_request", "`options` goes with a file. In JSON they are fields of the body.")
        return await dispatch(request, "store_dataset", await json_body(request))
    if kind not in FORMAT_OF_MEDIA_TYPE:
        raise _unsupported(kind)
    body = await read_body(request, "upload_bytes")
    return await dispatch(request, "store_dataset", body, format=FORMAT_OF_MEDIA_TYPE[kind], options=options)


async def _create_from_form(request: Request, options: str) -> Response:
    try:
        form = await MultiPartParser(request.headers, limited_stream(request, "upload_bytes"), max_files=1).parse()  # type: ignore[arg-type]
    except (MultiPartException, ValueError) as error:
        raise Problem("malformed_body", f"The form cannot be read: {error}") from error
    try:
        if not isinstance(file := form.get("file"), UploadFile) or not set(form) <= {"file", "options"}:
            raise Problem("invalid_request", "The form has a file named `file`, and may have `options`.")
        # Browsers and curl label most files as plain bytes, so the name goes first.
        suffix = PurePath(file.filename or "").suffix.lower()
        if not (file_format := FORMAT_OF_SUFFIX.get(suffix) or FORMAT_OF_MEDIA_TYPE.get(file.content_type or "")):
            raise _unsupported(file.filename or "")
        body = file.file if file.size else b""
        return await dispatch(request, "store_dataset", body, format=file_format, options=form.get("options", options))
    finally:
        await form.close()


@router.get("")
def list_datasets(
    request: Request, cursor: str | None = None, limit: Annotated[int, Query(ge=1, le=1000)] = 100
) -> Page[Dataset]:
    """Oldest first."""
    return _store(request).page(request.state.tenant, cursor, limit)


@router.get("/{dataset_id}", response_model=Dataset)
def read_dataset(request: Request, dataset_id: str) -> Response:
    return Response(_store(request).describe(request.state.tenant, dataset_id), media_type=JSON)


@router.delete("/{dataset_id}", status_code=204)
def delete_dataset(request: Request, dataset_id: str) -> None:
    _store(request).delete(request.state.tenant, dataset_id)
