"""What a worker can be asked to do."""

from collections.abc import Callable
from datetime import UTC, datetime

import pyarrow as pa
from pydantic import BaseModel

from tildefit.analyses import comparison
from tildefit.analyses.distributions import sample_distribution
from tildefit.data.files import table_of_file
from tildefit.design.source import Source
from tildefit.errors import Problem, require_within
from tildefit.settings import limits
from tildefit.store.bundle import writing_bundle
from tildefit.store.tables import write_source
from tildefit.worker import fits
from tildefit.worker.messages import Message
from tildefit.worker.requests import Caller, parse_request
from tildefit_schemas.comparison import CompareRequest
from tildefit_schemas.data import Data, Dataset, FileOptions
from tildefit_schemas.distributions import SampleRequest
from tildefit_schemas.requests import FitRequest, GroupedRequest


def fit(message: Message, caller: Caller) -> BaseModel:
    return fits.fit(parse_request(FitRequest, message.content()), caller)


def fit_groups(message: Message, caller: Caller) -> BaseModel:
    return fits.fit_groups(parse_request(GroupedRequest, message.content()), caller, *message.head["part"])


def compare(message: Message, caller: Caller) -> BaseModel:
    request = parse_request(CompareRequest, message.content())
    return comparison.compare(caller.source_of(request.data), request)


def sample(message: Message, caller: Caller) -> BaseModel:
    return sample_distribution(parse_request(SampleRequest, message.content()))


def store_dataset(message: Message, caller: Caller) -> BaseModel:
    source = _uploaded(message, caller)
    if not source.raw.rows or not source.raw.loaders:
        raise Problem("invalid_data", "The data has no rows.")
    cells = source.raw.rows * (len(source.raw.loaders) + len(source.derivations))
    require_within(limits(), "table_cells", cells, "The number of cells in the table")
    path = caller.datasets.new_path()
    with writing_bundle(path) as writer:
        columns = write_source(writer, source)
    dataset = Dataset(id=path.name, created_at=datetime.now(UTC), rows=source.raw.rows, columns=columns)
    caller.datasets.add(caller.tenant, dataset)
    return dataset


def _uploaded(message: Message, caller: Caller) -> Source:
    file_format, written_options = message.head["format"], message.head["options"]
    if file_format == "json":
        if written_options:
            raise Problem("invalid_request", "In JSON, `read`, `factors` and `derive` go in the body, not `options`.")
        return caller.source_of(parse_request(Data, message.content()))
    options = parse_request(FileOptions, (written_options or "{}").encode(), "`options`")
    return Source(table_of_file(_open(message), file_format, options.read)).prepared(options.factors, options.derive)


def _open(message: Message) -> pa.NativeFile:
    if isinstance(message.body, bytes):
        return pa.BufferReader(message.body)
    return pa.memory_map(f"/dev/fd/{message.body.fileno()}")


OPERATIONS: dict[str, Callable[[Message, Caller], BaseModel]] = {
    operation.__name__: operation for operation in (fit, fit_groups, compare, sample, store_dataset)
}
