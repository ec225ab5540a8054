"""Tables: how they are sent, and how a stored one is described."""

import codecs
from typing import Annotated, Literal, Self

from pydantic import Field, SkipValidation, field_validator, model_validator

from tildefit_schemas.base import Expression, Level, Number, Schema, optional_key
from tildefit_schemas.service import Stored

Cell = str | bool | float | None
ColumnType = Literal["number", "boolean", "date", "datetime", "text", "factor", "unsupported"]
FileFormat = Literal["csv", "tsv", "parquet", "arrow"]

FORMAT_OF_MEDIA_TYPE: dict[str, FileFormat] = {
    "text/csv": "csv",
    "text/tab-separated-values": "tsv",
    "application/vnd.apache.parquet": "parquet",
    "application/vnd.apache.arrow.file": "arrow",
    "application/vnd.apache.arrow.stream": "arrow",
}
FORMAT_OF_SUFFIX: dict[str, FileFormat] = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".parquet": "parquet",
    ".arrow": "arrow",
    ".arrows": "arrow",
    ".feather": "arrow",
}
_ESCAPING_CODECS = {"idna", "punycode", "unicode-escape", "raw-unicode-escape"}


class ReadOptions(Schema):
    """Settles what a text file leaves ambiguous."""

    delimiter: Annotated[str, Field(pattern=r"^[\t -!#-~]$")] = ","
    decimal: Literal[".", ","] = "."
    encoding: str = "utf-8"
    missing: list[str] = []
    """More spellings of a missing value, such as `-999`."""
    types: dict[str, Literal["number", "text"]] = {}
    """Columns whose type is not to be inferred."""

    @field_validator("encoding")
    @classmethod
    def _is_a_character_set(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)  # refuses the codecs that are not for text, such as zlib
            if codecs.lookup(encoding).name not in _ESCAPING_CODECS:
                return encoding
        except (LookupError, ValueError):
            pass
        raise ValueError("name a text encoding, such as utf-8, utf-16 or cp1252")


class FileOptions(Schema):
    """How a table is read and prepared."""

    factors: dict[str, Annotated[list[Level], Field(min_length=1)]] = {}
    """Makes columns categorical, with these levels in this order. The first is the reference."""
    derive: dict[str, Expression] = {}
    """Adds or recodes columns, in order. A model repeats this on new data."""
    read: ReadOptions | None = None


class Data(FileOptions):
    """A table: exactly one of `columns`, `rows`, `csv` and `dataset`."""

    # Cells are checked as their column is read, so a column that no model uses costs nothing.
    columns: dict[str, SkipValidation[list[Cell]]] | None = None
    """Each column's values, by name."""
    rows: SkipValidation[list[dict[str, Cell]] | None] = None
    """One object a row. An absent key is a missing value."""
    csv: str | None = None
    """Delimited text with a header line."""
    dataset: str | None = None
    """The id of a stored dataset."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if sum(source is not None for source in (self.columns, self.rows, self.csv, self.dataset)) != 1:
            raise ValueError("give exactly one of `columns`, `rows`, `csv` and `dataset`")
        if self.read is not None and self.csv is None:
            raise ValueError("`read` goes with `csv` or an uploaded file")
        return self


class ColumnSummary(Schema):
    name: str
    type: ColumnType
    missing: int
    min: Number = optional_key()
    max: Number = optional_key()
    mean: Number = optional_key()
    distinct: int | None = optional_key()
    """How many levels a text or factor column has."""
    levels: dict[str, int] | None = optional_key()
    """The number of rows at each of the first 50 levels."""


class Dataset(Stored):
    rows: int
    columns: list[ColumnSummary]
