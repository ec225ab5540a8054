"""Faults in the distribution of counts."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from tildefit.analyses import notices
from tildefit.analyses.diagnostics.evidence import Evidence
from tildefit.analyses.diagnostics.findings.editing import is_whole, other_columns, with_family, with_intercepts
from tildefit.analyses.diagnostics.findings.fault import CHANCE, SEARCHED_ROWS, Fault, Remedy
from tildefit.analyses.diagnostics.findings.variance import spread_by_mean
from tildefit.data.columns import Categories, as_categories
from tildefit.design.groups import find_groups
from tildefit.errors import quote
from tildefit.formula.syntax import Name, quote_name
from tildefit.numerics import Floats

_CRITICAL = -special.ndtri(CHANCE)
_ZERO_RATIO, _ZERO_SHARE = 1.1, 0.02
"""Zeros matter at this multiple of their expected number, if the excess is also this share of the rows."""
_IMPOSSIBLE_SHARE = 0.01
_LARGEST_TYPICAL_COUNT = 200
"""Whole numbers above it are more often prices or rounded measurements."""


def overdispersion(evidence: Evidence) -> Fault | None:
    if not (notice := notices.overdispersion(evidence.fit)):
        return None
    # Pearson's statistic is far from χ² where counts are small, so a score test must agree (Dean 1992).
    family, mean, precision = evidence.family, evidence.mean, evidence.precision
    variance, (slope, bend) = family.variance(mean), family.variance_slopes(mean)
    excess = np.square(evidence.pearson) - (1 - evidence.leverage) - slope * evidence.response / variance
    weights = np.minimum(precision * variance, 1)
    if not weights @ excess > _CRITICAL * np.sqrt(np.sum(weights**2 * (2 + bend / precision))):
        return None
    return Fault(notice.message, list(_wider_models(evidence)))


def _wider_models(evidence: Evidence) -> Iterator[Remedy]:
    fit, link, counts = evidence.fit, evidence.fit.spec.link, evidence.family.measures == "counts"
    if counts:
        yield Remedy(with_family(fit, "negative_binomial", link), "A negative binomial family estimates the excess.")
    if not fit.random:
        quasi = with_family(fit, "quasipoisson" if counts else "quasibinomial", link)
        yield Remedy(quasi, "A quasi family widens the errors to match.")
    elif not counts and (rows := _row_grouping(evidence)):
        yield Remedy(with_intercepts(fit, rows), "A random intercept for each row takes up the excess.")


def _row_grouping(evidence: Evidence) -> str | None:
    """A grouping with a level for each row: one column of labels, or else the fewest columns that make one."""
    labels: dict[str, Categories] = {}
    measured: dict[str, Categories] = {}
    for name, column in other_columns(evidence):
        if column.missing() is None and (isinstance(column, Categories) or is_whole(column.values)):
            labels[name] = as_categories(column)
        elif column.missing() is None and not measured:
            measured[name] = as_categories(column)
    for columns in (labels, labels | measured):
        chosen, cells = list[str](), 1
        for name in sorted(columns, key=lambda name: -len(columns[name].levels)):
            if (found := len(find_groups([columns[one] for one in (*chosen, name)])[0])) > cells:
                chosen, cells = [*chosen, name], found
            if cells >= 0.9 * len(evidence):
                return ":".join(map(quote_name, chosen))
    return None


def zero_inflation(evidence: Evidence) -> Fault | None:
    fit, family, outcome = evidence.fit, evidence.family, evidence.outcome
    if family.measures == "amounts" or outcome.classes or not family.has_likelihood:
        return None
    if (observed := int(np.sum(outcome.y == 0))) < _ZERO_SHARE * len(outcome):
        return None
    chances = _chances_of_zero(evidence)
    expected, error = chances.sum(), np.sqrt(chances @ (1 - chances))
    matters = observed >= _ZERO_RATIO * expected and observed - expected >= _ZERO_SHARE * len(outcome)
    if not matters or observed - 0.5 - expected < _CRITICAL * error or special.pdtrc(observed - 1, expected) > 0.2:
        return None
    remedies = []
    if family.name == "poisson":
        wider = with_family(fit, "negative_binomial", fit.spec.link)
        remedies.append(Remedy(wider, "A negative binomial family expects more zeros."))
    elif family.name == "binomial" and (rows := _row_grouping(evidence)):
        remedies.append(Remedy(with_intercepts(fit, rows), "A random intercept for each row allows more zeros."))
    return Fault(
        f"There are {observed:,} zeros where the model expects about {expected:,.0f}, so it understates the chance of "
        "a zero, and its coefficients may mix what makes a zero with what makes a count large.",
        remedies,
    )


def _chances_of_zero(evidence: Evidence) -> Floats:
    family, linear, zeros = evidence.family, evidence.fit.linear, np.zeros(len(evidence))

    def at(linear: Floats) -> Floats:
        return np.exp(-family.deviances(zeros, family.link.inverse(linear)) * trials / 2)

    trials = 1.0 if evidence.outcome.trials is None else evidence.outcome.trials
    if not evidence.fit.random:
        return at(linear)
    # Modes vary less than the effects do and would expect too few zeros, so their errors are averaged over.
    variance = evidence.leverage / evidence.weights
    centre, reach = linear - family.link.bend(evidence.mean) * variance / 2, np.sqrt(3 * variance)
    averaged = (at(centre - reach) + 4 * at(centre) + at(centre + reach)) / 6
    return np.where(averaged <= 1, averaged, at(linear))


def counts_as_gaussian(evidence: Evidence) -> Fault | None:
    fit, y, response = evidence.fit, evidence.outcome.y, evidence.fit.plan.formula.response
    if fit.family.name != "gaussian" or not isinstance(response, Name):
        return None
    if y.min() < 0 or y.max() < 2 or not is_whole(y) or np.median(y) > _LARGEST_TYPICAL_COUNT:
        return None
    evidence = evidence.thinned(SEARCHED_ROWS)
    below = special.ndtr(-evidence.fitted / np.sqrt(evidence.dispersion / evidence.precision))
    rounded_below = special.ndtr(-(evidence.fitted + 0.5) / np.sqrt(evidence.dispersion / evidence.precision))
    is_skewed = np.mean(evidence.normalized**3) > max(_CRITICAL * np.sqrt(6 / len(evidence)), 0.3)
    if (change := spread_by_mean(evidence)) and change.rises:
        symptom = "their spread grows with their mean, which a Gaussian model holds constant"
    elif below.mean() >= _IMPOSSIBLE_SHARE and (is_skewed or rounded_below.sum() > -np.log(CHANCE)):
        symptom = f"the model expects {below.mean():.0%} of them to be negative"
    else:
        return None
    advice = "A {} family has counts' own shape; with its log link, coefficients become rate ratios."
    return Fault(
        f"{quote(response.label)} looks like counts, and {symptom}, so intervals and predictions mislead.",
        [
            Remedy(with_family(fit, "poisson"), advice.format("Poisson"), unless=[overdispersion]),
            Remedy(with_family(fit, "negative_binomial"), advice.format("negative binomial")),
        ],
        sampled_rows=evidence.sampled_rows,
    )
