"""The warnings of a summary: what a caller should know before using the numbers."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from tildefit.analyses import remedies
from tildefit.analyses.components import variance_notices
from tildefit.errors import listing
from tildefit.models.fit import Fit
from tildefit_schemas.summary import Notice

_NOTABLE_DISPERSION = 1.25


def notices(fit: Fit) -> list[Notice]:
    found = [*_about_rows(fit), *_about_coefficients(fit), *variance_notices(fit), *_about_spread(fit)]
    return [*found, *filter(None, [overdispersion(fit)])]


def _about_rows(fit: Fit) -> Iterator[Notice]:
    seen, outcome = fit.sample.observations, fit.sample.outcome
    for remark in dict.fromkeys(fit.sample.remarks):
        yield Notice(code="formula", message=remark)
    if seen.dropped:
        cause = f"a missing value in {listing(seen.missing)}" if seen.missing else "a weight of zero"
        either = " or a weight of zero" if seen.missing and fit.spec.weights else ""
        message = f"{seen.dropped} of {seen.dropped + seen.used} rows were left out, for {cause}{either}."
        yield Notice(code="rows_dropped", message=message)
    if fit.family.name == "binomial" and outcome.trials is not None:
        successes = outcome.y * outcome.trials
        if np.abs(successes - np.rint(successes)).max() > 1e-3:
            yield Notice(
                code="fractional_successes",
                message="Some numbers of successes are not whole, so the binomial likelihood is only nominal. "
                "Weights on a binomial response are numbers of trials, unless `weights_kind` says otherwise.",
                try_model=None if fit.sample.frame.random else remedies.changed(fit, family="quasibinomial"),
            )


def _about_coefficients(fit: Fit) -> Iterator[Notice]:
    names = fit.plan.fixed.names
    if aliased := [name for name, status in zip(names, fit.statuses, strict=True) if status == "aliased"]:
        yield Notice(
            code="aliased",
            message=f"{listing(aliased)} cannot be estimated: each is empty, or is a combination of the columns "
            "before it. The other coefficients are those of the model without them.",
        )
    if separated := [name for name, status in zip(names, fit.statuses, strict=True) if status == "separated"]:
        yield Notice(
            code="separation",
            message=f"The predictors fit {int(np.isinf(fit.linear).sum())} rows perfectly, so {listing(separated)} "
            "have no finite estimate. The other coefficients are exact.",
            try_model=remedies.for_separation(fit),
        )


def _about_spread(fit: Fit) -> Iterator[Notice]:
    family = fit.family
    if family.shape_kind == "dispersion" and not family.shape > 0:
        cause = "to within rounding" if family.shape == 0 else "with as many coefficients as rows"
        message = f"The model fits every row exactly, {cause}, so nothing can be tested."
        yield Notice(code="perfect_fit", message=message)
    if family.shape_kind == "theta" and fit.statistics.theta is None:
        yield Notice(
            code="no_overdispersion",
            message="The counts vary no more than Poisson counts do, so theta is infinite and this is the Poisson fit.",
            try_model=remedies.changed(fit, family="poisson"),
        )


def overdispersion(fit: Fit) -> Notice | None:
    outcome, family, df = (
        fit.sample.outcome,
        fit.family,
        fit.random.residual_df if fit.random else fit.statistics.df_residual,
    )
    if family.shape_kind or outcome.classes or fit.spec.weights_kind == "sampling" or not df or df < 1:
        return None
    if (ratio := fit.pearson / df) < _NOTABLE_DISPERSION or special.chdtrc(df, fit.pearson) > 0.01:
        return None
    if family.measures == "shares" and outcome.trials is None:
        return None
    return Notice(
        code="overdispersion",
        message=f"The response varies {ratio:.3g} times as much as a {family.name} one would, so model-based "
        f"standard errors are too small, by a factor of about {np.sqrt(ratio):.2g}.",
        try_model=remedies.for_overdispersion(fit),
    )
