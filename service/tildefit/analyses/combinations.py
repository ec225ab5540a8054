"""Estimates of a matrix times the coefficients: the one routine behind predictions, means and Wald tests."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from tildefit.design.matrix import Design
from tildefit.models.degrees import SameDegrees
from tildefit.models.fit import Fit
from tildefit.numerics import Floats, Mask, row_lengths

_CANCELS = 1e-8


@dataclass(frozen=True)
class Estimates:
    """NaN where a combination is not estimable."""

    estimate: Floats
    std_error: Floats
    df: Floats | float

    @property
    def statistic(self) -> Floats:
        return np.where(self.std_error > 0, self.estimate / self.std_error, np.nan)

    @property
    def p_value(self) -> Floats:
        return 2 * special.stdtr(self.df, -np.abs(self.statistic))

    def interval(self, level: float) -> tuple[Floats, Floats]:
        reach = critical_value(level, self.df) * self.std_error
        return self.estimate - reach, self.estimate + reach


def critical_value(level: float, df: Floats | float) -> Floats:
    return -special.stdtrit(df, (1 - level) / 2)


def of_coefficients(fit: Fit) -> Estimates:
    known, width = fit.estimated, len(fit.coefficients)
    estimate, std_error, df = np.full((3, width), np.nan)
    estimate[known], std_error[known] = fit.coefficients[known], row_lengths(fit.root[known])
    df[known] = fit.degrees.value if isinstance(fit.degrees, SameDegrees) else fit.degrees.each(np.eye(width)[known])
    return Estimates(estimate, std_error, df)


def of_contrasts(fit: Fit, contrasts: Floats) -> Estimates:
    unknown = np.where(undetermined(fit, contrasts), np.nan, 0.0)
    std_error = row_lengths(contrasts @ fit.root)
    return Estimates(contrasts @ fit.coefficients + unknown, std_error + unknown, fit.degrees.each(contrasts) + unknown)


def degrees_of_rows(fit: Fit, design: Design) -> Floats | float:
    if isinstance(fit.degrees, SameDegrees):
        return fit.degrees.value
    df = np.empty(design.rows)
    for rows, block in design.times_matrix(np.eye(design.width)):
        df[rows] = fit.degrees.each(block)
    return df


def undetermined(fit: Fit, contrasts: Floats) -> Mask:
    """The combinations that move along a direction that the data leave free."""
    free = np.hstack([fit.aliased, fit.separated])
    return (np.abs(contrasts @ free) > _CANCELS * (np.abs(contrasts) @ np.abs(free))).any(axis=1)


def rows_moved(design: Design, free: Floats) -> Mask:
    """The same for the rows of a design."""
    moved = np.zeros(design.rows, bool)
    if free.size:
        pairs = zip(design.times_matrix(free), design.times_matrix(np.abs(free), absolute=True), strict=True)
        for (rows, moves), (_, sizes) in pairs:
            moved[rows] = (np.abs(moves) > _CANCELS * sizes).any(axis=1)
    return moved
