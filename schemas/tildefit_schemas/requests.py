"""The bodies of the operations that fit."""

from pydantic import Field

from tildefit_schemas.base import Schema
from tildefit_schemas.catalogue import Analyses
from tildefit_schemas.data import Data
from tildefit_schemas.model import Regression


class FitRequest(Schema):
    data: Data
    model: Regression
    analyses: Analyses = Field(default_factory=Analyses)
