"""Residuals that are not independent: within groups, in time or in space."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from tildefit.analyses.diagnostics.evidence import Evidence
from tildefit.analyses.diagnostics.findings.editing import (
    is_whole,
    other_columns,
    with_added,
    with_clusters,
    with_intercepts,
    with_structure,
)
from tildefit.analyses.diagnostics.findings.fault import CHANCE, Fault, Remedy
from tildefit.analyses.diagnostics.neighbours import durbin_watson, find_group, find_series, moran, times_of
from tildefit.data.columns import Categories, as_categories
from tildefit.errors import listing, quote
from tildefit.formula.syntax import quote_name
from tildefit.models.fit import Fit
from tildefit.numerics import Floats, Ints
from tildefit_schemas.model import Correlation

_WITHIN_GROUPS, _LEAST_WITHIN_GROUPS = 0.05, 0.01
"""A correlation within groups matters from the first, or from the second if it doubles a mean's variance."""
_BETWEEN_NEIGHBOURS = 0.2
_LEVELS_FOR_A_VARIANCE = 5
_RUN = 100
_MOST_FOR_A_DENSE_MATRIX = 500


class _Cluster(NamedTuple):
    p_value: float
    correlation: float
    name: str
    codes: Ints


def clustering(evidence: Evidence) -> Fault | None:
    fit, candidates = evidence.fit, list(_candidates(evidence))
    tested = (_cluster(evidence, *candidate, CHANCE / len(candidates)) for candidate in candidates)
    found = sorted(filter(None, tested), key=lambda cluster: (cluster.p_value, -cluster.correlation))
    if not found:
        return None
    first, remedies = found[0], []
    for clusters in (found[:count] for count in range(1, min(len(found), 3) + 1)):
        many = [one.name for one in clusters if one.codes.max() + 1 >= _LEVELS_FOR_A_VARIANCE]
        few = [one.name for one in clusters if one.name not in many]
        model = with_intercepts(fit, *map(quote_name, many)) if many else fit.spec
        terms = "".join(f" + factor({quote_name(name)})" for name in few)
        formula = (model.formula if many else fit.plan.formula.text) + terms
        changes = [f"a random intercept for {listing(many)}"] * bool(many) + [f"a term for {listing(few)}"] * bool(few)
        remedies.append(Remedy(model.model_copy(update={"formula": formula}), f"Add {' and '.join(changes)}."))
    if not fit.random and first.codes.max() + 1 >= _LEVELS_FOR_A_VARIANCE:
        remedies.append(Remedy(with_clusters(fit, first.name), "Clustered errors allow for it."))
    return Fault(
        f"Residuals that share a level of {quote(first.name)} are alike (correlation {first.correlation:.2f}), so the "
        "rows hold less information than the model takes them to, and standard errors may be far too small.",
        remedies,
        together=first.codes + 1,
    )


def _candidates(evidence: Evidence) -> Iterator[tuple[str, Ints, Floats | None]]:
    """Columns that may be groupings: each row's level, and where the levels are numbers, those."""
    plan, clusters = evidence.fit.plan, evidence.fit.sample.clusters
    fitted = {name for node in plan.formula.fixed.variables if plan.codings[node.text].contrast for name in node.names}
    for name, column in other_columns(evidence):
        if name in fitted or not (isinstance(column, Categories) or is_whole(column.values)):
            continue
        is_label = isinstance(column, Categories) or column.type == "boolean"
        if not isinstance(column, Categories) and not np.isfinite(column.extent[:2]).all():
            continue
        codes, values = _codes(column) if isinstance(column, Categories) else _whole_codes(column.values)
        levels, fewest = codes.max() + 1, 2 if is_label else _LEVELS_FOR_A_VARIANCE
        if not fewest <= levels <= 0.75 * len(codes) or np.mean(codes < 0) > 0.1:
            continue
        covering = [groups for groups in evidence.groupings.values() if _nests(groups, codes)]
        if not any(_nests(codes, groups) for groups in [*covering, *([] if clusters is None else [clusters])]):
            yield name, codes, None if is_label else values


