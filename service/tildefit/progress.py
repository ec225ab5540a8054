"""How far the work under way has come. Solvers report here, and whoever runs them may listen."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tildefit_schemas.jobs import Stage

Listener = Callable[[Stage, int, int | None], None]
"""Hears a stage, how many are done, and out of how many if that is known. It is called often, so it is quick."""

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def report(stage: Stage, done: int, total: int | None = None) -> None:
    if listener := _listener.get():
        listener(stage, done, total)


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    """None hides the progress of the parts of something that reports its own."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
