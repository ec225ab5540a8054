"""A file of arrays and JSON that is written a piece at a time and mapped into memory with no copy.

The layout: `MAGIC`; the pieces, each starting on a multiple of 64 bytes; a JSON index; the index's length as
eight little-endian bytes. A piece is named by its offset, type and shape. Arrow's own files would need every
column in memory at once to keep each one contiguous.
"""

import mmap
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from typing import IO, Any

import numpy as np
import orjson
from numpy.typing import NDArray

from tildefit.errors import Problem

MAGIC = b"TILDEFIT"
FORMAT_VERSION = 1

Piece = dict[str, Any]


class BundleWriter:
    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self.index: dict[str, Any] = {"format_version": FORMAT_VERSION}

    def array(self, values: NDArray[Any]) -> Piece:
        values = np.asarray(values, values.dtype.newbyteorder("<"), order="C")
        self.file.write(bytes(-self.file.tell() % 64))
        piece = {"offset": self.file.tell(), "dtype": values.dtype.str, "shape": values.shape}
        self.file.write(values.reshape(-1).data)
        return piece

    def json(self, value: Any) -> Piece:
        """For what is too large to read whenever the file is opened."""
        return self.array(np.frombuffer(orjson.dumps(value), np.uint8))


@contextmanager
def writing_bundle(file: IO[bytes]) -> Iterator[BundleWriter]:
    file.write(MAGIC)
    yield (writer := BundleWriter(file))
    index = orjson.dumps(writer.index)
    file.write(index + len(index).to_bytes(8, "little"))


class Bundle:
    def __init__(self, file: IO[bytes]) -> None:
        """The file may be closed afterwards."""
        self._bytes = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        length = int.from_bytes(self._bytes[-8:], "little")
        self.index: dict[str, Any] = orjson.loads(self._bytes[-8 - length : -8])
        if self.index["format_version"] > FORMAT_VERSION:
            raise Problem("conflict", "This was stored by a later release of Tildefit. Upgrade the service.")

    def array(self, piece: Piece) -> NDArray[Any]:
        flat = np.frombuffer(self._bytes, piece["dtype"], prod(piece["shape"]), piece["offset"])
        return flat.reshape(piece["shape"])

    def json(self, piece: Piece) -> Any:
        return orjson.loads(self.array(piece).data)