def _codes(column: Categories) -> tuple[Ints, None]:
    return as_categories(column).without_unused().codes, None


def _whole_codes(values: Floats) -> tuple[Ints, Floats]:
    """As `factor` does, but with no labels, which cost too much for a column that proves to be a row's own id."""
    distinct = np.unique(values[~np.isnan(values)])
    if len(distinct) > 0.75 * len(values):
        return np.arange(len(values)), distinct
    return np.where(np.isnan(values), -1, np.searchsorted(distinct, values)), distinct


def _nests(inner: Ints, outer: Ints) -> bool:
    holder = np.empty(inner.max() + 2, outer.dtype)
    holder[inner] = outer
    return bool((holder[inner] == outer).all())


def _cluster(evidence: Evidence, name: str, codes: Ints, values: Floats | None, chance: float) -> _Cluster | None:
    """A score test for a random intercept (Lin 1997), whose null distribution is taken from the scores themselves."""
    weights, scores, levels = evidence.weights, evidence.pearson * np.sqrt(evidence.weights), codes + 1
    if inner := [groups for groups in evidence.groupings.values() if _nests(groups, levels)]:
        # The effects of groups within these levels have taken up what the levels share, so they are the units.
        units = min(inner, key=np.max)
        scores, owners = np.bincount(units, scores).astype(float), np.zeros(units.max() + 1, levels.dtype)
        owners[units] = levels
        weights, levels = np.ones(len(scores)), owners
    if values is not None:  # a smooth trend along numbers marks a measurement, not a label
        totals, scaled = np.bincount(levels, weights), np.append(0, (values - values.mean()) / np.ptp(values))
        known = np.flatnonzero(totals[1:]) + 1
        means, roots = np.bincount(levels, scores)[known] / totals[known], np.sqrt(totals[known])
        powers = np.vander(scaled, 2 if len(known) < 10 else 4)
        scores = scores - weights * (powers @ np.linalg.lstsq(powers[known] * roots[:, None], means * roots)[0])[levels]

    def sums(terms: Floats) -> Floats:
        return np.bincount(levels, terms)[1:].astype(float)

    def pairs(terms: Floats) -> float:
        return np.sum(np.square(sums(terms)) - sums(terms * terms))

    shared, own, variance = pairs(scores), sums(scores * scores).sum(), 2 * pairs(scores * scores)
    if not (shared > 0 and variance > 0):
        return None
    p_value = special.chdtrc(2 * own * own / variance, 2 * own * (own + shared) / variance)
    correlation = min(shared / pairs(np.sqrt(weights)) * sums(weights).sum() / own, 1.0)
    matters = correlation >= _WITHIN_GROUPS or (correlation >= _LEAST_WITHIN_GROUPS and shared >= own)
    return _Cluster(p_value, correlation, name, codes) if p_value < chance and matters else None


def autocorrelation(evidence: Evidence) -> Fault | None:
    fit, time, test = evidence.fit, evidence.options.time, evidence.shared(durbin_watson)
    correlation = ((test.expected or 0) - (test.statistic or 0)) / 2
    if not (correlation >= _BETWEEN_NEIGHBOURS and (test.p_value or 0) < CHANCE) or _errors_allow(evidence, test.group):
        return None
    series, y = evidence.shared(find_series), evidence.outcome.y
    steps = y[series.later] - y[series.earlier]
    if not time and max(np.mean(steps >= 0), np.mean(steps <= 0)) > 0.98:
        return None  # the table is sorted by its response, which says nothing of the model
    remedies = [_serial(evidence, time, test.group)]
    if test.group and not fit.random:
        remedies.append(Remedy(with_clusters(fit, test.group), "Clustered errors allow for it."))
    if time:
        remedies += _along_time(evidence, time, test.group)
    runs = np.arange(len(evidence)) + len(evidence)  # a row in no pair is a run of its own
    runs[series.earlier] = runs[series.later] = np.arange(len(series.later)) // _RUN
    order, within = f"of {quote(time)}" if time else "of the rows", f" within {quote(test.group)}" * bool(test.group)
    return Fault(
        f"In the order {order}{within}, each residual resembles the one before it (correlation {correlation:.2f}), so "
        "standard errors of anything that changes slowly are too small."
        + (" If that order is one of time, name its column as `time`." if not time else ""),
        remedies,
        together=runs,
    )


