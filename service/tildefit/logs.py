"""The log: a JSON object a line, on standard error. Nothing that a caller sent is in it."""

import logging
import os
import threading
import time
import traceback
import warnings
from collections import deque
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import orjson

_FACTS = ("request_id", "tenant", "job", "attempt", "outcome", "seconds", "lane", "chore")
_OF_A_REQUEST = ("request_id", "tenant", "method", "route", "status", "seconds")
_LINES_IN_A_WRITE = 10
"""A pipe keeps 4 KiB together, so the lines of other processes do not cut in."""


def start_logging(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Json())
    logging.basicConfig(handlers=[handler], level=max(logging.WARNING, logging.getLevelName(level.upper())), force=True)
    for name in ("tildefit", "uvicorn.error"):
        logging.getLogger(name).setLevel(level.upper())
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # it quotes the bytes that it stumbles on
    warnings.showwarning = _log_warning


def _log_warning(message: object, category: type[Warning], filename: str, lineno: int, *_: Any, **__: Any) -> None:
    """Without its message, which may quote data."""
    logging.getLogger("tildefit").warning("%s at %s:%d", category.__name__, filename, lineno)


def _line(moment: float, level: str, message: str, facts: dict[str, Any]) -> bytes:
    line = {"time": datetime.fromtimestamp(moment, UTC), "level": level, "message": message, **facts}
    return orjson.dumps(line, option=orjson.OPT_UTC_Z)


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        facts = {name: getattr(record, name) for name in _FACTS if hasattr(record, name)}
        if record.exc_info and (error := record.exc_info[1]):
            # An exception's own message may quote the caller's data, so only its type and place are logged.
            frames = traceback.extract_tb(error.__traceback__)
            facts |= {"error": type(error).__name__, "trace": [f"{f.filename}:{f.lineno} {f.name}" for f in frames]}
            if error.__cause__:
                facts["cause"] = type(error.__cause__).__name__
        return _line(record.created, record.levelname.lower(), record.getMessage().strip(), facts).decode()


class RequestLog:
    """A request costs one append. Another thread writes, and if nobody reads the log its oldest lines are dropped."""

    def __init__(self) -> None:
        self.pending: deque[tuple[Any, ...]] = deque(maxlen=50_000)
        """The time, and the fields of `_OF_A_REQUEST`."""
        self._is_open = True
        self._writer = threading.Thread(target=self._keep_writing, daemon=True)

    def __enter__(self) -> None:
        self._writer.start()

    def __exit__(self, *_: object) -> None:
        self._is_open = False
        self._writer.join(timeout=2)

    def _keep_writing(self) -> None:
        while self._is_open or self.pending:
            time.sleep(0.2)
            while taken := [self.pending.popleft() for _ in range(min(len(self.pending), _LINES_IN_A_WRITE))]:
                lines = (_line(at, "info", "Request", dict(zip(_OF_A_REQUEST, row, strict=True))) for at, *row in taken)
                with suppress(OSError):
                    os.write(2, b"\n".join(lines) + b"\n")
