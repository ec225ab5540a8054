"""The command line."""

import json
import signal
import sys
from math import ceil
from pathlib import Path
from typing import Annotated, Any

import typer
import uvicorn
from pydantic import ValidationError
from pydantic_settings import SettingsError

from tildefit.api.access import is_loopback
from tildefit.api.app import create_app
from tildefit.api.protocol import Http
from tildefit.errors import Problem
from tildefit.settings import Settings
from tildefit.store.storage import prepare

app = typer.Typer(help="Statistical models over HTTP.", no_args_is_help=True, pretty_exceptions_enable=False)


def _settings(**given: Any) -> Settings:
    try:
        return Settings(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        faults = (f"TILDEFIT_{'__'.join(map(str, e['loc'])).upper()}: {e['msg']}" for e in error.errors())
        raise typer.BadParameter("; ".join(faults)) from None
    except SettingsError:
        raise typer.BadParameter("set each limit by its own variable, such as TILDEFIT_LIMITS__RUN_SECONDS") from None


@app.command()
def serve(
    host: Annotated[str | None, typer.Option(help="By default 127.0.0.1. Others need API keys.")] = None,
    port: Annotated[int | None, typer.Option(help="By default 8000.")] = None,
    data_dir: Annotated[Path | None, typer.Option(help="By default ./tildefit-data.")] = None,
    workers: Annotated[int | None, typer.Option(help="By default, one for each core.")] = None,
) -> None:
    """Starts the service. Each option is also a variable, such as TILDEFIT_PORT."""
    settings = _settings(host=host, port=port, data_dir=data_dir, workers=workers)
    if not is_loopback(settings.host) and not settings.tenants_by_key:
        raise typer.BadParameter(
            f"anyone who can reach {settings.host} could use the service. Set TILDEFIT_API_KEYS=tenant:key first."
        )
    try:
        prepare(settings)
    except Problem as problem:
        raise typer.BadParameter(problem.detail) from None
    # Uvicorn raises the signal again once it has shut down, which by default would skip Python's own clean-up.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    uvicorn.run(
        create_app(settings),
        host=settings.host,
        port=settings.port,
        http=Http,
        ws="none",
        timeout_graceful_shutdown=ceil(settings.limits.run_seconds) + 1,  # or a stalled upload would hold it for ever
        access_log=False,
        proxy_headers=False,
        server_header=False,
    )


@app.command()
def openapi() -> None:
    """Prints the OpenAPI document."""
    typer.echo(json.dumps(create_app(_settings()).openapi(), indent=1))
