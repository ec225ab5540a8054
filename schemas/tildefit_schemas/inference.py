"""Analyses that test and summarise the coefficients."""

from tildefit_schemas.base import Analysis

ANALYSES: dict[str, Analysis] = {}
