"""Routes for stored tables."""

from pathlib import PurePath
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from tildefit.api import examples
from tildefit.api.dispatch import JSON, dispatch, limited_stream, media_type, read_body, require_size
from tildefit.api.openapi import takes_json_or_file
from tildefit.errors import Problem, quote, shorten
from tildefit.store.datasets import Datasets
from tildefit_schemas.data import FORMAT_OF_MEDIA_TYPE, FORMAT_OF_SUFFIX, Data, Dataset
from tildefit_schemas.service import Page, PageQuery, UploadQuery

router = APIRouter(prefix="/v1/datasets", tags=["Datasets"])

_FORMAT_OF_MEDIA_TYPE = {JSON: "json", **FORMAT_OF_MEDIA_TYPE}
_FORMAT_OF_SUFFIX = {".json": "json", **FORMAT_OF_SUFFIX}


def _store(request: Request) -> Datasets:
    return request.app.state.datasets


def _format_of(part: Request | UploadFile, name: str = "") -> str:
    """Browsers and curl label most files as plain bytes, so a file's name goes first."""
    kind = media_type(part)
    if file_format := _FORMAT_OF_SUFFIX.get(PurePath(name).suffix.lower()) or _FORMAT_OF_MEDIA_TYPE.get(kind):
        return file_format
    known = ", ".join(_FORMAT_OF_SUFFIX if name else _FORMAT_OF_MEDIA_TYPE)
    raise Problem("unsupported_media_type", f"A table cannot be read from {quote(name or kind)}. Send one of: {known}.")


@router.post("", status_code=201, response_model=Dataset, openapi_extra=takes_json_or_file(Data, examples.DATASETS))
async def create_dataset(request: Request, query: Annotated[UploadQuery, Query()]) -> Response:
    """Stores a table, sent as a JSON `data` object or as a file: the bare body, or a form's `file`."""
    if media_type(request) == "multipart/form-data":
        return await _create_from_form(request, query)
    file_format = _format_of(request)
    body = await read_body(request, "body_bytes" if file_format == "json" else "upload_bytes")
    return await dispatch(request, "store_dataset", body, format=file_format, options=query.options)


async def _create_from_form(request: Request, query: UploadQuery) -> Response:
    parser = MultiPartParser(request.headers, limited_stream(request, "upload_bytes"), max_files=1, max_fields=1)
    try:
        form = await parser.parse()
    except (MultiPartException, ValueError) as error:
        raise Problem("malformed_body", f"The form cannot be read: {shorten(str(error))}") from error
    try:
        if not isinstance(file := form.get("file"), UploadFile) or not set(form) <= {"file", "options"}:
            raise Problem("invalid_request", "The form needs a whole file named `file`, and may have `options`.")
        if form.get("options") and query.options:
            raise Problem("invalid_request", "`options` is in both the form and the query. Give it once.")
        if (file_format := _format_of(file, file.filename or "")) == "json":
            require_size(request, "body_bytes", file.size or 0)
        body, options = file.file if file.size else b"", form.get("options") or query.options
        return await dispatch(request, "store_dataset", body, format=file_format, options=options)
    finally:
        await form.close()


@router.get("", response_model=Page[Dataset])
def list_datasets(request: Request, query: Annotated[PageQuery, Query()]) -> Response:
    """Oldest first."""
    return Response(_store(request).page(request.state.tenant, query), media_type=JSON)


@router.get("/{dataset_id}", response_model=Dataset)
def read_dataset(request: Request, dataset_id: str) -> Response:
    return Response(_store(request).describe(request.state.tenant, dataset_id), media_type=JSON)


@router.delete("/{dataset_id}", status_code=204)
def delete_dataset(request: Request, dataset_id: str) -> None:
    _store(request).delete(request.state.tenant, dataset_id)
