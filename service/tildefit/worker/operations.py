"""What a worker can be asked to do."""

from collections.abc import Callable
from datetime import UTC, datetime

import pyarrow as pa

from tildefit.analyses import RUNNERS
from tildefit.analyses.summary import summarise
from tildefit.data.files import table_of_file
from tildefit.design.source import Source
from tildefit.errors import Problem, require_within
from tildefit.models.fit import Fit
from tildefit.models.fitting import fit_sample
from tildefit.models.sample import take_sample
from tildefit.settings import limits
from tildefit.store.bundle import writing_bundle
from tildefit.store.tables import write_source
from tildefit.worker.messages import Message
from tildefit.worker.requests import Caller, parse_request
from tildefit_schemas.base import Schema
from tildefit_schemas.catalogue import FitReply
from tildefit_schemas.data import Data, Dataset, FileOptions
from tildefit_schemas.requests import FitRequest


def fit(message: Message, caller: Caller) -> Schema:
    request = parse_request(FitRequest, message.content())
    fitted = fit_sample(take_sample(caller.source_of(request.data), request.model))
    results = {name: _analyse(fitted, name, options, caller) for name, options in request.analyses if options}
    return FitReply.model_validate(summarise(fitted) | results)


def _analyse(fitted: Fit, name: str, options: Schema, caller: Caller) -> Schema:
    try:
        if data := getattr(options, "data", None):
            return RUNNERS[name](fitted, options, caller.source_of(data).table())
        return RUNNERS[name](fitted, options)
    except Problem as problem:
        problem.facts["pointer"] = f"/analyses/{name}"
        raise


def store_dataset(message: Message, caller: Caller) -> Schema:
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


OPERATIONS: dict[str, Callable[[Message, Caller], Schema]] = {"fit": fit, "store_dataset": store_dataset}
