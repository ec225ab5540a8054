"""Stored models and their aliases."""

from typing import Annotated

from pydantic import AfterValidator, Field

from tildefit_schemas.base import Schema
from tildefit_schemas.catalogue import FitReply
from tildefit_schemas.requests import FitRequest
from tildefit_schemas.service import NAME, Lifetime, Stored
from tildefit_schemas.summary import Summary


class ModelRequest(FitRequest):
    expires_in: Lifetime | None = None
    """Seconds until the model is deleted. By default it is kept."""


class StoredModel(Summary, Stored):
    """A stored model's summary."""


class ModelReply(FitReply, Stored):
    """A stored model's summary, and each analysis asked for."""


def _unlike_an_id(name: str) -> str:
    if name.startswith("mdl_"):
        raise ValueError("only a model's id may start with mdl_")
    return name


AliasName = Annotated[str, Field(pattern=f"^{NAME}$"), AfterValidator(_unlike_an_id)]


class AliasTarget(Schema):
    model: str
    """A model's id, or another alias, which stands for the model that it names now."""


class Alias(Schema):
    name: str
    model: str
    """The model's id."""
