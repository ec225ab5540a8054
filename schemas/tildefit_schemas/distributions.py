"""Draws from a family with given parameters."""

from typing import Annotated, Literal

from pydantic import Field, FiniteFloat, PositiveInt

from tildefit_schemas.base import Number, Schema, Seed, optional_key

Positive = Annotated[float, Field(ge=1e-12, le=1e12)]


class Distribution(Schema):
    family: Literal[
        "gaussian",
        "binomial",
        "poisson",
        "gamma",
        "inverse_gaussian",
        "negative_binomial",
        "truncated_poisson",
        "truncated_negative_binomial",
        "beta",
    ]
    mean: Annotated[float, Field(ge=-1e12, le=1e12)]
    """For a binomial, the probability of success. For a truncated family, the mean before truncation."""
    sigma: Positive | None = optional_key()
    """Of a Gaussian: its standard deviation, by default 1."""
    dispersion: Positive | None = optional_key()
    """Of a gamma or inverse Gaussian, whose variance is this times mean² or mean³. By default 1."""
    theta: Positive | None = optional_key()
    """Of a negative binomial, whose variance is mean + mean² / theta. By default 1."""
    precision: Positive | None = optional_key()
    """Of a beta, whose variance is mean × (1 - mean) / (1 + precision). By default 1."""
    trials: Annotated[int, Field(ge=1, le=10**12)] | None = optional_key()
    """Of a binomial, by default 1."""


class SampleRequest(Distribution):
    count: PositiveInt = 1000
    seed: Seed = 0
    at: list[FiniteFloat] | None = None
    """Where to give the density. By default, up to 201 values that span 99.8% of the distribution."""


class Density(Schema):
    at: list[float]
    density: list[Number]
    """For counts, the probability of each value."""
    cumulative: list[Number]


class DistributionSample(Schema):
    distribution: Distribution
    """With every default filled in."""
    seed: int
    expected_value: Number
    variance: Number
    values: list[Number]
    density: Density
