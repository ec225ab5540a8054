"""Whether residuals that are near in time or in space are alike. Rows of different groups are never neighbours."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from scipy import integrate, linalg, optimize, spatial, special

from tildefit.analyses.diagnostics.evidence import Evidence, choose_rows, need
from tildefit.data.columns import Categories, as_categories
from tildefit.models.correlations import Markov
from tildefit.numerics import Floats, Ints
from tildefit_schemas.diagnostics import NeighbourTest

_EXACT_BELOW, _MOST_DENSE_VALUES, _MOST_PLACES = 100, 4_000_000, 2_000


class Series(NamedTuple):
    """Pairs of rows that follow one another in a group."""

    earlier: Ints
    later: Ints
    group: str | None


def find_group(evidence: Evidence) -> tuple[str | None, Ints]:
    """The one asked for, or the clusters, the correlation's, or the finest with two rows a level. -1 is missing."""
    errors = evidence.fit.spec.standard_errors
    if name := evidence.options.group or (errors and errors.by):
        return name, as_categories(evidence.column(name)).codes
    correlation, dependence = evidence.fit.spec.correlation, evidence.fit.sample.dependence
    if correlation and correlation.group and dependence and dependence.groups is not None:
        return correlation.group, dependence.groups
    levels = {name: np.count_nonzero(np.bincount(codes)) for name, codes in evidence.groupings.items()}
    if repeated := [name for name in levels if 2 * levels[name] <= len(evidence)]:
        return (name := max(repeated, key=levels.__getitem__)), evidence.groupings[name]
    return None, np.zeros(len(evidence), np.int32)


def times_of(evidence: Evidence, name: str) -> Floats:
    column = evidence.column(name)
    if isinstance(column, Categories) and column.type == "factor":
        return column.by_level(np.arange(len(column.levels), dtype=float))
    return evidence.numbers(name)


def find_series(evidence: Evidence) -> Series:
    name, groups = find_group(evidence)
    correlation = dependence.correlation if (dependence := evidence.fit.sample.dependence) else None
    order = correlation.order if isinstance(correlation, Markov) else np.arange(len(groups))
    order = order[groups[order] >= 0]
    if evidence.options.time:
        times = times_of(evidence, evidence.options.time)
        order = order[~np.isnan(times[order])]
        order = order[np.argsort(times[order], kind="stable")]
    if name:
        order = order[np.argsort(groups[order], kind="stable")]
    together = groups[order[1:]] == groups[order[:-1]]
    return Series(order[:-1][together], order[1:][together], name)


def durbin_watson(evidence: Evidence) -> NeighbourTest:
    """One-sided, against positive correlation. With groups it is scaled to the pairs, so that 2 still means none."""
    need(evidence.fit.spec.weights_kind != "frequency", "Rows with frequency weights are in no order.")
    evidence = evidence.varying
    series, rows, rank = evidence.shared(find_series), len(evidence), len(evidence.fit.kept)
    need(len(series.later) >= 2 and rows - rank >= 2, "Too few rows follow one another.")

    def ratio(residuals: Floats) -> float:
        return float(np.sum(np.square(residuals[series.later] - residuals[series.earlier])) / (residuals @ residuals))

    method: Literal["exact", "normal", "simulated"] = "exact" if rows < _EXACT_BELOW else "normal"
    observed = ratio(residuals := evidence.pearson)
    if evidence.fit.random:
        method, (mean, error) = "simulated", _simulated_moments(evidence, ratio)
    elif method == "normal":
        mean, error = _ratio_moments(evidence, series)
    else:
        others = linalg.null_space(_orthonormal(evidence).T)
        values = np.square(linalg.svdvals(others[series.later] - others[series.earlier]))
        values = np.pad(values, (0, others.shape[1] - len(values)))
        mean, error = values.mean(), values.std()
    need(error > 1e-9, "The design leaves the statistic only one value.")
    before, after, scale = residuals[series.earlier], residuals[series.later], (rows - 1) / len(series.later)
    return NeighbourTest(
        statistic=observed * scale,
        p_value=_chance_negative(values - observed) if method == "exact" else special.ndtr((observed - mean) / error),
        expected=mean * scale,
        correlation=2 * (before @ after) / (before @ before + after @ after),
        group=series.group,
        method=method,
    )


def _orthonormal(evidence: Evidence) -> Floats:
    blocks = evidence.projection.frame.design.times_matrix(evidence.projection.root)
    return np.concatenate([block for _, block in blocks]) * np.sqrt(evidence.weights)[:, None]


def _ratio_moments(evidence: Evidence, series: Series) -> tuple[float, float]:
    """Durbin and Watson's (1950) mean and standard deviation, from the traces of MA and its square."""
    rows, rank, pairs = len(evidence), len(evidence.fit.kept), len(series.later)
    first, second = 2.0 * pairs, 4.0 * pairs + 2 * np.count_nonzero(series.later[:-1] == series.earlier[1:])
    if rows * rank > _MOST_DENSE_VALUES:  # the design is taken to be in no order, which with so many rows is harmless
        rank = 0
    else:
        basis = _orthonormal(evidence)
        steps, bends = basis[series.later] - basis[series.earlier], np.zeros_like(basis)
        bends[series.later] += steps
        bends[series.earlier] -= steps
        inner = steps.T @ steps
        first, second = first - inner.trace(), second - 2 * np.vdot(bends, bends) + np.vdot(inner, inner)
    df = rows - rank
    return first / df, np.sqrt(2 * max(second - first * first / df, 0) / (df * (df + 2)))


