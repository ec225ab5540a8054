"""From the bytes of a request to its schema and its table."""

from codecs import BOM_UTF8
from dataclasses import dataclass
from typing import TypeVar

import orjson
import pyarrow as pa
from pydantic import ValidationError

from tildefit.data.from_csv import table_of_csv
from tildefit.data.from_json import table_of_columns, table_of_rows
from tildefit.design.source import Source
from tildefit.errors import Problem, invalid_request, pointing_at
from tildefit.store.bundle import Bundle
from tildefit.store.datasets import Datasets, not_found
from tildefit.store.tables import read_source
from tildefit_schemas.base import Schema
from tildefit_schemas.data import Data, ReadOptions

Request = TypeVar("Request", bound=Schema)


def parse_request(schema: type[Request], body: bytes, name: str = "The body") -> Request:
    try:
        return schema.model_validate(orjson.loads(body.removeprefix(BOM_UTF8)))
    except orjson.JSONDecodeError as error:
        mend = " JSON has no NaN or Infinity: send null." if error.doc[error.pos :][:3] in ("NaN", "Inf", "-In") else ""
        raise Problem("malformed_body", f"{name} is not JSON: {error}.{mend}") from error
    except ValidationError as error:
        raise invalid_request(error.errors(include_url=False, include_input=False), schema) from error


@dataclass(frozen=True)
class Caller:
    tenant: str
    datasets: Datasets

    def source_of(self, data: Data) -> Source:
        with pointing_at("/data"):
            if data.dataset is not None:
                source = self._stored(data.dataset)
            elif data.csv is not None:
                options = (data.read or ReadOptions()).model_copy(update={"encoding": "utf-8"})  # JSON has decoded it
                source = Source(table_of_csv(pa.BufferReader(data.csv.encode()), options))
            else:
                source = Source(table_of_rows(data.rows) if data.columns is None else table_of_columns(data.columns))
        return source.prepared(data.factors, data.derive)

    def _stored(self, dataset_id: str) -> Source:
        try:
            return read_source(Bundle(self.datasets.path_of(self.tenant, dataset_id)))
        except FileNotFoundError as error:  # it has just been deleted
            raise not_found(dataset_id) from error