def _errors_allow(evidence: Evidence, group: str | None) -> bool:
    """Whether the errors are clustered so that neighbours are always in one cluster."""
    clusters = evidence.fit.sample.clusters
    return bool(group) and clusters is not None and _nests(find_group(evidence)[1], clusters)


def _grouping(fit: Fit, group: str | None) -> str | None:
    """As a formula spells it."""
    texts = {term.group: ":".join(node.text for node in term.grouping) for term in fit.plan.formula.random}
    if fit.spec.correlation and group == fit.spec.correlation.group:
        return group
    return group and texts.get(group, quote_name(group))


def _clock(evidence: Evidence, time: str) -> str:
    return f"as.numeric({quote_name(time)})" if isinstance(evidence.column(time), Categories) else quote_name(time)


def _serial(evidence: Evidence, time: str | None, group: str | None) -> Remedy:
    correlation = Correlation(
        kind="car1" if time and not is_whole(times_of(evidence, time)) else "ar1",
        group=_grouping(evidence.fit, group),
        position=[_clock(evidence, time)] if time else [],
    )
    return Remedy(with_structure(evidence.fit, correlation=correlation), "An autoregressive correlation models it.")


def _along_time(evidence: Evidence, time: str, group: str | None) -> Iterator[Remedy]:
    fit, series, times = evidence.fit, evidence.shared(find_series), times_of(evidence, time)
    clock, grouping = _clock(evidence, time), _grouping(fit, group)
    if time not in fit.plan.formula.names:
        yield Remedy(with_added(fit, f"ns({clock}, df = 4)"), "A smooth trend in time takes up the slow changes.")
    gaps = times[series.later] - times[series.earlier]
    if (gaps > 0).any():
        prefix = f"{grouping}:" if group else ""
        if group in evidence.groupings:
            slope = with_added(fit, f"(0 + scale({clock}) | {grouping})")
            yield Remedy(slope, "A random slope in time gives each group its own drift.")
        for length in (8, 4, 3, 2):
            spell = f"{prefix}floor({clock} * {1 / (length * np.median(gaps[gaps > 0])):.6g})"
            yield Remedy(
                with_intercepts(fit, spell), "A random intercept for each spell of time allows for most of it."
            )


def spatial_autocorrelation(evidence: Evidence) -> Fault | None:
    fit, names, test = evidence.fit, evidence.options.coordinates or [], evidence.shared(moran)
    is_positive = (test.statistic or 0) > (test.expected or 0) and (test.p_value or 0) < CHANCE
    if not (is_positive and (test.correlation or 0) >= _BETWEEN_NEIGHBOURS) or _errors_allow(evidence, test.group):
        return None
    remedies = []
    if len(evidence) <= _MOST_FOR_A_DENSE_MATRIX:
        field = Correlation(kind="exponential", group=_grouping(fit, test.group), position=list(map(quote_name, names)))
        remedies.append(
            Remedy(with_structure(fit, correlation=field), "A correlation that fades with distance models it.")
        )
    if test.group and not fit.random:
        remedies.append(Remedy(with_clusters(fit, test.group), "Clustered errors allow for it."))
    for df in (3, 5) if len(names) < 3 else (2,):
        surface = " * ".join(f"ns({quote_name(name)}, df = {df})" for name in names)
        remedies.append(Remedy(with_added(fit, surface), "A smooth surface takes up what near places share."))
    side = max(round(min(len(evidence) / 4, 1000) ** (1 / len(names))), 3)
    cells = ":".join(f"cut({quote_name(name)}, {side})" for name in names)
    remedies.append(Remedy(with_intercepts(fit, cells), "A random intercept for each cell of a grid allows for it."))
    return Fault(
        f"Each residual resembles that of the nearest place (correlation {test.correlation:.2f}), so standard errors "
        "of anything that changes smoothly over space are too small.",
        remedies,
        sampled_rows=test.sampled_rows,
    )
