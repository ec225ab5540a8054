"""Penalized quasi-likelihood: linear mixed models of a working response (Breslow and Clayton 1993)."""

from dataclasses import replace

import numpy as np

from tildefit.errors import Problem
from tildefit.models.families import FAMILIES
from tildefit.models.fit import Fit
from tildefit.models.glm import solve_glm
from tildefit.models.links import LINKS
from tildefit.models.misfit import measure_misfit
from tildefit.models.mixed.gaussian import fit_gaussian
from tildefit.models.mixed.terms import arrange, unidentified
from tildefit.models.outcome import Outcome
from tildefit.models.sample import Sample
from tildefit.progress import listening, report
from tildefit_schemas.summary import Statistics

_MOST_ROUNDS = 100


def fit_pql(sample: Sample) -> Fit:
    outcome, family, arrangement = sample.outcome, sample.family, arrange(sample)
    linear, change = solve_glm(sample.frame, outcome, family).linear, np.inf
    if np.isinf(linear).any():
        raise unidentified(
            "The fixed effects predict some rows perfectly, which `pql` cannot fit. Merge or drop such levels."
        )
    for rounds in range(1, _MOST_ROUNDS):
        mean = family.link.inverse(linear)
        weights = family.information(mean) * (1 if outcome.precision is None else outcome.precision)
        working = Outcome(linear + family.residuals(outcome.y, mean) / mean.slope, weights, outcome.repeats)
        if not (np.isfinite(working.y).all() and weights.min() > 0):
            break
        with listening(None):
            fit = fit_gaussian(
                replace(sample, family=FAMILIES["gaussian"](LINKS["identity"]), outcome=working), arrangement
            )
        report("iterations", rounds)
        before, change = (
            change,
            np.sqrt(working.total(np.square(fit.linear - linear)) / fit.family.shape / outcome.count),
        )
        if change < 1e-7 or before / 1.1 < change < 1e-5:
            return _in_terms_of_the_response(sample, fit, rounds)
        linear = fit.linear if change < before else (linear + fit.linear) / 2
    raise Problem("not_converged", "Penalized quasi-likelihood did not settle. Try a simpler model, or `ml`.")


def _in_terms_of_the_response(sample: Sample, working: Fit, rounds: int) -> Fit:
    """The scale is estimated for every family, and there is no likelihood."""
    family = sample.family.with_shape(working.family.shape) if sample.family.shape_kind else sample.family
    misfit = measure_misfit(family, sample.outcome, working.linear)
    statistics = Statistics(
        **working.statistics.model_dump(
            include={"df_residual", "sigma", "dispersion", "icc", "marginal_r_squared", "conditional_r_squared"}
        ),
        accuracy=misfit.accuracy,
        residual_quantiles=misfit.quantiles,
    )
    return replace(working, sample=sample, family=family, statistics=statistics, iterations=rounds)
