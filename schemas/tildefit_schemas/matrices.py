"""Analyses that return a matrix."""

from typing import Literal

from tildefit_schemas.base import Number, Schema

FormulaName = Literal["mean", "zero_inflation", "dispersion"]


class NoOptions(Schema):
    pass


class MatrixOptions(Schema):
    component: FormulaName = "mean"
    """The formula whose design is wanted."""


class ModelMatrix(Schema):
    """The fixed-effects design, as R's `model.matrix`."""

    component: FormulaName
    columns: list[str]
    values: list[list[float]]
    """One array for each row that the fit used."""
    rows: list[int]
    """Where those rows stand in the input, counting from 0."""


class Covariance(Schema):
    """Of all the coefficients, in the summary's order; null for those that are aliased or separated."""

    terms: list[str]
    """Another formula's are named as `zero_inflation~x`, and a multinomial level's as `High:x`."""
    values: list[list[Number]]
    correlation: list[list[Number]]
