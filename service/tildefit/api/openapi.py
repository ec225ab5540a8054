"""The OpenAPI document. Workers parse the bodies, so routes declare them here and not as parameters."""

from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic.json_schema import models_json_schema

from tildefit_schemas.base import Schema
from tildefit_schemas.data import FORMAT_OF_MEDIA_TYPE
from tildefit_schemas.problems import ProblemDocument

_REFERENCE = "#/components/schemas/{model}"
_declared: list[type[Schema]] = [ProblemDocument]

Examples = dict[str, dict[str, Any]]

STORES = {
    "parameters": [
        {
            "name": "Idempotency-Key",
            "in": "header",
            "description": "The same request with the same key stores nothing more, and gets the same reply.",
            "schema": {"type": "string", "minLength": 1, "maxLength": 255},
        }
    ]
}


def takes_json(schema: type[Schema], examples: Examples) -> dict[str, Any]:
    _declared.append(schema)
    content = {
        "schema": {"$ref": _REFERENCE.format(model=schema.__name__)},
        "examples": {summary: {"summary": summary, "value": value} for summary, value in examples.items()},
    }
    return {"requestBody": {"required": True, "content": {"application/json": content}}}


def takes_json_or_file(schema: type[Schema], examples: Examples) -> dict[str, Any]:
    extra, file = takes_json(schema, examples), {"type": "string", "format": "binary"}
    form = {"type": "object", "required": ["file"], "properties": {"file": file, "options": {"type": "string"}}}
    extra["requestBody"]["content"] |= {kind: {"schema": file} for kind in FORMAT_OF_MEDIA_TYPE}
    extra["requestBody"]["content"]["multipart/form-data"] = {"schema": form}
    return extra


def describe(app: FastAPI) -> dict[str, Any]:
    document = get_openapi(title=app.title, version=app.version, description=app.description, routes=app.routes)
    _, bodies = models_json_schema([(schema, "validation") for schema in _declared], ref_template=_REFERENCE)
    components = document["components"]
    components["schemas"] = dict(sorted((components["schemas"] | bodies["$defs"]).items()))
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    document["security"] = [{}, {"key": []}]
    return document
