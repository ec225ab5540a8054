"""Uploaded files, by media type."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import pyarrow as pa
from pyarrow import parquet

from tildefit.data.columns import Column
from tildefit.data.from_arrow import column_of_arrow
from tildefit.data.from_csv import table_of_csv
from tildefit.data.table import Table, named_loaders
from tildefit.errors import Problem, require_within, shorten
from tildefit.settings import limits
from tildefit_schemas.data import FileFormat, ReadOptions


def table_of_file(source: pa.NativeFile, file_format: FileFormat, options: ReadOptions | None) -> Table:
    options = options or ReadOptions()
    if file_format == "tsv" and "delimiter" not in options.model_fields_set:
        options = options.model_copy(update={"delimiter": "\t"})
    if file_format in ("csv", "tsv"):
        return table_of_csv(source, options)
    if options.model_fields_set:
        raise Problem("invalid_request", f"`read` options are for text files, and this is {file_format}.")
    with _reading(file_format):
        return _parquet(source) if file_format == "parquet" else _arrow(source)


def _parquet(source: pa.NativeFile) -> Table:
    file = parquet.ParquetFile(source)
    schema = file.schema_arrow
    names = schema.names
    # Reading "a.b" also brings the field b of a struct a, so the column is picked by name.
    return _table(schema, file.metadata.num_rows, lambda i: file.read([names[i]]).column(names[i]))


def _arrow(source: pa.NativeFile) -> Table:
    is_file = source.read_at(6, 0) == b"ARROW1"
    cells = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(source).read_all()
    cells.validate(full=True)  # Arrow trusts a file's offsets and lengths unless asked
    return _table(cells.schema, cells.num_rows, cells.column)


def _table(schema: pa.Schema, rows: int, read: Callable[[int], pa.ChunkedArray]) -> Table:
    require_within(limits(), "table_cells", rows * len(schema), "The number of cells in the file")
    from_data_frame = bool({b"pandas", b"r"} & set(schema.metadata or ()))
    categorical = _categorical(schema)

    def load(i: int) -> Column:
        with _reading("Arrow or Parquet"):
            column = column_of_arrow(schema.names[i], read(i), from_data_frame)
            return column.categories() if schema.names[i] in categorical else column

    # pandas writes an unnamed index as a column, which `y ~ .` must not pick up.
    names = ["" if name.startswith("__index_level_") else name for name in schema.names]
    return Table(rows, named_loaders(names, [partial(load, i) for i in range(len(names))]))


def _categorical(schema: pa.Schema) -> set[str]:
    """Parquet keeps only text as a dictionary. That numbers were categories is told by pandas' notes alone."""
    try:
        return {
            note["field_name"] for note in schema.pandas_metadata["columns"] if note["pandas_type"] == "categorical"
        }
    except (KeyError, TypeError, ValueError):  # there are no notes, or they are not pandas'
        return set()


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, UnicodeError) as error:
        detail = f"The body is not a readable {name} file ({shorten(str(error), 120)}). Check its media type."
        raise Problem("malformed_body", detail) from error
