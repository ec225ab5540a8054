"""Confidence intervals for the coefficients, the random effects' standard deviations and correlations, and sigma."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from scipy import special
from scipy.linalg import block_diag

from tildefit.analyses.combinations import critical_value, of_coefficients
from tildefit.analyses.components import random_terms
from tildefit.analyses.summary import ratio_name
from tildefit.errors import Problem
from tildefit.models.bootstrap import bootstrap
from tildefit.models.fit import Fit
from tildefit.models.mixed.profiles import Profiles, Quantity
from tildefit.models.profiles import Profile, coefficient_profile, profile_limit
from tildefit.numerics import Floats, Ints
from tildefit_schemas.intervals import IntervalOptions, Intervals


@dataclass(frozen=True)
class _Parameters:
    """The order of every array here: coefficients, standard deviations, correlations, sigma."""

    fit: Fit
    labels: list[dict[str, str]]
    pairs: Ints
    """The two effects of each correlation."""

    @classmethod
    def of(cls, fit: Fit) -> "_Parameters":
        effects: list[dict[str, str]] = []
        pairs: list[tuple[int, int]] = []
        for term, names, _ in random_terms(fit):
            pairs += combinations(range(len(effects), len(effects) + len(names)), 2)
            effects += [{"group": term.group, "term": name} for name in names]
        correlations = [effects[one] | {"other": effects[other]["term"]} for one, other in pairs]
        labels = [*({"term": name} for name in fit.plan.fixed.names), *effects, *correlations, {}]
        return cls(fit, labels, np.array(pairs, np.intp).reshape(-1, 2))

    def values(self, coefficients: Floats, covariance: Floats, variance: float) -> Floats:
        deviations = np.sqrt(covariance.diagonal())
        correlations = (covariance[*self.pairs.T] / deviations[self.pairs].prod(axis=1)).clip(-1, 1)
        return np.concatenate([coefficients, deviations, correlations, [np.sqrt(variance)]])

    def split(self, values: Any) -> list[Any]:
        width, end = len(self.fit.coefficients), -1 - len(self.pairs)
        return [values[:width], values[width:end], values[end:-1], values[-1:]]


def run(fit: Fit, options: IntervalOptions) -> Intervals:
    if options.method != "wald" and fit.spec.standard_errors and fit.spec.standard_errors.kind != "model":
        detail = f"The {options.method} method trusts the model's own variance, which robust errors do not."
        raise Problem("invalid_model", f'{detail} Set `method` to "wald".')
    parameters, level = _Parameters.of(fit), fit.spec.confidence_level
    known = [np.where(term.known, term.covariance, np.nan) for _, _, term in random_terms(fit)]
    covariance = block_diag(np.zeros((0, 0)), *known)
    estimates = parameters.values(of_coefficients(fit).estimate, covariance, fit.family.dispersion)
    echo: dict[str, Any] = {}
    if options.method == "bootstrap":
        limits, made = _percentiles(parameters, options)
        echo = {"count": options.count, "seed": options.seed, "failed": options.count - made}
    else:
        limits = _wald(parameters, estimates, covariance)
        if options.method == "profile" and (fit.random or not fit.family.is_linear) and fit.family.shape > 0:
            (_mixed_profiles if fit.random else _fixed_profiles)(parameters, estimates, limits)
    table = np.column_stack([estimates, np.where(np.isnan(estimates)[:, None], np.nan, limits)])
    keys = ("estimate", "conf_low", "conf_high")
    rows: list[dict[str, Any]] = [
        labels | dict(zip(keys, line, strict=True))
        for labels, line in zip(parameters.labels, table.tolist(), strict=True)
    ]
    coefficients, deviations, correlations, (sigma,) = parameters.split(rows)
    if ratio := ratio_name(fit):
        for row in coefficients:
            row[ratio] = {key: np.exp(row[key]) for key in keys}
    return Intervals(
        method=options.method,
        confidence_level=level,
        coefficients=coefficients,
        variance_components=deviations,
        random_correlations=correlations,
        sigma=sigma if fit.family.name == "gaussian" else None,
        **echo,
    )


def _wald(parameters: _Parameters, estimates: Floats, covariance: Floats) -> Floats:
    """Standard deviations on the log scale, and correlations on Fisher's. For `lm` each interval is exact."""
    fit, limits = parameters.fit, np.full((len(estimates), 2), np.nan)
    level, (coefficients, deviations, correlations, sigma) = fit.spec.confidence_level, parameters.split(limits)
    coefficients[:] = np.transpose(of_coefficients(fit).interval(level))
    if not fit.random:
        df = fit.statistics.df_residual or np.nan
        sigma[:] = estimates[-1] * np.sqrt(df / special.chdtri(df, [(1 - level) / 2, (1 + level) / 2]))
        return limits
    reach = critical_value(level, np.inf) * np.array([-1, 1])
    _, sizes, values, _ = parameters.split(estimates)
    errors = np.array([block_diag(*parts) for parts in zip(*(term.errors for term in fit.random.terms), strict=True)])
    errors = errors.reshape(-1, *covariance.shape) / sizes / sizes[:, None]
    of_logs = errors.diagonal(axis1=1, axis2=2) / 2
    deviations[:] = sizes[:, None] * np.exp(np.linalg.norm(of_logs, axis=0)[:, None] * reach)
    of_correlations = errors[:, *parameters.pairs.T] - values * of_logs[:, parameters.pairs].sum(axis=2)
    spread = np.linalg.norm(of_correlations, axis=0) / np.where(np.abs(values) < 1 - 1e-9, 1 - values**2, np.nan)
    correlations[:] = np.tanh(np.arctanh(values)[:, None] + spread[:, None] * reach)
    sigma[:] = estimates[-1] * np.exp(np.linalg.norm(fit.random.shape_errors) / 2 * reach)
    return limits


