"""The parameters of a residual structure as they are reported, and their Wald limits as nlme makes them."""

import numpy as np
from scipy import special

from tildefit.models.fit import Fit
from tildefit.models.nesting import ends_at_zero
from tildefit.numerics import Floats, row_lengths


def residual_labels(fit: Fit) -> list[dict[str, str]]:
    """The variance function's, and last the correlation's."""
    if not (dependence := fit.sample.dependence):
        return []
    spread, labels = dependence.spread, []
    if spread:
        labels = [{"parameter": "variance", "level": level} for level in spread.levels[1:]] or [
            {"parameter": "variance"}
        ]
    return labels + [{"parameter": "correlation"}] * bool(dependence.correlation)


def residual_values(fit: Fit, parameters: Floats | None = None) -> Floats:
    """From parameters on the scales on which they are fitted, by default the fit's own."""
    if not (fit.residual and (dependence := fit.sample.dependence)):
        return np.zeros(0)
    parameters = fit.residual.parameters if parameters is None else parameters
    values = np.exp(parameters) if dependence.spread and dependence.spread.levels else parameters.copy()
    if model := dependence.correlation:
        values[-1] = 0.0 if abs(model.between_neighbours(parameters[-1])) < 1e-7 else model.reported(parameters[-1])
    return values


def residual_limits(fit: Fit, reach: Floats) -> Floats:
    """`reach` is the two limits of a standard normal."""
    if not fit.residual:
        return np.zeros((0, 2))
    errors = row_lengths(fit.residual.errors)
    limits = np.column_stack([residual_values(fit, fit.residual.parameters + side * errors) for side in reach])
    if not fit.spec.correlation:
        return limits
    if fit.spec.correlation.kind == "car1":  # nlme works on the logit of the coefficient
        rate = np.exp(-fit.residual.parameters[-1])
        limits[-1] = special.expit(-np.log(np.expm1(rate)) - reach * errors[-1] * rate / np.expm1(-rate))
    if ends_at_zero(fit) and not residual_values(fit)[-1]:
        limits[-1] = np.nan
    return limits


def log_sigma_errors(fit: Fit) -> Floats:
    """Independent errors of one standard deviation. Sigma is where the variance function is 1."""
    if not (fit.residual and fit.sample.dependence):
        assert fit.random
        return fit.random.shape_errors / 2
    spread = fit.sample.dependence.spread
    return fit.residual.scale_errors / 2 - (spread.centre @ fit.residual.errors[: len(spread.centre)] if spread else 0)
