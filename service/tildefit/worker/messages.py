"""What passes between the service and a worker, over a socket of their own.

A message is the lengths of its two parts, a JSON head, and a small body. A large body travels as the
descriptor of a file with no name, so the event loop never copies it and no crash leaves it on the disk.
"""

import struct
from dataclasses import dataclass, field
from typing import IO, Any

import orjson

LARGEST_INLINE_BODY = 2**18
LENGTHS = struct.Struct("<II")


@dataclass
class Message:
    head: dict[str, Any] = field(default_factory=dict)
    body: bytes | IO[bytes] = b""

    def encode(self) -> tuple[bytes, list[int]]:
        """The bytes to send, and the descriptors that go with the first of them."""
        head = orjson.dumps(self.head)
        if isinstance(self.body, bytes):
            return LENGTHS.pack(len(head), len(self.body)) + head + self.body, []
        self.body.seek(0)
        return LENGTHS.pack(len(head), 0) + head, [self.body.fileno()]

    def content(self) -> bytes:
        return self.body if isinstance(self.body, bytes) else self.body.read()

    def close(self) -> None:
        if not isinstance(self.body, bytes):
            self.body.close()


class Inbox:
    """Puts a message together from what a socket gives."""

    SIZE = LARGEST_INLINE_BODY + 2**12

    def __init__(self) -> None:
        self._received = b""
        self._file: IO[bytes] | None = None

    def add(self, data: bytes, descriptors: list[int]) -> Message | None:
        if not data:
            raise EOFError
        if descriptors:
            self._file = open(descriptors[0], "rb")  # noqa: PTH123, SIM115
        self._received += data
        if len(self._received) < LENGTHS.size:
            return None
        head_length, body_length = LENGTHS.unpack_from(self._received)
        if len(self._received) < (start := LENGTHS.size + head_length) + body_length:
            return None
        return Message(orjson.loads(self._received[LENGTHS.size : start]), self._file or self._received[start:])
