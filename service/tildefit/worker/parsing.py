"""From the bytes of a request to its schema."""

from codecs import BOM_UTF8
from typing import Any, TypeVar

import orjson
from pydantic import ValidationError

from tildefit.errors import Problem, invalid_request
from tildefit_schemas.base import Schema

Request = TypeVar("Request", bound=Schema)


def parse_request(schema: type[Request], body: bytes, name: str = "The body") -> Request:
    try:
        return validate(schema, orjson.loads(body.removeprefix(BOM_UTF8)))
    except orjson.JSONDecodeError as error:
        mend = " JSON has no NaN or Infinity: send null." if error.doc[error.pos :][:3] in ("NaN", "Inf", "-In") else ""
        raise Problem("malformed_body", f"{name} is not JSON: {error}.{mend}") from error


def validate(schema: type[Request], value: Any, *place: str) -> Request:
    """`place` is where the value stands in the body."""
    try:
        return schema.model_validate(value)
    except ValidationError as error:
        raise invalid_request(error.errors(include_url=False, include_input=False), schema, place) from error