def _chance_negative(weights: Floats) -> float:
    """Of a weighted sum of χ²₁ variables. The inversion runs through the saddle point, so tails keep their digits."""
    if weights.min() > -1e-12 or weights.max() < 1e-12:
        return float(weights.max() < 1e-12)
    if weights.sum() < 0:
        return 1 - _chance_negative(-weights)

    def log_term(s: complex) -> complex:
        return -0.5 * np.log(1 + 2 * s * weights).sum() - np.log(s)

    reach = -0.5 / weights.min()
    saddle = reach * optimize.minimize_scalar(lambda share: log_term(share * reach), bounds=(0, 1)).x
    peak = log_term(saddle).real
    area = integrate.quad(
        lambda t: np.exp(log_term(saddle * (1 + 1j * np.sinh(t))) - peak).real * np.cosh(t), 0, 40, full_output=True
    )
    return float(np.exp(peak) * saddle * area[0] / np.pi)


def _simulated_moments(evidence: Evidence, statistic: Callable[[Floats], float]) -> tuple[float, float]:
    """Estimated random effects tie a group's residuals together, which the usual moments ignore."""
    rng, count = evidence.rng(), min(max(2_000_000 // len(evidence), 30), evidence.options.simulations)
    values = [statistic(evidence.projection.draw_residuals(rng)) for _ in range(count)]
    return float(np.mean(values)), float(np.std(values, ddof=1))


def moran(evidence: Evidence) -> NeighbourTest:
    """Two-sided, with inverse distances as weights, each row of them summing to 1. Rows at one place are pooled."""
    need(evidence.options.coordinates, "It needs `coordinates`.")
    evidence = evidence.varying
    name, groups = find_group(evidence)
    points = np.column_stack([groups, *map(evidence.numbers, evidence.options.coordinates or ())])
    rows = np.flatnonzero(np.isfinite(points).all(axis=1) & (groups >= 0))
    need(len(rows), "No row has all its coordinates.")
    places, owners = _distinct(points[rows])
    if len(np.unique(places[:, 0])) == len(places):  # each group is at one place, so it is groups that are compared
        points[:, 0], name = 0, None
        places, owners = _distinct(points[rows])
    chosen = choose_rows(len(places), _MOST_PLACES, evidence.rng(), places[:, 0].astype(np.intp))
    counts, is_sample, places = np.bincount(owners), len(chosen) < len(places), places[chosen]
    need(len(places) >= 4, "It needs four places.")
    weights = spatial.distance.cdist(places[:, 1:], places[:, 1:])
    weights = np.where((places[:, :1] == places[:, 0]) & (weights > 0), 1 / weights, 0)
    linked = weights.any(axis=1)
    need(linked.sum() >= 4, "Too few places share a group.")
    weights /= np.where(linked, weights.sum(axis=1), 1)[:, None]

    def pooled(residuals: Floats) -> Floats:
        sums = (np.bincount(owners, residuals[rows]) / np.sqrt(counts))[chosen]
        return sums - sums.mean()

    def index(residuals: Floats) -> float:
        values = pooled(residuals)
        return float(len(values) / linked.sum() * (values @ weights @ values) / (values @ values))

    values, observed = pooled(evidence.pearson), index(evidence.pearson)
    need(values @ values > 1e-16 * (evidence.pearson @ evidence.pearson), "The model fits each place's mean exactly.")
    mean, error = _simulated_moments(evidence, index) if evidence.fit.random else _permutation_moments(weights, values)
    return NeighbourTest(
        statistic=observed,
        p_value=2 * special.ndtr(-abs(observed - mean) / np.float64(error)),
        expected=mean,
        correlation=values[linked] @ values[weights.argmax(axis=1)[linked]] / (values[linked] @ values[linked]),
        group=name,
        method="simulated" if evidence.fit.random else "normal",
        sampled_rows=int(counts[chosen].sum()) if is_sample else None,
    )


def _distinct(points: Floats) -> tuple[Floats, Ints]:
    """The distinct rows, and which of them each row is. Sorting a hash is far faster than sorting rows."""
    keys = np.zeros(len(points), np.uint64)
    for bits in (points + 0.0).view(np.uint64).T:
        keys ^= bits
        for _ in range(2):
            keys = (keys ^ (keys >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    order, owners = np.argsort(keys), np.empty(len(points), np.intp)
    is_new = np.append(True, np.diff(points[order], axis=0).any(axis=1))
    owners[order] = is_new.cumsum() - 1
    return points[order[is_new]], owners


def _permutation_moments(weights: Floats, values: Floats) -> tuple[float, float]:
    """Cliff and Ord's mean and standard deviation of Moran's I over all orders of the values."""
    n, total = len(values), weights.sum() ** 2
    pairs = np.vdot(weights, weights) + np.einsum("ij,ji->", weights, weights)
    margins = np.sum(np.square(weights.sum(axis=0) + weights.sum(axis=1)))
    kurtosis = n * np.sum(values**4) / (values @ values) ** 2
    square = n * ((n * n - 3 * n + 3) * pairs - n * margins + 3 * total)
    square -= kurtosis * (n * (n - 1) * pairs - 2 * n * margins + 6 * total)
    return -1 / (n - 1), np.sqrt(square / ((n - 1) * (n - 2) * (n - 3) * total) - 1 / (n - 1) ** 2)
