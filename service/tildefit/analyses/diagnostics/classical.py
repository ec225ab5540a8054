"""Tests on residuals whose distribution is known from theory."""

import numpy as np
from scipy import special, stats

from tildefit.analyses.diagnostics.evidence import Evidence, choose_rows, need
from tildefit.models.basis import find_basis
from tildefit.numerics import Floats
from tildefit_schemas.diagnostics import Test

_MOST_FOR_SHAPIRO = 5_000


def shapiro_wilk(evidence: Evidence) -> Test:
    need(evidence.family.name == "gaussian", "Only a Gaussian model's residuals should be normal.")
    residuals = evidence.varying.pearson
    need(len(residuals) >= 3 and np.ptp(residuals) > 0, "It needs three residuals that are not all the same.")
    chosen = residuals[choose_rows(len(residuals), _MOST_FOR_SHAPIRO, evidence.rng())]
    statistic, p_value = stats.shapiro(chosen / np.abs(residuals).max())
    return Test(statistic=statistic, p_value=p_value, sampled_rows=len(chosen) if len(chosen) < len(evidence) else None)


def breusch_pagan(evidence: Evidence) -> Test:
    """Koenker's form: the rows times the R² of the squared residuals on the design."""
    need(evidence.family.name == "gaussian", "Only a Gaussian model's variance should be constant.")
    need(len(evidence.fit.kept) > 1, "The model has no predictor for the variance to change with.")
    squares = np.square(evidence.varying.normalized)
    squares -= squares.mean()
    need(squares @ squares > 1e-20 * len(squares), "Every residual has the same size.")
    basis = find_basis(evidence.varying.fit.sample.frame.design, None)
    explained = basis.design.transposed_times(squares) @ basis.root
    statistic, df = len(squares) * (explained @ explained) / (squares @ squares), basis.rank - 1
    return Test(statistic=statistic, df=df, p_value=special.chdtrc(df, statistic))


def reset(evidence: Evidence) -> Test:
    """Ramsey's F test of the squares and cubes of the fitted values. As in lmtest, aliased columns count."""
    fit = evidence.fit
    need(fit.family.is_linear and not fit.random, "It is for linear models without random effects.")
    need(not fit.residual, "It is for linear models without a residual structure.")
    need(len(fit.kept) > fit.plan.fixed.intercept, "The model has no predictor.")
    need((df := len(evidence) - len(fit.coefficients) - 2) > 0, "There are too few rows for two more coefficients.")
    residuals, roots = evidence.varying.pearson, np.sqrt(evidence.weights)
    fitted = fit.sample.frame.design.times(fit.coefficients)
    fitted -= fitted.mean() * fit.plan.fixed.intercept
    fitted /= max(np.abs(fitted).max(), 1e-9 * np.abs(evidence.response).max())
    added: list[Floats] = []
    for power in (fitted * fitted, fitted * fitted * fitted):
        left = evidence.projection.remainder(power) * roots
        for earlier in added:
            left -= earlier * (earlier @ left)
        if (length := np.linalg.norm(left)) > 1e-7 * max(np.linalg.norm(power * roots), 1e-3 * roots.min()):
            added.append(left / length)
    gain = sum(float(column @ residuals) ** 2 for column in added)
    rest = residuals - sum(column * (column @ residuals) for column in added)
    statistic = gain / 2 / (rest @ rest / df)
    return Test(statistic=statistic, df=2, den_df=df, p_value=special.fdtrc(2, df, statistic))


def pearson_dispersion(evidence: Evidence) -> Test:
    fit, family, df = evidence.fit, evidence.family, evidence.fit.statistics.df_residual
    need(not family.is_linear, "A linear model's dispersion is its residual variance, `sigma` squared.")
    need(fit.spec.method != "pql", "A fit by `pql` estimates its dispersion, as `sigma` squared.")
    need(not evidence.outcome.levels, "Levels cannot vary more than their probabilities allow.")
    need(not evidence.outcome.classes, "A binary response cannot vary more than its mean allows.")
    need(df and df > 0, "The model has as many parameters as rows.")
    assert df
    if not family.is_glm:  # where it is far from χ²
        residuals = evidence.varying.pearson
        return Test(statistic=residuals @ residuals / df, df=df, p_value=None)
    is_known = family.shape_kind != "dispersion" and fit.spec.weights_kind != "sampling"
    return Test(statistic=fit.pearson / df, df=df, p_value=special.chdtrc(df, fit.pearson) if is_known else None)
