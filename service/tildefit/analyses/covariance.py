"""The covariance of the coefficients."""

import numpy as np

from tildefit.analyses.reply import require_room
from tildefit.analyses.views import as_reported, reported_names
from tildefit.models.fit import Fit
from tildefit_schemas.matrices import Covariance, NoOptions


def run(fit: Fit, options: NoOptions) -> Covariance:
    names, fit = reported_names(fit), as_reported(fit)
    width, known = len(fit.coefficients), fit.estimated
    require_room(2 * width**2, "The model has too many columns for it.")
    values = np.full((width, width), np.nan)
    values[np.ix_(known, known)] = fit.root[known] @ fit.root[known].T
    errors = np.sqrt(values.diagonal())
    correlation = (values / np.outer(errors, errors)).clip(-1, 1)
    np.fill_diagonal(correlation, errors / errors)
    return Covariance.model_construct(terms=names, values=values.tolist(), correlation=correlation.tolist())
