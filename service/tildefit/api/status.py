"""Routes about the service itself."""

from fastapi import APIRouter, Request

from tildefit.errors import Problem
from tildefit_schemas.service import Health, Limits

router = APIRouter(tags=["Service"])


@router.get("/healthz")
async def health() -> Health:
    """The service is alive."""
    return Health()


@router.get("/readyz")
async def readiness(request: Request) -> Health:
    """The workers are warm."""
    if not request.app.state.node.is_warm:
        raise Problem("busy", "The workers are starting. The first start compiles the solvers.")
    return Health()


@router.get("/v1/limits")
async def read_limits(request: Request) -> Limits:
    """The limits in force."""
    return request.app.state.settings.limits
