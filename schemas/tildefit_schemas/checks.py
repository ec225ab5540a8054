"""Analyses that check a model against its data."""

from tildefit_schemas.base import Analysis

ANALYSES: dict[str, Analysis] = {}
