"""Routes about the service itself."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from tildefit.errors import Problem
from tildefit_schemas.service import Health, Limits

probes, limits = APIRouter(tags=["Service"]), APIRouter(tags=["Service"])


@probes.get("/healthz")
async def health() -> Health:
    """The service is alive."""
    return Health()


@probes.get("/readyz")
async def readiness(request: Request) -> Health:
    """The workers are warm."""
    if not request.app.state.node.is_warm:
        raise Problem("busy", "The workers are starting. The first start compiles the solvers.")
    return Health()


@probes.get("/metrics", response_class=PlainTextResponse)
def read_metrics(request: Request) -> Response:
    """In Prometheus's text format."""
    return Response(generate_latest(request.app.state.metrics), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@limits.get("/v1/limits")
async def read_limits(request: Request) -> Limits:
    """The limits in force."""
    return request.app.state.settings.limits
