"""Routes that fit."""

from fastapi import APIRouter, Request, Response

from tildefit.api import examples
from tildefit.api.dispatch import dispatch, json_body
from tildefit.api.openapi import takes_json
from tildefit_schemas.catalogue import FitReply
from tildefit_schemas.requests import FitRequest

router = APIRouter(prefix="/v1", tags=["Fits"])


@router.post("/fit", response_model=FitReply, openapi_extra=takes_json(FitRequest, examples.FITS))
async def fit(request: Request) -> Response:
    """Fits a model, and answers with its summary and the analyses asked for. Stores nothing."""
    return await dispatch(request, "fit", await json_body(request))
