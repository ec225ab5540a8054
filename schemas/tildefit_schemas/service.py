"""Replies about the service itself."""

from typing import Generic, Literal, TypeVar

from pydantic import Field, PositiveInt

from tildefit_schemas.base import Schema

Item = TypeVar("Item")


class Health(Schema):
    status: Literal["ok"] = "ok"


class UploadQuery(Schema):
    options: str | None = None
    """For a file: its `read`, `factors` and `derive`, as JSON, such as `{"read": {"delimiter": ";"}}`."""


class PageQuery(Schema):
    cursor: str = ""
    """The `next_cursor` of the page before."""
    limit: int = Field(default=100, ge=1, le=1000)


class Page(Schema, Generic[Item]):
    items: list[Item]
    next_cursor: str | None
    """Send it as `cursor` for the next page; null on the last."""


class Limits(Schema):
    """Each is set by `TILDEFIT_LIMITS__` and its name in capitals."""

    body_bytes: PositiveInt = 256 * 2**20
    """Of a JSON request."""
    upload_bytes: PositiveInt = 4 * 2**30
    """Of an uploaded file."""
    table_cells: PositiveInt = 500_000_000
    """Rows times columns of a table."""
    formula_length: PositiveInt = 100_000
    """Characters in a formula or expression."""
    formula_depth: PositiveInt = 50
    """Brackets and calls inside one another."""
    terms: PositiveInt = 5_000
    """Terms of a formula, once expanded."""
    design_columns: PositiveInt = 5_000
    """Columns of the model matrix."""
    dense_block_bytes: PositiveInt = 2**30
    """Of any one matrix that a fit must hold, such as that of crossed random effects."""
    covariance_parameters: PositiveInt = 120
    """Variances and correlations of a model's random effects."""
    groups: PositiveInt = 50_000
    """Groups of a grouped fit."""
    reply_values: PositiveInt = 20_000_000
    """Numbers in one analysis."""
    run_seconds: float = Field(default=120, gt=0, allow_inf_nan=False)
    """From the arrival of a request's last byte to its reply, with the wait for a worker."""
    queued_requests: PositiveInt = 256
    """Requests that may wait for a worker."""
