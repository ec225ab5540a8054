"""Analyses that return a matrix."""

from tildefit_schemas.base import Number, Schema


class NoOptions(Schema):
    pass


class ModelMatrix(Schema):
    """The fixed-effects design, as R's `model.matrix`."""

    columns: list[str]
    values: list[list[float]]
    """One array for each row that the fit used."""
    rows: list[int]
    """Where those rows stand in the input, counting from 0."""


class Covariance(Schema):
    """Of the coefficients; null for those that are aliased or separated."""

    terms: list[str]
    values: list[list[Number]]
    correlation: list[list[Number]]
