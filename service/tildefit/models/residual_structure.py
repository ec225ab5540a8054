"""What a fitted residual structure says of the fitted rows, and of new ones."""

import numpy as np
from scipy import special

from tildefit.data.columns import Categories
from tildefit.design.evaluation import Evaluator
from tildefit.design.functions.factors import unknown_level
from tildefit.design.groups import find_groups
from tildefit.errors import Problem
from tildefit.models.correlations import NO_WHITENING, CompoundSymmetry, Whitening
from tildefit.models.dependence import DependenceColumns, correlation_within
from tildefit.models.fit import Fit
from tildefit.numerics import Floats, Ints, Mask


def relative_precisions(fit: Fit) -> Floats | float:
    """What the variance function divides each fitted row's variance by."""
    dependence = fit.sample.dependence
    return np.exp(-2 * dependence.log_deviations(fit.residual.parameters)) if dependence and fit.residual else 1.0


def residual_scale(fit: Fit) -> float:
    """The dispersion where the relative precision is 1. Penalized quasi-likelihood has one for every family."""
    if fit.spec.method != "pql" or fit.family.shape_kind:
        return fit.family.dispersion
    dependence, scale = fit.sample.dependence, fit.statistics.dispersion or np.nan
    if fit.residual and dependence and (spread := dependence.spread):
        return scale * float(np.exp(2 * spread.centre @ fit.residual.parameters[: len(spread.centre)]))
    return scale


def fitted_whitening(fit: Fit) -> Whitening:
    dependence = fit.sample.dependence
    return _possible(dependence.whitening(fit.residual.parameters)) if dependence and fit.residual else NO_WHITENING


def new_precisions(fit: Fit, evaluator: Evaluator, allow_new_levels: bool = False) -> Floats:
    """The relative precisions of a table's rows. NaN where the variance function has no value."""
    dependence = fit.sample.dependence
    if not (fit.residual and fit.spec.variance and dependence and (spread := dependence.spread)):
        return np.ones(evaluator.table.rows)
    parameters = fit.residual.parameters[: len(spread.centre)]
    node, by = DependenceColumns.read(evaluator, fit.spec.model_copy(update={"correlation": None})).by[0]
    if isinstance(by, Categories):
        places = by.places_in(spread.levels)
        if (unseen := places < -1).any() and not allow_new_levels:
            raise unknown_level(evaluator.table, node.label, by, int(unseen.argmax()), spread.levels)
        logs = np.where(places < 0, np.nan, np.append(0, parameters)[np.maximum(places, 0)])
    else:
        logs = parameters[0] * (np.log(np.abs(by.values)) if fit.spec.variance.kind == "power" else by.values)
    return np.exp(-2 * (np.where(np.isfinite(logs), logs, np.nan) - spread.centre @ parameters))


class NewCorrelation:
    """Among a table's rows, whatever their groups, but not with the fitted rows."""

    def __init__(self, fit: Fit, evaluator: Evaluator) -> None:
        self.fit, self.table = fit, evaluator.table
        self.columns = DependenceColumns.read(evaluator, fit.spec.model_copy(update={"variance": None}))

    @property
    def placed(self) -> Mask:
        """The rows that have their group and position."""
        grouped = [column.codes >= 0 for _, column in self.columns.groups]
        located = [np.isfinite(column.values) for _, column in self.columns.positions]
        return np.logical_and.reduce([np.ones(self.table.rows, bool), *grouped, *located])

    def whitening(self, rows: Ints) -> Whitening:
        fit, dependence = self.fit, self.fit.sample.dependence
        if not (fit.residual and fit.spec.correlation and dependence and dependence.correlation and len(rows)):
            return NO_WHITENING
        factors = [column.take(rows) for _, column in self.columns.groups]
        groups = find_groups(factors)[1] if factors else np.zeros(len(rows), np.int32)
        if groups.max() + 1 == len(rows):
            return NO_WHITENING
        points = np.array([column.values[rows] for _, column in self.columns.positions]).T
        model = correlation_within(fit.spec.correlation.kind, groups, points, self.table.take(rows))
        parameter = fit.residual.parameters[-1]
        if isinstance(model, CompoundSymmetry):  # its parameter is relative to the size of the largest group
            least = -1 / model.before.max()
            parameter = special.logit((dependence.correlation.reported(parameter) - least) / (1 - least))
        return _possible(model.whitening(parameter))


def _possible(whitening: Whitening | None) -> Whitening:
    if whitening is None:
        detail = "No rows can have the fitted correlation in groups as large, or at positions as near, as these."
        raise Problem("invalid_data", detail)
    return whitening
