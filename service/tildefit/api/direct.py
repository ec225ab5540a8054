"""A route for endpoints that take the bare request and make their own response."""

from collections.abc import Callable, Coroutine
from inspect import signature
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute


class DirectRoute(APIRoute):
    """Workers parse the bodies, so FastAPI has no parameters to solve, and looking for some would cost each request."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        assert list(signature(self.endpoint).parameters) == ["request"]
        return self.endpoint
