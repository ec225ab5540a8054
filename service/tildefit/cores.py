"""Lets a large dense factorisation use the cores that no other request is using."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

from threadpoolctl import ThreadpoolController

IDLE_CORES = ContextVar("idle_cores", default=0)
"""Set by whoever runs the work."""

_LEAST_SIZE = 400
"""Of a matrix whose factorisation gains more from threads than they cost to wake."""


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def idle_cores_for(size: int) -> Iterator[None]:
    if size < _LEAST_SIZE or not IDLE_CORES.get():
        yield
        return
    with _libraries().limit(limits=1 + IDLE_CORES.get(), user_api="blas"):
        yield
