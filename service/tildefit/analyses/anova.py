"""Tests of whole terms, as R's `anova`, car, lmerTest and nlme make them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Literal

import numpy as np

from tildefit.analyses.combinations import joint_test, triangular_root, wald_statistic
from tildefit.analyses.term_contrasts import (
    Adjuster,
    Coded,
    Contrasts,
    Question,
    plain_numbers,
    questions,
    yates_contrasts,
)
from tildefit.design.layout import INTERCEPT
from tildefit.errors import Problem
from tildefit.models.basis import find_basis
from tildefit.models.fit import Fit
from tildefit.models.refits import deviance_with
from tildefit_schemas.inference import Anova, AnovaOptions, Distribution, Residual, TermStatus, TermTest

Test = Literal["wald", "likelihood_ratio"]


def run(fit: Fit, options: AnovaOptions) -> Anova:
    test, distribution = _choose_test(fit, options)
    kind, coding = options.type, options.coding if options.type == 3 else None
    if test == "wald" and fit.spec.df_method in ("satterthwaite", "kenward_roger"):
        rows = list(_mixed_tests(fit, kind, coding == "sum"))
        coding = coding and "sum"
    else:
        coded = Coded.of(fit, "sum" if coding == "sum" else None)
        rows = list((_wald_tests if test == "wald" else _deviance_tests)(coded, kind, distribution))
        fit = coded.fit
    omitted = [row.term for row in rows if not row.df and kind == 1 and _is_least_squares(fit)]
    measures = fit.statistics
    return Anova(
        type=kind,
        test=test,
        distribution=distribution,
        coding=coding,
        rows=[row for row in rows if row.term not in (INTERCEPT, *omitted)],
        omitted=omitted,
        intercept=next((row for row in rows if row.term == INTERCEPT), None),
        residual=None
        if fit.random
        else Residual(df=measures.df_residual, sum_sq=fit.pearson, deviance=measures.deviance),
    )


def _is_robust(fit: Fit) -> bool:
    return bool(fit.spec.standard_errors and fit.spec.standard_errors.kind != "model")


def _is_least_squares(fit: Fit) -> bool:
    return fit.family.is_linear and not fit.random and not _is_robust(fit)


def _choose_test(fit: Fit, options: AnovaOptions) -> tuple[Test, Distribution]:
    family, wald_only = fit.family, _is_robust(fit) or fit.spec.method == "firth"
    if options.test == "likelihood_ratio":
        if wald_only:
            cause = "take no account of robust errors" if _is_robust(fit) else "do not suit Firth's penalty"
            raise Problem("invalid_model", f"Likelihood-ratio tests {cause}. Use the test `wald`.")
        return "likelihood_ratio", "chi_square"
    if family.is_linear:
        return "wald", "chi_square" if fit.spec.df_method == "asymptotic" else "f"
    if options.test == "wald" or fit.random:
        return "wald", "chi_square"
    has_dispersion = family.shape_kind == "dispersion"
    if wald_only:
        return "wald", "f" if has_dispersion else "chi_square"
    # For gamma and inverse Gaussian models, car gives F, but the sequential table gives χ².
    takes_f = options.type != 1 or family.name == "gaussian" or not family.has_likelihood
    return "likelihood_ratio", "f" if has_dispersion and takes_f else "chi_square"


def _wald_tests(coded: Coded, kind: int, distribution: Distribution) -> Iterator[TermTest]:
    fit, root = coded.fit, coded.fit.information_root
    if _is_robust(fit) and triangular_root(fit.root[root.any(axis=1)]) is not None:
        root = fit.root
    adjuster = Adjuster(coded, root, kept_only=kind != 3 and not _is_least_squares(fit))
    for question in questions(coded.plan.fixed, kind):
        yield _wald_test(fit, question, adjuster.contrasts(question), distribution)


def _mixed_tests(fit: Fit, kind: int, sum_coded: bool) -> Iterator[TermTest]:
    """lmerTest's hypotheses are those of the unweighted fixed design, whatever the random effects.

    Satterthwaite's degrees of freedom depend on how a hypothesis is written, so each is written as it is there.
    """
    several_terms = len(fit.plan.fixed.spans) > 1
    if kind == 3 and several_terms:
        if fit.plan.fixed.intercept:
            yield next(_wald_tests(Coded.of(fit, "sum"), 3, "f"))
        coded = Coded.of(fit, "treatment")
        yield from (_wald_test(coded.fit, *pair, "f") for pair in yates_contrasts(coded))
        return
    coded = Coded.of(fit, "sum" if sum_coded else None)
    basis = find_basis(coded.fit.sample.frame.design, fit.sample.outcome.repeats)
    adjuster = Adjuster(coded, basis.to_model(basis.root), kept_only=kind != 3)
    for question in questions(coded.plan.fixed, kind, plain_numbers(fit.plan)):
        contrasts = adjuster.contrasts(question)
        if kind == 2 and several_terms and not question.left_out:
            contrasts = contrasts._replace(rows=coded.mix[np.intersect1d(question.own, fit.kept)])
        yield _wald_test(coded.fit, question, contrasts, "f")


def _wald_test(fit: Fit, question: Question, contrasts: Contrasts, distribution: Distribution) -> TermTest:
    df, rows = contrasts
    if not df or rows is None:
        return TermTest(term=question.term, status="separated" if df else "aliased", df=df)
    estimates = rows @ fit.coefficients
    chi_square, degrees = wald_statistic(estimates, rows @ fit.root), (np.inf, 1.0)
    if distribution == "f" and np.isfinite(chi_square):
        # nlme tests a term in its own stratum, whichever terms it is adjusted for.
        own = np.eye(len(fit.coefficients))[question.own] if fit.spec.df_method == "between_within" else rows
        degrees = fit.degrees.joint(own)
    found = joint_test(chi_square, df, *degrees)
    sum_sq = None
    if fit.family.is_linear and not _is_robust(fit):
        sum_sq = wald_statistic(estimates, rows @ fit.information_root)
    status = _status(question, df, found.p_value)
    return TermTest(term=question.term, status=status, df=df, sum_sq=sum_sq, **found._asdict())


def _deviance_tests(coded: Coded, kind: int, distribution: Distribution) -> Iterator[TermTest]:
    fit, frame = coded.fit, coded.frame
    dispersion = 1.0 if fit.random else fit.family.dispersion or np.nan

    @cache
    def without(columns: frozenset[int]) -> tuple[float, int]:
        if not columns and not fit.random and fit.statistics.deviance is not None:
            return fit.statistics.deviance, len(fit.kept)
        design = frame.design.select([column for column in range(frame.design.width) if column not in columns])
        try:
            return deviance_with(fit, replace(frame, design=design))
        except Problem as problem:
            if problem.code != "not_converged":
                raise
            return np.nan, find_basis(design, None).rank

    for question in questions(coded.plan.fixed, kind):
        if question.term == INTERCEPT:
            continue
        larger, rank = without(frozenset(question.left_out))
        smaller, lower_rank = without(frozenset([*question.own, *question.left_out]))
        if not (df := rank - lower_rank):
            yield TermTest(term=question.term, status="aliased", df=0, deviance=0, statistic=0 if kind == 1 else None)
            continue
        gain = float(np.maximum(smaller - larger, 0))
        den_df = fit.statistics.df_residual if distribution == "f" else None
        found = joint_test(gain / dispersion, df, np.inf if den_df is None else den_df)
        if kind == 1 and distribution == "chi_square":  # R's sequential table shows the deviance, unscaled
            found = found._replace(statistic=gain)
        status = "not_converged" if np.isnan(gain) else _status(question, df, found.p_value)
        yield TermTest(term=question.term, status=status, df=df, deviance=gain, **found._asdict())


def _status(question: Question, df: int, p_value: float) -> TermStatus:
    return "undefined" if np.isnan(p_value) else "partly_aliased" if df < len(question.own) else "ok"
