"""How well a mixed model fits, and how its variance divides (Nakagawa, Johnson and Schielzeth 2017)."""

import numpy as np

from tildefit.models.families import Family, NegativeBinomial
from tildefit.models.fit import likelihood_statistics
from tildefit.models.misfit import measure_misfit
from tildefit.models.mixed.effects import RandomEffects
from tildefit.models.outcome import Outcome
from tildefit.models.sample import Sample
from tildefit.numerics import Floats
from tildefit_schemas.summary import Statistics


def measure(
    sample: Sample, family: Family, effects: RandomEffects, value: float, rank: int, fixed: Floats, linear: Floats
) -> tuple[Statistics, float]:
    """Also gives Pearson's statistic. `value` is minus twice the log-likelihood; `fixed` is the fixed effects' part."""
    outcome, spec = sample.outcome, sample.spec
    misfit = measure_misfit(family, outcome, linear)
    count = rank + len(effects.arrangement.structure.blocks.rows) + bool(family.shape_kind)
    kind = "laplace" if (spec.quadrature_points or 1) == 1 else "quadrature"
    measures: dict[str, object] = {
        **likelihood_statistics(-value / 2, count, outcome.count),
        "likelihood_kind": kind if not family.is_linear else "restricted" if spec.method == "reml" else "exact",
        "df_residual": outcome.count - count,
        "deviance": None if family.is_linear else misfit.deviance,
        "dispersion": family.dispersion,
        "sigma": np.sqrt(family.dispersion) if family.name == "gaussian" else None,
        "theta": family.shape
        if family.shape_kind == "theta" and family.shape != NegativeBinomial.POISSON_THETA
        else None,
        "accuracy": misfit.accuracy,
        "residual_quantiles": misfit.quantiles,
    }
    if len(fixed) == len(outcome):  # separated rows have no finite variance
        between = sum(float(np.vdot(term.covariance, term.squares)) for term in effects.terms)
        unexplained = between + residual_variance(family, outcome)
        centred = np.square(fixed - _average(fixed, outcome))
        explained = _average(centred, outcome) * outcome.count / (outcome.count - 1)
        measures |= {
            "icc": between / unexplained,
            "marginal_r_squared": explained / (explained + unexplained),
            "conditional_r_squared": (explained + between) / (explained + unexplained),
        }
    return Statistics.model_validate(measures), misfit.pearson


def residual_variance(family: Family, outcome: Outcome) -> float:
    """Of one observation, or one trial, on the scale of the linear predictor."""
    if family.measures == "shares" and family.link.latent_variance:
        return family.link.latent_variance
    dispersion = family.dispersion
    if outcome.precision is not None and family.name == "gaussian":  # elsewhere a weight multiplies a log-density
        dispersion *= _average(1 / outcome.precision, outcome)
    if family.is_linear:
        return dispersion
    by_delta_method = dispersion / family.information(family.link.inverse(family.link.of(np.array([outcome.average]))))
    return float(np.log1p(by_delta_method[0]) if family.link.name == "log" else by_delta_method[0])


def _average(values: Floats, outcome: Outcome) -> float:
    return float(values.sum() if outcome.repeats is None else values @ outcome.repeats) / outcome.count
