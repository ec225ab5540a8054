"""Analyses that check a model against its data."""

from typing import Literal

from pydantic import PositiveInt

from tildefit_schemas.base import Analysis, Expression, Number, Schema, Seed, optional_key
from tildefit_schemas.data import Data
from tildefit_schemas.diagnostics import DiagnosticOptions, Diagnostics, SimulationCount
from tildefit_schemas.predictions import RowStatus


class ResidualOptions(Schema):
    """These shape `quantile` alone."""

    conditional: bool = False
    """Holds the random effects at their estimates, and does not average over them."""
    simulations: SimulationCount | None = None
    """Where the distribution has no closed form. By default 250, or fewer past 80,000 rows."""
    seed: Seed = 0


class Residuals(Schema):
    """One entry for each input row, in input order."""

    conditional: bool | None = optional_key()
    simulations: int | None
    """The draws behind `quantile`; null where it is exact."""
    seed: int
    fitted: list[Number]
    response: list[Number]
    pearson: list[Number]
    deviance: list[Number]
    standardized: list[Number]
    studentized: list[Number]
    leverage: list[Number]
    cooks_distance: list[Number]
    normalized: list[Number]
    """At a variance of 1, and whitened by the lower Cholesky factor of any correlation."""
    quantile: list[Number]
    """The response's place in its fitted distribution: uniform from 0 to 1 if the model is right."""


class SimulationOptions(Schema):
    count: PositiveInt = 1
    seed: Seed = 0
    data: Data | None = None
    """By default, the rows that the model was fitted to."""
    conditional: bool = False
    """Holds the random effects at their estimates. By default each draw has new ones."""
    new_groups: Literal["refuse", "population"] = "refuse"
    """With `conditional`, `population` gives an unseen group a random effect of zero."""
    weights: Expression | None = None
    """With `data`: each row's trials or precision. By default the model's own, if `data` has their columns."""


class Simulations(Schema):
    count: int
    seed: int
    conditional: bool | None = optional_key()
    response: str
    """What was drawn: the formula's left side."""
    event: str | None = optional_key()
    """The level of a binary response that 1 stands for."""
    levels: list[str] | None = optional_key()
    """An ordinal or multinomial draw is a place among these, counted from 0."""
    trials: list[Number] | None = optional_key()
    """A binomial draw is the successes among these."""
    draws: list[list[Number]]
    """One array a draw, with one entry for each input row."""
    status: list[RowStatus]
    """Why a row is null in some or all draws."""


ANALYSES = {
    "residuals": Analysis(ResidualOptions, Residuals),
    "simulations": Analysis(SimulationOptions, Simulations),
    "diagnostics": Analysis(DiagnosticOptions, Diagnostics),
}