def _both_limits(fit: Fit, found: tuple[Profile, float, float], low: float = -np.inf, high: float = np.inf) -> Floats:
    (profile, estimate, error), cutoff = found, float(critical_value(fit.spec.confidence_level, np.inf))
    return np.array(
        [profile_limit(profile, estimate, side * error, cutoff, end) for side, end in ((-1, low), (1, high))]
    )


def _fixed_profiles(parameters: _Parameters, estimates: Floats, limits: Floats) -> None:
    fit, errors = parameters.fit, of_coefficients(parameters.fit).std_error
    for column in fit.estimated.tolist():
        limits[column] = _both_limits(fit, (coefficient_profile(fit, column), estimates[column], errors[column]))


def _mixed_profiles(parameters: _Parameters, estimates: Floats, limits: Floats) -> None:
    fit, profiles = parameters.fit, Profiles(parameters.fit)
    coefficients, deviations, correlations, sigma = parameters.split(limits)
    _, sizes, values, _ = parameters.split(estimates)

    def find(quantity: Quantity, low: float = -np.inf, high: float = np.inf) -> Floats:
        return _both_limits(fit, profiles.of(quantity), low, high)

    for column in fit.estimated.tolist():
        coefficients[column] = find(profiles.coefficient(column))
    for effect in np.flatnonzero(np.isfinite(sizes)).tolist():
        deviations[effect] = find(profiles.std_dev(effect), low=0)
    for place in np.flatnonzero(np.isfinite(values)):
        pair = parameters.pairs[place]
        # Where a variance may be zero, its correlations may be anything.
        is_free = (deviations[pair, 0] == 0).any()
        correlations[place] = (-1, 1) if is_free else find(profiles.correlation(*pair), -1.5, 1.5).clip(-1, 1)
    if fit.family.name == "gaussian":
        sigma[:] = np.exp(find(profiles.log_sigma()))


def _percentiles(parameters: _Parameters, options: IntervalOptions) -> tuple[Floats, int]:
    """Also gives the number of refits that succeeded. A limit needs all but a fraction of its tail's worth."""
    tail, draws = (
        (1 - parameters.fit.spec.confidence_level) / 2,
        np.full((options.count, len(parameters.labels)), np.nan),
    )
    made = 0
    for made, (peak,) in enumerate(bootstrap([parameters.fit], options.count, options.seed), 1):
        draws[made - 1] = parameters.values(peak.coefficients, peak.covariance, peak.shape)
    limits = np.full((draws.shape[1], 2), np.nan)
    # A correlation that is undefined, since a variance is zero, may be anything.
    _, _, correlations, _ = parameters.split(draws[:made].T)
    correlations[np.isnan(correlations)] = np.resize([-1.0, 1.0], np.isnan(correlations).sum())
    for line, values in zip(limits, draws.T, strict=True):
        if np.isnan(values).mean() <= tail / 2:
            line[:] = np.nanquantile(values, [tail, 1 - tail], method="weibull")
    return limits, made
