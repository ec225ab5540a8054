"""Families, links and solvers. Every solver returns the same Fit."""
